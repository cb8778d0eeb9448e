//! Jobs that stand for another system's tasks.
//!
//! That system owns the retries and the waiting, so such a job ends with its first attempt, however
//! that goes. [`Relayed`] is what the system is then told.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    attempt::Ending,
    job::{Body, NewJob},
    life::Finished,
    time::Time,
};

/// What the handler is told of the other system's task, in place of the job's own facts. It is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relay {
    /// Is the same for every try of the task. Idempotency keys are made of it.
    pub identity: String,
    /// Which try this is, from 1.
    pub attempt: u32,
    /// How many tries the task gets.
    pub max_attempts: u32,
    /// Whether the payload is JSON whose every `{{secrets.NAME}}` the bridge has approved, to be filled for each run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_placeholders: bool,
}

/// What an `again` left for the next run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// How often the handler has answered `again`, from 1.
    pub round: u32,
    /// What it left.
    pub bytes: Bytes,
}

/// What became of a relayed job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Relayed {
    /// It gave this result.
    Done(Body),
    /// The task is to be handed out again, with no try spent.
    Later {
        /// Not before this time.
        at: Time,
        /// What its next run starts from.
        checkpoint: Option<Checkpoint>,
    },
    /// It failed, and another try may succeed.
    Failed(String),
    /// It failed for good, or is no longer wanted.
    Fatal(String),
}

impl NewJob {
    /// Makes this a relayed job, which starts from `checkpoint`.
    #[must_use]
    pub fn relayed(mut self, relay: Relay, checkpoint: Option<Checkpoint>) -> Self {
        Arc::make_mut(&mut self.job).relay = Some(Box::new(relay));
        Self { checkpoint: checkpoint.map(Box::new), ..self }
    }
}

impl Relayed {
    /// Reads the end of a relayed job, whose last attempt had this `ending`. A job that was put off
    /// comes without the checkpoint that it started from, which is stored apart.
    pub fn of(job: Finished, ending: Option<Ending>) -> Self {
        let Finished { result, error, round, resumes_at, .. } = job;
        match (resumes_at, result, ending) {
            (Some(at), left, _) => {
                Self::Later { at, checkpoint: left.map(|Body { bytes, .. }| Checkpoint { round, bytes }) }
            }
            (None, Some(result), _) => Self::Done(result),
            (None, None, Some(Ending::Fatal | Ending::Abandoned)) => Self::Fatal(error.unwrap_or_default()),
            (None, None, _) => Self::Failed(error.unwrap_or_default()),
        }
    }
}
