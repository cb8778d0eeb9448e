//! The ways in which a value is written when it comes back in a URL, in JSON or in a header.

use base64::prelude::*;
use percent_encoding::percent_encode_byte;

pub(super) const SHORTEST_VALUE: usize = 4;
/// Shorter lines of a value, and shorter runs of base64, turn up in honest data.
const SHORTEST_LINE: usize = 16;
const SHORTEST_BASE64_RUN: usize = 12;
/// The punctuation that common percent-encoders leave as it is.
const UNESCAPED: [&str; 4] = ["-._~", "-._*", "-._~/", "-._~!'()*"];

pub(super) fn of(value: &str) -> Vec<String> {
    let trimmed = value.trim();
    if trimmed.len() < SHORTEST_VALUE {
        return Vec::new();
    }
    let mut all = vec![trimmed.to_owned(), BASE64_STANDARD.encode(value)];
    for unescaped in UNESCAPED {
        for is_lower in [false, true] {
            let encoded = percent(trimmed, unescaped, is_lower);
            all.extend([encoded.replace("%20", "+"), encoded]);
        }
    }
    all.extend(json(trimmed));
    all.extend(base64_runs(trimmed));
    let is_telling = |line: &&str| line.len() >= SHORTEST_LINE && !line.starts_with("-----");
    all.extend(trimmed.lines().map(str::trim).filter(is_telling).map(str::to_owned));
    all
}

fn percent(value: &str, unescaped: &str, is_lower: bool) -> String {
    let mut encoded = String::new();
    for byte in value.bytes() {
        if byte.is_ascii_alphanumeric() || unescaped.as_bytes().contains(&byte) {
            encoded.push(byte.into());
        } else if is_lower {
            encoded.push_str(&percent_encode_byte(byte).to_ascii_lowercase());
        } else {
            encoded.push_str(percent_encode_byte(byte));
        }
    }
    encoded
}

/// With the fewest escapes, and with those that Python, PHP and Go add.
fn json(value: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(value).to_string();
    let plain = &quoted[1..quoted.len() - 1];
    let escaping = |is_escaped: fn(char) -> bool| {
        let mut text = String::new();
        for character in plain.chars() {
            if is_escaped(character) {
                text.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                text.push(character);
            }
        }
        text
    };
    let ascii = escaping(|character| !character.is_ascii());
    [plain.to_owned(), ascii.replace('/', "\\/"), ascii, escaping(|character| "<>&".contains(character))]
}

/// The digits that depend on `value` alone, at each of the three offsets that it can have in a longer text.
fn base64_runs(value: &str) -> impl Iterator<Item = String> {
    let runs = (0..3_usize).flat_map(move |offset| {
        let bytes = [&[0; 2][..offset], value.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        [BASE64_STANDARD, BASE64_URL_SAFE].map(|alphabet| alphabet.encode(&bytes)[own.clone()].to_owned())
    });
    runs.filter(|run| run.len() >= SHORTEST_BASE64_RUN)
}
