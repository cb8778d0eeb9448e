//! How a command's ending becomes a message and an exit status.

use std::{fmt, io, process::ExitCode};

use tokio::signal::unix::{SignalKind, signal};

use crate::output;

/// The failures that a script may want to tell from the rest, which are 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Whoever read stdout has seen enough, as `head` does.
    OutputClosed = 0,
    /// The command line lacks something.
    Usage = 2,
    /// No answer came from the server.
    Unreachable = 3,
    /// The job ended without a result.
    JobFailed = 4,
    /// The job had not ended when the wait ran out.
    JobUnfinished = 5,
    /// A recording does not hold enough to tell how its replay would end.
    Inconclusive = 6,
    /// The status has a warning.
    Warning = 7,
    /// Something in the status is critical.
    Critical = 8,
}

impl Status {
    /// An error that ends the process with this status, whatever context is added to it.
    pub fn because(self, message: impl fmt::Display) -> anyhow::Error {
        anyhow::Error::new(Failure { status: self, message: message.to_string() })
    }

    /// The status that `error` asks for, if it asks for one.
    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<Failure>().map(|failure| failure.status)
    }
}

#[derive(Debug)]
struct Failure {
    status: Status,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// Ends at SIGINT or SIGTERM, which from its first poll on no longer end the process.
pub async fn interruption() -> io::Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

/// A signal drops `work`, which removes its unfinished files.
pub async fn unless_interrupted<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::select! {
        // The signals are caught before the work makes its first file.
        biased;
        signalled = interruption() => signalled?,
        done = work => return done,
    }
    anyhow::bail!("interrupted; the unfinished copy is discarded")
}

/// Tells the user what went wrong, if anything did.
pub fn report(ended: anyhow::Result<()>) -> ExitCode {
    let Err(error) = ended else { return ExitCode::SUCCESS };
    let status = Status::of(&error);
    if status != Some(Status::OutputClosed) {
        output::error(&error);
    }
    status.map_or(ExitCode::FAILURE, |status| ExitCode::from(status as u8))
}
