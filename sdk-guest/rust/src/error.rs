//! The ways in which an attempt ends with nothing committed, and which errors lead to which.

use std::{error::Error as StdError, fmt, io, iter, time::Duration};

/// What a handler returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Ends an attempt without committing its state writes or its jobs.
///
/// `?` turns any ordinary error into [`Error::Retry`], with the text of all its sources. The
/// exception is a [`CallError`] that no retry can mend, which becomes [`Error::Fatal`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// A failure that may pass: the job is retried while it has attempts left.
    Retry(String),
    /// A failure that will not pass: the job is dead at once.
    Fatal(String),
    /// The work is no longer wanted: the job ends `cancelled`, with this reason.
    Abandon(String),
    /// Run the job after this long, as if this attempt had not happened.
    Snooze(Duration),
    /// The caller's mistake. A reply hook answers 400 with this text, and commits as after any 4xx.
    /// A job is dead at once.
    BadRequest(String),
}

impl Error {
    /// Makes an [`Error::Retry`].
    pub fn retry(cause: impl fmt::Display) -> Self {
        Self::Retry(format!("{cause:#}"))
    }

    /// Makes an [`Error::Fatal`].
    pub fn fatal(cause: impl fmt::Display) -> Self {
        Self::Fatal(format!("{cause:#}"))
    }

    /// Makes an [`Error::Abandon`].
    pub fn abandon(reason: impl fmt::Display) -> Self {
        Self::Abandon(format!("{reason:#}"))
    }

    /// Makes an [`Error::Snooze`].
    pub fn snooze(delay: Duration) -> Self {
        Self::Snooze(delay)
    }

    /// Makes an [`Error::BadRequest`].
    pub fn bad_request(cause: impl fmt::Display) -> Self {
        Self::BadRequest(format!("{cause:#}"))
    }

    #[cold]
    fn from_chain(error: &(dyn StdError + 'static)) -> Self {
        let chain = || iter::successors(Some(error), |&error| error.source());
        let text = chain().map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let is_lasting = chain().filter_map(<dyn StdError>::downcast_ref::<Cause>).any(Cause::is_lasting)
            || chain().any(<dyn StdError>::is::<crate::ChildFailure>);
        if is_lasting { Self::Fatal(text) } else { Self::Retry(text) }
    }
}

// `Error` must not implement `std::error::Error`, or this would overlap with `From<T> for T`.
impl<E: Into<Box<dyn StdError>>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::from_chain(&*error.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry(text) | Self::Fatal(text) | Self::Abandon(text) | Self::BadRequest(text) => f.write_str(text),
            Self::Snooze(delay) => write!(f, "snoozed for {delay:?}"),
        }
    }
}

/// Why a call was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The manifest, the config or an upstream does not allow it, which an operator can change.
    Denied,
    /// An argument, or the stored value that it refers to, is malformed.
    Invalid,
    /// A value is past its limit.
    TooLarge,
    /// Anything else.
    Other,
}

/// A call of the SDK that was refused or that failed. Its source gives the cause and the remedy.
#[derive(Debug)]
pub struct CallError {
    action: String,
    cause: Cause,
}

impl CallError {
    /// Why the call was refused.
    pub fn refusal(&self) -> Refusal {
        self.cause.refusal
    }

    /// The status, if [`error_for_status`](crate::http::Incoming::error_for_status) made this error.
    pub fn status(&self) -> Option<u16> {
        self.cause.status
    }

    /// The SQLSTATE, such as `23505`, if a database gave one.
    pub fn sql_state(&self) -> Option<&str> {
        self.cause.sql_state.as_deref()
    }
}

/// The cause stays the source, so `?` judges the `io::Error` as it would the call's own.
impl From<CallError> for io::Error {
    fn from(error: CallError) -> Self {
        Self::other(error)
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed", self.action)?;
        if f.alternate() { write!(f, ": {}", self.cause) } else { Ok(()) }
    }
}

impl StdError for CallError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.cause)
    }
}

/// The source of a [`CallError`]. Wrappers such as `anyhow` hide the type of the error that they
/// hold but not that of its source, so this is what tells a retry from a fatal failure.
#[derive(Clone, Debug)]
pub(crate) struct Cause {
    refusal: Refusal,
    message: String,
    status: Option<u16>,
    sql_state: Option<String>,
}

impl Cause {
    pub(crate) fn new(refusal: Refusal, message: String) -> Self {
        Self { refusal, message, status: None, sql_state: None }
    }

    pub(crate) fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    pub(crate) fn with_sql_state(self, sql_state: Option<String>) -> Self {
        Self { sql_state, ..self }
    }

    /// The failure of the reader that a request's body comes from.
    #[cold]
    pub(crate) fn unreadable_source(error: &io::Error) -> Self {
        let refusal = error.source().and_then(<dyn StdError>::downcast_ref).map(|cause: &Self| cause.refusal);
        Self::new(refusal.unwrap_or(Refusal::Other), format!("the body's source broke off: {error:#}"))
    }

    /// Whether no retry or deploy can mend it.
    fn is_lasting(&self) -> bool {
        matches!(self.refusal, Refusal::Invalid | Refusal::TooLarge)
    }

    pub(crate) fn invalid(message: String) -> Self {
        Self::new(Refusal::Invalid, message)
    }

    /// Says what was being done, and to which key or queue.
    #[cold]
    pub(crate) fn during(self, action: &str, subject: &str) -> CallError {
        let shown: String = subject.chars().take(128).collect();
        // By this mark the host knows to mask a secret of which only the start is left.
        let cut = if shown.len() < subject.len() { "…" } else { "" };
        CallError { action: format!("{action} {shown:?}{cut}"), cause: self }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Cause {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_subject_is_marked_as_cut() {
        assert!(Cause::invalid("why".into()).during("calling", &"x".repeat(200)).action.ends_with("x\"…"));
    }

    #[test]
    fn only_a_refusal_that_no_deploy_can_mend_is_fatal() {
        let cause = |refusal| Cause::new(refusal, "why".into());
        let is_fatal = |cause: Cause| matches!(cause.during("calling", "x").into(), Error::Fatal(_));
        let all = [Refusal::Denied, Refusal::Invalid, Refusal::TooLarge, Refusal::Other];
        assert_eq!(all.map(cause).map(is_fatal), [false, true, true, false]);
    }
}
