//! Telling which errors are the same but for their particulars.

use crate::{cut, id::JobId, name::Name, time::Time};

const PATTERN_BYTES: usize = 240;
/// How much of an error is read.
const READ_BYTES: usize = 1024;
/// After one of these, a number of three digits says what kind of error it is.
const STATUS_WORDS: [&str; 8] = ["http", "status", "code", "error", "answered", "returned", "responded", "got"];

/// One queue's dead letters whose errors have one pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorGroup {
    /// Their queue.
    pub queue: Name,
    /// What [`pattern`] makes of each one's error.
    pub pattern: String,
    /// How many were seen.
    pub count: u64,
    /// False if the queue has older dead letters that were not looked at.
    pub is_exact: bool,
    /// When the first of those that were seen died.
    pub first_at: Time,
    /// When the last did.
    pub last_at: Time,
    /// That last one.
    pub last_job: JobId,
}

/// The groups of some queues' latest dead letters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ErrorGroups {
    /// The largest first.
    pub groups: Vec<ErrorGroup>,
    /// How many dead letters the queues have.
    pub dead: u64,
    /// How many of them were looked at.
    pub examined: u64,
}

/// The first line of `error`, with `*` for each number, id and address. It is never empty, and holds
/// no control character, so it can be sent back in a query or a form.
pub fn pattern(error: &str) -> String {
    let mut lines =
        error[..error.floor_char_boundary(READ_BYTES)].lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    // Such as a panic's, which gives its place first.
    let second = lines.next().filter(|_| first.ends_with(':')).unwrap_or_default();
    let is_space = |letter: char| letter.is_whitespace() || letter.is_control();
    let (mut text, mut previous) = (String::new(), "");
    for phrase in first.split(is_space).chain(second.split(is_space)).filter(|phrase| !phrase.is_empty()) {
        text.extend((!text.is_empty()).then_some(' '));
        for piece in phrase.split_inclusive(|letter| !is_in_word(letter)) {
            let word = piece.trim_end_matches(|letter| !is_in_word(letter) || letter == '.');
            text.extend([if varies(word, previous) { "*" } else { word }, &piece[word.len()..]]);
            previous = if word.is_empty() { previous } else { word };
        }
    }
    if text.is_empty() { "(no message)".into() } else { cut(text, PATTERN_BYTES) }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || "-_.@+".contains(letter)
}

fn varies(word: &str, previous: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_status = word.len() == 3 && digits == 3 && STATUS_WORDS.iter().any(|it| it.eq_ignore_ascii_case(previous));
    // Such as s3, utf-8 and sha256.
    let stem = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let is_term = !stem.is_empty() && word.len() <= 6 && digits <= 3 && word.len() - stem.len() == digits;
    word.contains('@') || (digits > 0 && !is_status && !is_term)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn particulars_go_and_what_tells_kinds_apart_stays() {
        for (error, wanted) in [
            ("order 17 of ada@example.com: s3 answered 503.", "order * of *: s3 answered 503."),
            ("no row 9b1deb4d-3b7d-4bad in \"users\" after 1.5s\nat line 3", "no row * in \"users\" after *"),
            ("panicked at src/lib.rs:10:5:\n  bad utf-8", "panicked at src/lib.rs:*:*: bad utf-8"),
            ("item 404\tis\0gone", "item * is gone"),
            (" \n", "(no message)"),
        ] {
            assert_eq!(pattern(error), wanted);
        }
        assert!(pattern(&"é".repeat(9000)).len() <= PATTERN_BYTES);
    }
}
