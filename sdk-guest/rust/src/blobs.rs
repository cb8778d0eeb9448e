//! Bytes too large for a payload, streamed in and out.

use std::{
    io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom, Write},
    time::Duration,
};

use crate::{
    CallError,
    host::{BlobSink, BlobSource, Host},
    pieces::{self, PIECE_BYTES, Piece},
};

/// The namespace's blobs. One lives while its id stands in a job's payload, result or checkpoint or
/// in a state value, and else until its expiry.
#[derive(Clone, Copy)]
pub struct Blobs<'a> {
    pub(crate) host: &'a Host,
}

impl Blobs<'_> {
    /// Opens a blob. That there is none is fatal under `?`.
    pub fn open(self, id: &str) -> Result<BlobReader, CallError> {
        let source = self.host.open_blob(id).map_err(|cause| cause.during("opening blob", id))?;
        Ok(BlobReader { id: id.into(), source, piece: Piece::default(), position: 0 })
    }

    /// Starts a blob. Others can see it once it is finished and this attempt commits.
    pub fn create(self, content_type: &str) -> Result<BlobWriter, CallError> {
        let sink = self.host.create_blob(content_type).map_err(|cause| cause.during(WRITING, content_type))?;
        Ok(BlobWriter { content_type: content_type.into(), sink, buffer: Vec::new(), keep_for: None })
    }

    /// Makes a blob of `bytes`, and returns its id.
    pub fn put(self, content_type: &str, bytes: &[u8]) -> Result<String, CallError> {
        let writer = self.create(content_type)?;
        bytes.chunks(PIECE_BYTES).try_for_each(|piece| writer.send(piece))?;
        writer.finish()
    }
}

const WRITING: &str = "writing a blob of type";

/// Reads a blob. It is buffered already.
pub struct BlobReader {
    id: String,
    source: BlobSource,
    piece: Piece,
    position: u64,
}

impl BlobReader {
    /// The blob's length in bytes.
    pub fn size(&self) -> u64 {
        self.source.size()
    }

    /// The blob's media type.
    pub fn content_type(&self) -> String {
        self.source.content_type()
    }
}

impl BufRead for BlobReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let piece = self.piece.fill(|| self.source.next());
        Ok(piece.map_err(|cause| cause.during("reading blob", &self.id))?)
    }

    fn consume(&mut self, amount: usize) {
        self.piece.consume(amount);
        self.position += amount as u64;
    }
}

impl Read for BlobReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        pieces::read(self, into)
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.size().checked_add_signed(distance),
        };
        let position =
            position.ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "cannot seek to before a blob"))?;
        if !self.piece.shift(i128::from(position) - i128::from(self.position)) {
            self.piece = Piece::default();
            self.source.seek(position);
        }
        self.position = position;
        Ok(position)
    }
}

/// Writes a blob. It is buffered already, and leaves nothing unless it is finished.
#[must_use = "a blob exists only once it is finished"]
pub struct BlobWriter {
    content_type: String,
    sink: BlobSink,
    buffer: Vec<u8>,
    keep_for: Option<Duration>,
}

impl BlobWriter {
    /// Has the blob live at least this long, even if nothing names it.
    pub fn keep_for(mut self, time: Duration) -> Self {
        self.keep_for = Some(time);
        self
    }

    /// Ends the blob and returns its id.
    pub fn finish(self) -> Result<String, CallError> {
        self.send(&self.buffer)?;
        self.sink.finish(self.keep_for).map_err(|cause| cause.during(WRITING, &self.content_type))
    }

    fn send(&self, bytes: &[u8]) -> Result<(), CallError> {
        let sent = if bytes.is_empty() { Ok(()) } else { self.sink.write(bytes) };
        sent.map_err(|cause| cause.during(WRITING, &self.content_type))
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(PIECE_BYTES)];
        if self.buffer.len() + bytes.len() > PIECE_BYTES {
            self.flush()?;
        }
        match bytes.len() {
            PIECE_BYTES => self.send(bytes)?,
            _ => self.buffer.extend_from_slice(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}
