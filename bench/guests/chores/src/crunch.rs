//! Work for the processor alone, which the guest and the native program share.

const LETTERS: usize = 200;

/// The sum of the edit distances of `pairs` pairs of made-up words.
pub fn crunch(pairs: u64) -> u64 {
    let mut seed = 1_u32;
    let mut word = || {
        let letters = (0..LETTERS).map(|_| {
            seed = seed * 75 % 65_537;
            seed % 4
        });
        Vec::from_iter(letters)
    };
    (0..pairs).map(|_| u64::from(distance(&word(), &word()))).sum()
}

fn distance(from: &[u32], to: &[u32]) -> u32 {
    let mut row = Vec::from_iter(0..=to.len() as u32);
    for old in from {
        let mut diagonal = row[0];
        row[0] += 1;
        for (at, new) in to.iter().enumerate() {
            let least = (diagonal + u32::from(old != new)).min(row[at] + 1).min(row[at + 1] + 1);
            diagonal = std::mem::replace(&mut row[at + 1], least);
        }
    }
    row[to.len()]
}
