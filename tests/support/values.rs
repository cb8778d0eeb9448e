//! Reading what the API shows, and making what it is sent.

use std::ops::Range;

use jiff::Timestamp;
use serde_json::Value;

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

#[track_caller]
pub fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

/// How each of a job's attempts ended.
pub fn outcomes(job: &Value) -> Vec<&str> {
    job["attempts"].as_array().unwrap().iter().map(|attempt| attempt["outcome"].as_str().unwrap()).collect()
}

/// Asserts that a JSON string holds each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &Value, parts: &[&str]) {
    for part in parts {
        assert!(text.as_str().is_some_and(|text| text.contains(part)), "{part:?} is not in {text}");
    }
}

/// Part of an endless run of bytes in which a slip shows. The probe writes the same.
pub fn pattern(range: Range<usize>) -> Vec<u8> {
    let cycle = Vec::from_iter(0..251_u8);
    cycle.repeat(range.len() / 251 + 2)[range.start % 251..][..range.len()].to_vec()
}
