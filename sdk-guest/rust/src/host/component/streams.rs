//! Headers and bodies across `wasi:http`, for calls and replies alike.

use wasip2::{
    http::types::{Fields, HeaderError},
    io::streams::{InputStream, OutputStream, StreamError},
};

use crate::{error::Cause, pieces::PIECE_BYTES};

/// The most that `blocking-write-and-flush` takes.
const SMALL_WRITE: usize = 4096;

pub(super) fn to_fields(headers: Vec<(String, String)>) -> Result<Fields, Cause> {
    let entries: Vec<_> = headers.into_iter().map(|(name, value)| (name, value.into_bytes())).collect();
    Fields::from_list(&entries).map_err(|_| explain(&entries))
}

/// Finds the header at fault. Its value stays out of the message, since it may be a key.
#[cold]
fn explain(entries: &[(String, Vec<u8>)]) -> Cause {
    let fault = entries.chunks(1).find_map(|one| Some((&one[0].0, Fields::from_list(one).err()?)));
    Cause::invalid(match fault {
        Some((name, HeaderError::Forbidden)) => format!("the header {name:?} is the host's to set; leave it out"),
        Some((name, _)) => format!("the header {name:?} has a character that a header cannot hold"),
        None => "the headers are refused".into(),
    })
}

pub(super) fn from_fields(fields: &Fields) -> Vec<(String, String)> {
    fields.entries().into_iter().map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned())).collect()
}

/// The next bytes, which are empty only at the end.
pub(super) fn next(stream: &InputStream) -> Result<Vec<u8>, wasip2::io::error::Error> {
    loop {
        match stream.blocking_read(PIECE_BYTES as u64) {
            Ok(bytes) if bytes.is_empty() => {}
            Ok(bytes) => return Ok(bytes),
            Err(StreamError::Closed) => return Ok(Vec::new()),
            Err(StreamError::LastOperationFailed(error)) => return Err(error),
        }
    }
}

pub(super) fn write(stream: &OutputStream, mut bytes: &[u8]) -> Result<(), StreamError> {
    while bytes.len() > SMALL_WRITE {
        let room = usize::try_from(stream.check_write()?).unwrap_or(usize::MAX);
        let piece;
        (piece, bytes) = bytes.split_at(room.min(bytes.len()));
        // A flush waits for room too, with no pollable to make and drop.
        if piece.is_empty() { stream.blocking_flush() } else { stream.write(piece) }?;
    }
    if bytes.is_empty() { Ok(()) } else { stream.blocking_write_and_flush(bytes) }
}
