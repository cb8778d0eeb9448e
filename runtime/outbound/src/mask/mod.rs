//! Hides secrets in text and in streams, byte for byte, so that lengths and offsets still hold.

mod spellings;
mod stream;

use std::{ops::Range, sync::Arc};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

pub(crate) use self::stream::MaskedStream;

const COVER: u8 = b'*';

/// Masks values, in their usual encodings too. Clones are cheap, and the default masks nothing.
#[derive(Clone, Default)]
pub struct Mask(Option<Arc<Patterns>>);

struct Patterns {
    finder: AhoCorasick,
    sorted: Vec<String>,
    longest: usize,
}

impl Mask {
    /// A mask for `values`. One under four bytes is left alone: it would match honest text everywhere.
    pub fn of<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut sorted: Vec<_> = values.into_iter().flat_map(spellings::of).collect();
        sorted.sort_unstable();
        sorted.dedup();
        Self(sorted.iter().map(String::len).max().map(|longest| {
            // A DFA would take hundreds of bytes for each byte of a long key.
            let finder = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&sorted);
            let finder = finder.or_else(|_| AhoCorasick::new(&sorted)).expect("secrets come to less than 2 GiB");
            Arc::new(Patterns { finder, sorted, longest })
        }))
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Puts a `*` in the place of each byte of every value in `text`, and of one that was cut short by a `…`.
    pub fn apply(&self, text: &mut String) {
        let (mut ranges, mut start) = (self.find(text.as_bytes(), 0), 0);
        for (end, mark) in text.match_indices('…') {
            let before = &text.as_bytes()[start..end];
            let before = before.strip_suffix(b"\"").unwrap_or(before);
            let remnant = start + self.undecided_from(before)..start + before.len();
            ranges.extend((remnant.len() >= spellings::SHORTEST_VALUE).then_some(remnant));
            start = end + mark.len();
        }
        // The patterns are text too, so they begin and end between characters.
        if let Some(masked) = covered(text.as_bytes(), &ranges) {
            *text = String::from_utf8_lossy(&masked).into_owned();
        }
    }

    /// A masked copy of `bytes`, if they hold anything to mask.
    pub fn masked(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        covered(bytes, &self.find(bytes, 0))
    }

    /// Like [`Self::masked`], for `bytes` that may have been cut off in the middle of a value.
    pub fn masked_part(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (mut ranges, remnant) = (self.find(bytes, 0), self.undecided_from(bytes)..bytes.len());
        ranges.extend((remnant.len() >= spellings::SHORTEST_VALUE).then_some(remnant));
        covered(bytes, &ranges)
    }

    /// The ranges to mask, in order and apart, given that the first `known` bytes are.
    fn find(&self, bytes: &[u8], known: usize) -> Vec<Range<usize>> {
        let mut ranges = Vec::from_iter((known > 0).then_some(0..known));
        // Matches come in the order of their ends. Overlaps count, or one value could hide another's tail.
        for found in self.0.iter().flat_map(|patterns| patterns.finder.find_overlapping_iter(bytes)) {
            let mut range = found.range();
            while let Some(last) = ranges.pop_if(|last| last.end >= range.start) {
                range = last.start.min(range.start)..last.end.max(range.end);
            }
            ranges.push(range);
        }
        ranges
    }

    /// Where the longest end of `bytes` starts that more bytes could make into a match.
    fn undecided_from(&self, bytes: &[u8]) -> usize {
        let Some(patterns) = &self.0 else { return bytes.len() };
        let could_grow = |start: &usize| {
            let tail = &bytes[*start..];
            let next = patterns.sorted.partition_point(|pattern| pattern.as_bytes() <= tail);
            patterns.sorted.get(next).is_some_and(|pattern| pattern.as_bytes().starts_with(tail))
        };
        (bytes.len().saturating_sub(patterns.longest)..bytes.len()).find(could_grow).unwrap_or(bytes.len())
    }
}

/// A copy of `bytes` with what it has of `ranges` masked, unless there are none.
fn covered(bytes: &[u8], ranges: &[Range<usize>]) -> Option<Vec<u8>> {
    (!ranges.is_empty()).then(|| {
        let mut copy = bytes.to_vec();
        for range in ranges {
            copy[range.start.min(bytes.len())..range.end.min(bytes.len())].fill(COVER);
        }
        copy
    })
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use wharfie_model::{attempt::Progress, cut, limits::PROGRESS_BYTES, quoted};

    use super::*;

    fn masked(values: &[&str], text: &str) -> String {
        let mut text = text.to_owned();
        Mask::of(values.iter().copied()).apply(&mut text);
        text
    }

    #[test]
    fn a_value_is_masked_in_its_usual_encodings() {
        let spellings = [
            "p/ä \"<x>!",
            "p%2F%C3%A4%20%22%3Cx%3E%21",
            "p%2f%c3%a4%20%22%3cx%3e%21",
            "p%2F%C3%A4%20%22%3Cx%3E!",
            "p%2F%C3%A4+%22%3Cx%3E%21",
            r#"p/ä \"<x>!"#,
            r#"p/\u00e4 \"<x>!"#,
            r#"p\/\u00e4 \"<x>!"#,
            r#"p/ä \"\u003cx\u003e!"#,
            "cC/DpCAiPHg+IQ==",
        ];
        for spelling in spellings {
            assert_eq!(masked(&spellings[..1], &format!("é{spelling}.")), format!("é{}.", "*".repeat(spelling.len())));
        }
    }

    #[test]
    fn a_password_is_masked_in_base64_after_a_user_of_any_length() {
        for user in ["a", "ab", "abc"] {
            let shown = masked(&["correct-horse"], &BASE64_STANDARD.encode(format!("{user}:correct-horse")));
            assert!(shown.matches('*').count() >= 16, "{shown}");
        }
    }

    #[test]
    fn what_a_cut_leaves_of_a_value_is_masked() {
        let key = "k3y-0123456789abcdefghij";
        let across = |limit: usize| format!("{}{key}", " ".repeat(limit - 20));
        let progress = Progress::new(0.0, &across(PROGRESS_BYTES)).message;
        for text in [cut(across(100), 100) + " and more", quoted(&across(140)), progress] {
            assert!(text.contains("k3y-0123") && !masked(&[key], &text).contains("k3y"), "{text}");
        }
        assert_eq!(masked(&[key], "é… k3… k3y-0 …"), "é… k3… k3y-0 …");
    }

    #[test]
    fn overlapping_values_leave_nothing_showing() {
        assert_eq!(masked(&["abcdef", "defghi", "bcde"], "<abcdefghi>"), "<*********>");
    }

    #[test]
    fn the_long_lines_of_a_key_are_masked_alone_but_not_its_armour() {
        let key = "-----BEGIN KEY-----\r\n0123456789abcdefgh\r\n}\r\n-----END KEY-----\r\n";
        assert_eq!(
            masked(&[key], "-----BEGIN KEY----- 0123456789abcdefgh }"),
            "-----BEGIN KEY----- ****************** }"
        );
    }

    #[test]
    fn a_value_under_four_bytes_is_not_masked() {
        assert!(Mask::of(["", "a/b", " a \n"]).is_empty());
    }
}
