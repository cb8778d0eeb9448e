//! Masking across the edges of a stream's chunks.

use bytes::Bytes;

use super::{Mask, covered};

/// Holds back only those bytes that could be the start of a match.
pub(crate) struct MaskedStream {
    mask: Mask,
    held: Vec<u8>,
    /// How many of the held bytes belong to a match that began before them.
    known: usize,
}

impl MaskedStream {
    pub fn new(mask: Mask) -> Self {
        Self { mask, held: Vec::new(), known: 0 }
    }

    /// Takes the next chunk and gives what can be passed on. `is_last` leaves nothing held.
    pub fn pass(&mut self, chunk: Bytes, is_last: bool) -> Bytes {
        let window = if self.held.is_empty() { chunk } else { [&self.held[..], &chunk].concat().into() };
        let ranges = self.mask.find(&window, self.known);
        let cut = if is_last { window.len() } else { self.mask.undecided_from(&window) };
        self.known = ranges.iter().find(|range| range.contains(&cut)).map_or(0, |range| range.end - cut);
        window[cut..].clone_into(&mut self.held);
        covered(&window[..cut], &ranges).map_or_else(|| window.slice(..cut), Bytes::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_masked_like_the_whole_wherever_it_is_cut() {
        let mask = Mask::of(["abcdef", "defghi", "abab", "ababab-long"]);
        let text = b"ab abcdefghi abcdefg ababab-lon abababab-long abcde";
        let whole = mask.masked(text).unwrap();
        for first in 0..text.len() {
            for size in 1..12 {
                let mut stream = MaskedStream::new(mask.clone());
                let chunks = [&text[..first]].into_iter().chain(text[first..].chunks(size));
                let mut passed: Vec<u8> = chunks.flat_map(|chunk| stream.pass(chunk.into(), false)).collect();
                passed.extend(stream.pass(Bytes::new(), true));
                assert_eq!(passed, whole, "cut at {first}, then every {size}");
            }
        }
    }

    #[test]
    fn only_a_possible_start_of_a_value_is_held_back() {
        let mut stream = MaskedStream::new(Mask::of(["hunter2"]));
        assert_eq!(stream.pass("data: hunter2\n\n".into(), false), "data: *******\n\n");
        assert_eq!(stream.pass("data: hun".into(), false), "data: ");
        assert_eq!(stream.pass("gry".into(), false), "hungry");
    }
}
