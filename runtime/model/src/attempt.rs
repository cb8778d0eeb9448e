//! One run of a job: how it can end, and the record that it leaves.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    failure::Failure,
    job::Body,
    limits::{ATTEMPT_LOG_BYTES, ERROR_BYTES},
    time::Time,
    wait::Wait,
};

/// How a consumer says that an attempt ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The job is done, with this result. Effects commit.
    Done(Body),
    /// The job runs again with a full set of retries. Effects commit.
    Again {
        /// The wait before the next run.
        delay: Duration,
        /// What the next run starts from.
        checkpoint: Bytes,
    },
    /// The job runs later, with no attempt spent.
    Snooze(Duration),
    /// It failed after an upstream had asked it to wait. No attempt is spent, up to a point.
    Throttled {
        /// The wait that is left.
        delay: Duration,
        /// Who asked for it, and how the attempt failed.
        error: String,
    },
    /// The job is parked until it is released, with no attempt spent. It keeps its place and its key.
    Parked(Box<Wait>),
    /// The work is no longer wanted.
    Abandon(String),
    /// A failure that may pass.
    Retry(String),
    /// A failure that will not pass.
    Fatal(String),
}

impl Outcome {
    /// Whether the attempt's state writes and jobs commit with this outcome.
    pub fn commits_effects(&self) -> bool {
        matches!(self, Self::Done(_) | Self::Again { .. })
    }

    /// How the job's history names this outcome, and the error that it shows.
    pub fn recorded_as(&self) -> (Ending, Option<&str>) {
        match self {
            Self::Done(_) => (Ending::Done, None),
            Self::Again { .. } => (Ending::Again, None),
            Self::Snooze(_) => (Ending::Snoozed, None),
            Self::Throttled { error, .. } => (Ending::Throttled, Some(error)),
            Self::Parked(_) => (Ending::Parked, None),
            Self::Abandon(reason) => (Ending::Abandoned, Some(reason)),
            Self::Retry(error) => (Ending::Failed, Some(error)),
            Self::Fatal(error) => (Ending::Fatal, Some(error)),
        }
    }
}

/// How an attempt ended, as a job's history shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// It gave a result.
    Done,
    /// It asked to run again.
    Again,
    /// It asked to be put off.
    Snoozed,
    /// An upstream asked it to wait.
    Throttled,
    /// It could not go on until something else had happened.
    Parked,
    /// It dropped the work.
    Abandoned,
    /// It failed, trapped or timed out.
    Failed,
    /// It failed in a way that is not retried.
    Fatal,
    /// State that it read had changed, so nothing committed and it ran again.
    Conflict,
    /// Its consumer stopped, or let its lease lapse.
    Interrupted,
    /// The job was cancelled while it ran.
    Cancelled,
}

/// Where a log line came from: a level of the `log` interface, or a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
    Stdout,
    Stderr,
}

/// One line of an attempt's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LogLine {
    /// When it was written.
    pub at: Time,
    /// Its level or stream.
    pub level: LogLevel,
    /// Its text, which is the guest's own and may hold any character.
    pub message: String,
}

/// Adds `lines` to an attempt's `log`. Long lines are cut, and the oldest make room for the rest.
pub fn add_to_log(log: &mut Vec<LogLine>, lines: impl IntoIterator<Item = LogLine>) {
    const LINE_OVERHEAD: usize = 64;
    log.extend(lines.into_iter().map(|mut line| {
        line.message.truncate(line.message.floor_char_boundary(ERROR_BYTES));
        line
    }));
    let mut bytes = 0;
    let last_dropped = log.iter().rposition(|line| {
        bytes += line.message.len() + LINE_OVERHEAD;
        bytes > ATTEMPT_LOG_BYTES
    });
    log.drain(..last_dropped.map_or(0, |index| index + 1));
}

/// How far a running job says that it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// From 0 to 1.
    pub fraction: f64,
    /// What it is doing.
    pub message: String,
}

impl Progress {
    /// Progress with `fraction` brought into range and `message` cut to its limit.
    pub fn new(fraction: f64, message: &str) -> Self {
        let fraction = if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) };
        Self { fraction, message: crate::cut(message, crate::limits::PROGRESS_BYTES) }
    }
}

/// What a consumer observed of one attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// The version of the worker that ran.
    pub version: Option<u32>,
    /// When it began.
    pub started_at: Time,
    /// When it ended.
    pub finished_at: Time,
    /// What it logged.
    pub logs: Vec<LogLine>,
    /// What it said of its failure.
    pub failure: Option<Box<Failure>>,
}

/// An entry in a job's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    /// Its place in the job's history, from 1.
    pub number: u32,
    /// How it ended.
    pub outcome: Ending,
    /// Why it failed.
    pub error: Option<String>,
    /// The code and the details that the handler gave its failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
    /// The version of the worker that ran, where that is known.
    pub version: Option<u32>,
    /// When it began.
    pub started_at: Time,
    /// When it ended.
    pub finished_at: Time,
    /// What it logged.
    pub logs: Vec<LogLine>,
}
