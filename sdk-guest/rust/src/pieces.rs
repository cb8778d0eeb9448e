//! Reading from a host that hands over whole pieces, with each piece serving as the buffer.

use std::io::{self, BufRead, Read};

use crate::error::Cause;

/// How much to ask of the host, or to give it, at once.
pub(crate) const PIECE_BYTES: usize = 256 << 10;

/// The piece at hand, and how much of it has been read.
#[derive(Default)]
pub(crate) struct Piece {
    bytes: Vec<u8>,
    used: usize,
}

impl Piece {
    /// The unread bytes, from the `next` piece if this one is spent. They are empty only at the end.
    pub(crate) fn fill(&mut self, next: impl FnOnce() -> Result<Vec<u8>, Cause>) -> Result<&[u8], Cause> {
        if self.used == self.bytes.len() {
            *self = Self { bytes: next()?, used: 0 };
        }
        Ok(&self.bytes[self.used..])
    }

    pub(crate) fn consume(&mut self, amount: usize) {
        self.used = self.used.saturating_add(amount).min(self.bytes.len());
    }

    /// Moves by `distance` if that stays within the piece.
    pub(crate) fn shift(&mut self, distance: i128) -> bool {
        let used = usize::try_from(self.used as i128 + distance).ok().filter(|used| *used <= self.bytes.len());
        used.map(|used| self.used = used).is_some()
    }
}

/// `Read::read` for a `BufRead`.
pub(crate) fn read(source: &mut impl BufRead, into: &mut [u8]) -> io::Result<usize> {
    let length = source.fill_buf()?.read(into)?;
    source.consume(length);
    Ok(length)
}
