//! What goes wrong, and where in the expression.

/// An expression that cannot be read or evaluated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    line: usize,
    column: usize,
    message: String,
}

/// An error whose place is still a byte offset.
#[derive(Debug)]
pub(crate) struct Problem {
    pub at: usize,
    pub message: String,
}

impl Problem {
    pub fn locate(self, source: &str) -> Error {
        let before = source.get(..self.at).unwrap_or(source);
        let last_line = before.rsplit('\n').next().unwrap_or(before);
        Error { line: before.matches('\n').count() + 1, column: last_line.chars().count() + 1, message: self.message }
    }
}

/// Why an operation gave no value.
#[derive(Debug)]
pub(crate) enum Fault {
    /// It does not apply to these values, which FEEL answers with null.
    Null,
    /// The evaluation ends here.
    Stop(String),
}

pub(crate) type Outcome<T> = Result<T, Fault>;

impl Fault {
    pub fn unsupported(construct: impl std::fmt::Display) -> Self {
        Self::Stop(unsupported(construct))
    }
}

pub(crate) fn unsupported(construct: impl std::fmt::Display) -> String {
    format!("{construct} is not in the FEEL subset that Wharfie supports")
}

/// Quotes the start of a user's text for a message.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Turns an absence or a library's refusal into FEEL's null.
pub(crate) trait OrNull<T> {
    fn or_null(self) -> Outcome<T>;
}

impl<T> OrNull<T> for Option<T> {
    fn or_null(self) -> Outcome<T> {
        self.ok_or(Fault::Null)
    }
}

impl<T, E> OrNull<T> for Result<T, E> {
    fn or_null(self) -> Outcome<T> {
        self.ok().or_null()
    }
}
