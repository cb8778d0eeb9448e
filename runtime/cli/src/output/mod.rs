//! Everything that commands print. Answers go to stdout and remarks to stderr, always escaped.

pub mod escape;
pub mod progress;
pub mod table;
pub mod words;

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use anyhow::{Result, anyhow};
use serde::Serialize;
use wharfie_model::limits::show_bytes;

use crate::exit::Status;

/// Prints a line, or several, on stdout.
pub fn line(text: impl Display) -> Result<()> {
    verbatim((escape::block(&text.to_string()) + "\n").as_bytes())
}

/// Prints a value as one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    line(escape::json(&serde_json::to_string(value)?))
}

/// Prints a payload or a value: byte for byte to a file or a pipe, and escaped to a terminal.
pub fn content(bytes: &[u8]) -> Result<()> {
    if !io::stdout().is_terminal() {
        return verbatim(bytes);
    }
    match str::from_utf8(bytes) {
        Ok("") => Ok(()),
        Ok(text) => line(text.strip_suffix('\n').unwrap_or(text)),
        Err(_) => line(format_args!("({} of binary data; send it to a file or a pipe)", show_bytes(bytes.len()))),
    }
}

/// Writes to stdout with no escaping.
pub fn verbatim(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Status::OutputClosed.because(error),
        _ => anyhow!("cannot write the output: {error}"),
    })
}

/// Tells the user something on stderr.
pub fn note(text: impl Display) {
    // There is nowhere left to report that stderr is closed.
    let _ = writeln!(io::stderr(), "{}", escape::block(&text.to_string()));
}

/// Tells the user of a failure and its causes.
pub fn error(error: &anyhow::Error) {
    note(format_args!("error: {}", format!("{error:#}").trim_end()));
}
