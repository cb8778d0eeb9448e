//! The ways in which an attempt commits, and how a handler's return value becomes one.

use std::time::Duration;

use serde::Serialize;

use crate::{Body, Error, IntoBody, Result};

/// The answer of a handler that may need more than one run. Either way its effects commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<T = ()> {
    /// The job is done, with this result.
    Done(T),
    /// Run the job again later, with a full set of retries.
    Again {
        /// How long to wait first.
        delay: Duration,
        /// What the next run gets from [`Job::checkpoint_bytes`](crate::Job::checkpoint_bytes).
        checkpoint: Vec<u8>,
    },
}

impl<T> Outcome<T> {
    /// Answers [`Outcome::Again`], leaving JSON for [`Job::checkpoint`](crate::Job::checkpoint).
    pub fn again(delay: Duration, checkpoint: &(impl Serialize + ?Sized)) -> Result<Self> {
        match serde_json::to_vec(checkpoint) {
            Ok(checkpoint) => Ok(Self::Again { delay, checkpoint }),
            Err(error) => Err(Error::Fatal(format!("the checkpoint cannot be written as JSON: {error}"))),
        }
    }
}

/// What a handler can return.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    note = "return nothing, or `wharfie_sdk::Result<T>` where `T` is a `Serialize` type, a `Body` or an `Outcome` of either"
)]
pub trait Answer {
    /// Puts the answer in the form that the host takes.
    fn encode(self) -> Result<Outcome<Body>>;
}

impl Answer for () {
    fn encode(self) -> Result<Outcome<Body>> {
        done(())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Success, E: Into<Error>> Answer for Result<T, E> {
    fn encode(self) -> Result<Outcome<Body>> {
        self.map_err(Into::into)?.into_outcome()
    }
}

/// What a handler can return in `Ok`.
pub trait Success {
    fn into_outcome(self) -> Result<Outcome<Body>>;
}

impl<T: IntoBody> Success for T {
    fn into_outcome(self) -> Result<Outcome<Body>> {
        done(self)
    }
}

impl<T: IntoBody> Success for Outcome<T> {
    fn into_outcome(self) -> Result<Outcome<Body>> {
        match self {
            Self::Done(result) => done(result),
            Self::Again { delay, checkpoint } => Ok(Outcome::Again { delay, checkpoint }),
        }
    }
}

fn done(result: impl IntoBody) -> Result<Outcome<Body>> {
    let body = result.into_body();
    body.map(Outcome::Done).map_err(|error| Error::Fatal(format!("the result cannot be written as JSON: {error}")))
}
