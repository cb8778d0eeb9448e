//! Text as people save it.

use std::{borrow::Cow, fmt};

use crate::BadInput;

/// What some editors put at the start of a UTF-8 file.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// `bytes`, less a byte order mark at their start.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

/// The line, from 1, that follows `before`.
pub fn line_after(before: &[u8]) -> usize {
    1 + memchr::memchr_iter(b'\n', before).count()
}

/// The text in `bytes`, less any byte order mark. `what` names it in the message.
pub fn read(what: impl fmt::Display, bytes: &[u8]) -> Result<&str, BadInput> {
    let bytes = without_bom(bytes);
    str::from_utf8(bytes).map_err(|error| {
        let line = line_after(&bytes[..error.valid_up_to()]);
        BadInput::Invalid(format!("{what} is not UTF-8 text at line {line}; save it with the encoding UTF-8"))
    })
}

/// `text` with LF for each CRLF. TOML's parser would keep the CRs in a string of several lines.
pub fn with_plain_line_endings(text: &str) -> Cow<'_, str> {
    if text.contains("\r\n") { text.replace("\r\n", "\n").into() } else { text.into() }
}
