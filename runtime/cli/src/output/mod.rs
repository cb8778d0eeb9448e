//! Everything that commands print. Answers go to stdout and remarks to stderr, always escaped.

pub mod escape;

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;

/// Prints a line, or several, on stdout.
pub fn line(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", escape::block(&text.to_string()))?)
}

/// Tells the user something on stderr.
pub fn note(text: impl Display) {
    // There is nowhere left to report that stderr is closed.
    let _ = writeln!(io::stderr(), "{}", escape::block(&text.to_string()));
}
