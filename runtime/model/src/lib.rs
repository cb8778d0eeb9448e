//! Wharfie's words and rules.
//!
//! Nothing here reads a clock, a database or a random source: time and chance are arguments. The
//! stores write what this crate decides, so SQLite and PostgreSQL cannot disagree about a job.

pub mod attempt;
pub mod audit;
pub mod blob;
pub mod change;
pub mod connection;
pub mod content;
pub mod deadlock;
pub mod definition;
pub mod destination;
pub mod edition;
pub mod failure;
pub mod flow;
pub mod grant;
pub mod hindrance;
pub mod hook;
pub mod id;
pub mod job;
pub mod ledger;
pub mod life;
pub mod limits;
pub mod manifest;
pub mod mark;
pub mod name;
pub mod namespace;
pub mod oauth;
pub mod placeholder;
pub mod policy;
pub mod quota;
pub mod rate;
pub mod reach;
pub mod recording;
pub mod relay;
pub mod rollout;
pub mod schedule;
pub mod schema;
pub mod secret;
pub mod shared;
pub mod sql;
pub mod state;
pub mod status;
pub mod text;
pub mod time;
pub mod token;
pub mod upstream;
pub mod usage;
pub mod wait;

/// Input that breaks a rule. The text gives the cause and the remedy, in the user's terms.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadInput {
    /// It is malformed or out of range.
    #[error("{0}")]
    Invalid(String),
    /// It is past a stated limit on size.
    #[error("{0}")]
    TooLarge(String),
}

impl BadInput {
    /// Puts the place of the fault, such as `line 3`, before its cause.
    #[must_use]
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("{place}: {cause}")),
            Self::TooLarge(cause) => Self::TooLarge(format!("{place}: {cause}")),
        }
    }
}

/// Quotes a user's text for a message: escaped, and cut short if it is long.
pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(140)];
    let cut = if shown.len() < text.len() { "…" } else { "" };
    format!("{shown:?}{cut}")
}

/// Cuts `text` to at most `limit` bytes, and marks the cut.
pub fn cut(text: impl AsRef<str> + Into<String>, limit: usize) -> String {
    let whole = text.as_ref();
    if whole.len() <= limit {
        return text.into();
    }
    // A copy, so that the long text's memory is freed.
    format!("{}…", &whole[..whole.floor_char_boundary(limit - '…'.len_utf8())])
}
