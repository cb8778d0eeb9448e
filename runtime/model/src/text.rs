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

/// `text`, trimmed, with a plain space for each run of spaces of any kind.
pub fn with_plain_spaces(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// A remedy, if the line of `text` that holds the byte `at` has a no-break space. Text copied from a web page
/// has these, and they look like any other space.
pub fn no_break_remedy(text: &str, at: usize) -> Option<&'static str> {
    let start = text.get(..at)?.rfind('\n').map_or(0, |end| end + 1);
    let has_one = text[start..].lines().next()?.contains('\u{a0}');
    has_one.then_some("this line has a no-break space (U+00A0); type a plain space in its place")
}
