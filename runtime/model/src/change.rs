//! The writes that a store takes. Each change commits whole or not at all.

use bytes::Bytes;

use crate::{
    BadInput,
    attempt::{Outcome, Run},
    definition::{Document, Revision},
    id::{JobId, QueueId},
    job::NewJob,
    life::Event,
    state::{StateChange, StoredKey, Write},
};

/// New jobs and state writes that commit together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    /// The jobs.
    pub jobs: Vec<NewJob>,
    /// The state writes, with the reads that they rest on.
    pub state: Option<Box<StateChange>>,
}

impl Effects {
    /// Whether there is nothing to commit.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.state.is_none()
    }
}

/// One atomic write.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Effects that belong to no attempt.
    Apply(Effects),
    /// An event in a job's life, and the effects that stand or fall with it.
    Job(JobId, Event, Effects),
    /// New or changed definitions.
    Define(Box<Definitions>),
    /// One part of a component or manifest. Storing it twice changes nothing.
    Artifact(Box<ArtifactPart>),
    /// Removes those of these keys that have expired, and so already read as absent.
    SweepState(Vec<StoredKey>),
}

/// A change to definitions.
#[derive(Clone, Debug, PartialEq)]
pub struct Definitions {
    /// The revision that the change was decided on.
    pub based_on: Revision,
    /// The documents to write.
    pub documents: Vec<Document>,
    /// Queues that must have no unfinished job.
    pub require_drained: Vec<QueueId>,
}

/// A slice of a file, small enough not to hold up the commit that it joins.
#[derive(Clone, Debug, PartialEq)]
pub struct ArtifactPart {
    /// The SHA-256 of the whole file, in hex.
    pub digest: String,
    /// Its place in the file, from 0.
    pub index: u32,
    /// Its content.
    pub bytes: Bytes,
}

/// Why a change was not made. The rest of its batch is not affected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The job has finished, has another holder, or is not due to wake.
    #[error("the job is no longer where this change expects it")]
    JobMoved,
    /// These keys changed after they were read.
    #[error("state changed after it was read")]
    Conflict(Vec<String>),
    /// A write cannot be applied to what is stored.
    #[error(transparent)]
    BadWrite(#[from] BadInput),
    /// Definitions changed after the revision that this change was decided on.
    #[error("definitions changed in the meantime")]
    StaleDefinitions,
    /// A queue that had to be drained has this many unfinished jobs.
    #[error("a queue has {1} unfinished jobs")]
    NotDrained(QueueId, u64),
}

/// What became of one change.
pub type Verdict = Result<(), Refusal>;

impl Change {
    /// The effects that the change carries.
    pub fn effects(&self) -> Option<&Effects> {
        match self {
            Self::Apply(effects) | Self::Job(_, _, effects) => Some(effects),
            Self::Define(_) | Self::Artifact(_) | Self::SweepState(_) => None,
        }
    }

    /// The job that this change ends, unless its lease turns out to be lost.
    pub fn likely_end(&self) -> Option<JobId> {
        match self {
            Self::Job(id, Event::Ended(_, report), effects) if effects.state.is_none() => {
                matches!(report.outcome, Outcome::Done(_)).then_some(*id)
            }
            _ => None,
        }
    }

    /// About how much memory the change takes, which is also how much it adds to a commit.
    pub fn weight(&self) -> usize {
        const ROW: usize = 256;
        let own = match self {
            Self::Job(_, Event::Ended(_, report), _) => {
                let logs = |run: &Run| run.logs.iter().map(|line| line.message.len() + 64).sum::<usize>();
                let answer = match &report.outcome {
                    Outcome::Done(result) => result.bytes.len(),
                    Outcome::Again { checkpoint, .. } => checkpoint.len(),
                    other => other.recorded_as().1.map_or(0, str::len),
                };
                answer + logs(&report.run) + report.conflicts.iter().map(|(run, _)| logs(run)).sum::<usize>()
            }
            Self::Artifact(part) => part.bytes.len(),
            _ => 0,
        };
        let effects = self.effects().map_or(0, |effects| {
            let writes = effects.state.iter().flat_map(|state| &state.writes).map(|(key, write)| match write {
                Write::Set { value, .. } => ROW + key.len() + value.len(),
                _ => ROW + key.len(),
            });
            effects.jobs.iter().map(|new| new.job.weight()).chain(writes).sum()
        });
        ROW + own + effects
    }
}
