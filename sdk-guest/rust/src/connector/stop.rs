//! The ways in which a connector's call ends with nothing committed.

use std::{fmt::Display, time::Duration};

use crate::Error;

/// What a connector's functions return.
pub type Result<T, E = Stop> = std::result::Result<T, E>;

/// Ends a call without committing its page, its cursor or its state writes.
///
/// `?` makes a retry or a fatal failure of any error, by the same rules as for an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// A failure that may pass.
    Retry(String),
    /// A failure that will not pass.
    Fatal(String),
    /// The source asks to be left alone for this long. It costs no retry.
    BackOff(Scope, Duration),
    /// The channel, binary or record is not there any more.
    Gone,
    /// The connector does not do this.
    Unsupported,
}

/// What a back-off pauses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The channel that the call was about.
    Channel,
    /// All of the connection.
    Connection,
    /// All connections of the connector.
    Connector,
}

impl Stop {
    /// Makes a [`Stop::Retry`].
    pub fn retry(cause: impl Display) -> Self {
        Error::retry(cause).into()
    }

    /// Makes a [`Stop::Fatal`].
    pub fn fatal(cause: impl Display) -> Self {
        Error::fatal(cause).into()
    }
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        match error.into() {
            Error::Retry(cause) => Self::Retry(cause),
            Error::Fatal(cause) | Error::Abandon(cause) | Error::BadRequest(cause) => Self::Fatal(cause),
            Error::Snooze(delay) => Self::BackOff(Scope::Channel, delay),
        }
    }
}
