//! Random changes to an example. `TEST_SEED` picks others, and `TEST_DAMAGE` multiplies their number.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};

use crate::support::setting;

const NUMBERS: [&str; 9] = [
    "0",
    "-1",
    "0.5",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "1e999",
    "9999",
];
const MARKS: [&str; 16] =
    ["\"", "\\", "{", "}", "[", ",", "=", ".", "%", "*", " ", "\r\n", "\0", "é", "\u{feff}", "\u{1f600}"];

pub fn random() -> Xoshiro256PlusPlus {
    SeedableRng::seed_from_u64(setting("TEST_SEED", 1))
}

/// So many copies of `example`, each with one to three changes.
pub fn damaged(example: &[u8], count: usize) -> Vec<Vec<u8>> {
    let mut random = random();
    let copy = |_| {
        let mut bytes = example.to_vec();
        (0..random.random_range(1..=3)).for_each(|_| change(&mut bytes, &mut random));
        bytes
    };
    (0..count * setting("TEST_DAMAGE", 1)).map(copy).collect()
}

pub fn damaged_texts(example: &str, count: usize) -> impl Iterator<Item = String> {
    damaged(example.as_bytes(), count).into_iter().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn change(bytes: &mut Vec<u8>, random: &mut Xoshiro256PlusPlus) {
    let start = random.random_range(0..=bytes.len());
    let end = bytes.len().min(start + random.random_range(0..8));
    let (place, new): (_, Vec<u8>) = match random.random_range(0..8) {
        0 => (start..bytes.len(), Vec::new()),
        1 => (start..end, Vec::new()),
        2 => (start..end, (start..end).map(|_| random.random()).collect()),
        3 => (start..start, bytes[start..end].repeat(random.random_range(1..40))),
        4 => (start..start, MARKS.choose(random).unwrap().as_bytes().into()),
        _ => {
            let first = start + bytes[start..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
            let length = bytes[first..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (first..first + length, NUMBERS.choose(random).unwrap().as_bytes().into())
        }
    };
    bytes.splice(place, new);
}
