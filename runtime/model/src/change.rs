//! The writes that a store takes. Each change commits whole or not at all.

use std::sync::Arc;

use bytes::Bytes;

use crate::{
    BadInput,
    attempt::{Outcome, Run},
    blob::{Blob, BlobId, BlobStep},
    definition::{Document, Revision},
    flow::{BatchPart, FlowChange, Rejoin, Signal},
    id::{JobId, QueueId},
    job::{JobRef, JobState, NewJob},
    life::Event,
    mark::{self, Subject},
    name::Scope,
    quota::Excess,
    rate::Rate,
    recording::SealedRecording,
    state::{StateChange, StoredKey, Version, Write},
    time::Time,
};

/// New jobs, state writes and blobs that commit together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    /// The jobs.
    pub jobs: Vec<NewJob>,
    /// The state writes, with the reads that they rest on.
    pub state: Option<Box<StateChange>>,
    /// The blobs that come into being.
    pub blobs: Vec<Blob>,
    /// The steps that these belong to. They count only with an event that shows a lease.
    pub flow: Option<Box<FlowChange>>,
}

impl Effects {
    /// Whether there is nothing to commit.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.state.is_none() && self.blobs.is_empty() && self.flow.is_none()
    }
}

/// One atomic write.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Effects that belong to no attempt.
    Apply(Effects),
    /// The same, unless they have been made under this key before.
    ApplyOnce(Box<Once>, Effects),
    /// An event in a job's life, and the effects that stand or fall with it.
    Job(JobRef, Event, Effects),
    /// Effects that take the place of ready jobs, or keep counters within bounds.
    Exchange(Box<Exchange>),
    /// Makes those of these jobs that ended without a result ready again, each with its priority.
    Revive(Vec<(JobRef, i16)>),
    /// The same, and has their attempts recorded until they end again.
    ReviveToRecord(Vec<(JobRef, i16)>),
    /// Keeps an unfinished job's recording, in place of any earlier one.
    KeepRecording(Box<SealedRecording>),
    /// Removes those of these jobs' recordings that have expired.
    SweepRecordings(Vec<JobId>),
    /// Retries a job together with the children that failed it.
    Rejoin(Box<Rejoin>),
    /// Has a job that ended in mid-flow go on with this version of its worker, if it is retried.
    MoveFinished(JobRef, u32),
    /// Gives an unfinished job a signal, unless it has been given under this key before. The receipt
    /// counts the waits that it ended.
    Signal(JobRef, Box<Signal>, Option<Box<Once>>),
    /// New jobs that join a batch with a sequel.
    Batch(Box<BatchPart>, Effects),
    /// Notes that these children of cancelled or purged jobs have ended.
    ForgetStrays(Vec<JobId>),
    /// Deletes those of these jobs that the [`Removal`] covers.
    Remove(Vec<JobRef>, Removal),
    /// Applies a queue's changed rules to the keys that these jobs head.
    Reconsider(Vec<JobRef>),
    /// Asks a queue's rate for so many starts.
    TakeStarts(QueueId, Rate, usize),
    /// New or changed definitions.
    Define(Box<Definitions>),
    /// One part of a component or manifest. Storing it twice changes nothing.
    Artifact(Box<ArtifactPart>),
    /// Removes those of these keys that have expired, and so already read as absent.
    SweepState(Vec<StoredKey>),
    /// Removes those of a deleted worker's keys that were written before this version.
    DropState(Vec<StoredKey>, Version),
    /// A step in a blob's life.
    Blob(BlobId, Box<BlobStep>),
}

/// Effects that are made only if some jobs can be taken away, and no counter passes its ceiling.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exchange {
    /// Jobs that must all be ready. Nothing is left of them.
    pub taken: Vec<JobRef>,
    /// Bounds on the counters that the effects write, in the order in which they are checked.
    pub ceilings: Vec<Ceiling>,
    /// The effects.
    pub effects: Effects,
}

/// The most that a write may leave in a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ceiling {
    /// The write's index among the effects' state writes.
    pub write: usize,
    /// The highest value that passes.
    pub most: i64,
}

/// What tells a request from its repeats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Once {
    /// The queue that it was sent to.
    pub queue: QueueId,
    /// The key.
    pub key: Arc<str>,
    /// For an `Idempotency-Key`, a digest of the rest of the request. A hook's delivery id has none.
    pub fingerprint: Option<String>,
}

impl Once {
    pub(crate) fn subject(&self) -> Subject {
        let kind = if self.fingerprint.is_some() { mark::Kind::Repeat } else { mark::Kind::Delivery };
        Subject { queue: self.queue, kind, name: self.key.clone() }
    }

    /// When it is forgotten, if it is first seen `now`. The time is put off to a whole minute, so that
    /// marks which are stored out of order still lie together in the index of expiries.
    pub(crate) fn expiry(&self, now: Time) -> Time {
        const MINUTE: i64 = 60_000_000;
        let earliest = now + if self.fingerprint.is_some() { mark::REPEATS_KEPT } else { mark::DELIVERIES_KEPT };
        Time((earliest.0 + MINUTE - 1) / MINUTE * MINUTE)
    }
}

/// Which jobs a removal covers. Each may have moved since it was picked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// Unfinished ones that are not running.
    Unfinished,
    /// Finished ones.
    Finished,
    /// Those that had finished by this time, and do not hold their key.
    Aged(Time),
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
    /// Components and manifests that no version has any more, by digest.
    pub removed_artifacts: Vec<String>,
    /// The entries that it adds to the audit log.
    pub effects: Effects,
    /// Queues whose documents are deleted, and whose counts go too unless they have jobs.
    pub removed_queues: Vec<QueueId>,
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
    /// The job has as many signals as are kept for it.
    #[error("the job has too many signals that it has not taken")]
    TooManySignals,
    /// A counter would pass this ceiling.
    #[error("a counter would pass its ceiling of {}", .0.most)]
    PastCeiling(Ceiling),
    /// Its namespace would pass a quota.
    #[error(transparent)]
    OverQuota(Excess),
    /// The idempotency key was first sent with another request.
    #[error("the idempotency key was first sent with another request")]
    KeyReused,
    /// Definitions changed after the revision that this change was decided on.
    #[error("definitions changed in the meantime")]
    StaleDefinitions,
    /// A queue that had to be drained has this many unfinished jobs.
    #[error("a queue has {1} unfinished jobs")]
    NotDrained(QueueId, u64),
    /// The blob has another phase, writer or holder than the step expects.
    #[error("the blob is no longer as this change expects it")]
    BlobMoved,
    /// A blob that was to come into being has been collected. Writing it anew may well succeed.
    #[error("{0} was given up because its commit came too late")]
    BlobGone(BlobId),
}

/// What a change that passed came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// Just what it said.
    Plain,
    /// Those of its new jobs that have a key or a twin, by index.
    Placed(Vec<(usize, Placement)>),
    /// Nothing, since it was made before, and then gave these jobs.
    Repeat(Vec<JobId>),
    /// It applied to this many of its jobs.
    Count(usize),
    /// The rate's answer.
    Starts {
        /// How many starts it allows.
        granted: usize,
        /// The time of the next one.
        next: Time,
    },
}

/// What became of a new job that has a key or a twin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// It was added.
    Lined {
        /// Its state.
        state: JobState,
        /// When it is due.
        due_at: Time,
        /// The job that it is blocked behind.
        head: Option<JobId>,
    },
    /// This twin stands for it.
    Kept(JobId),
    /// This twin took its payload.
    Replaced(JobId),
}

impl Receipt {
    /// The jobs that stand for those that were `submitted`.
    pub fn job_ids(&self, mut submitted: Vec<JobId>) -> Vec<JobId> {
        match self {
            Self::Repeat(first) => return first.clone(),
            Self::Placed(placements) => {
                for (index, placement) in placements {
                    if let Placement::Kept(twin) | Placement::Replaced(twin) = placement {
                        submitted[*index] = *twin;
                    }
                }
            }
            _ => {}
        }
        submitted
    }

    /// How many jobs the change applied to.
    pub fn count(&self) -> usize {
        if let Self::Count(count) = self { *count } else { 1 }
    }
}

/// What became of one change.
pub type Verdict = Result<Receipt, Refusal>;

impl Change {
    /// One write that rests on no read, and so never conflicts.
    pub fn write(scope: Scope, key: String, write: Write) -> Self {
        let state = StateChange { scope, reads: Vec::new(), writes: vec![(key, write)] };
        Self::Apply(Effects { state: Some(Box::new(state)), ..Effects::default() })
    }

    /// An event that carries no effects.
    pub fn event(job: JobRef, event: Event) -> Self {
        Self::Job(job, event, Effects::default())
    }

    /// The effects that the change carries.
    pub fn effects(&self) -> Option<&Effects> {
        match self {
            Self::Apply(effects) | Self::ApplyOnce(_, effects) | Self::Job(_, _, effects) => Some(effects),
            Self::Batch(_, effects) => Some(effects),
            Self::Exchange(exchange) => Some(&exchange.effects),
            Self::Define(definitions) => Some(&definitions.effects),
            _ => None,
        }
    }

    /// What tells the change from its repeats.
    pub(crate) fn once(&self) -> Option<&Once> {
        match self {
            Self::ApplyOnce(once, _) => Some(once),
            Self::Signal(_, _, once) => once.as_deref(),
            Self::Batch(part, _) => part.once.as_ref(),
            _ => None,
        }
    }

    /// The job that this change ends, unless its lease turns out to be lost.
    pub fn likely_end(&self) -> Option<JobId> {
        match self {
            Self::Job(job, Event::Ended(_, report), effects) if effects.state.is_none() && effects.blobs.is_empty() => {
                matches!(report.outcome, Outcome::Done(_)).then_some(job.id)
            }
            _ => None,
        }
    }

    /// About how much memory the change takes, which is also how much it adds to a commit.
    pub fn weight(&self) -> usize {
        const ROW: usize = 256;
        let own = match self {
            Self::Job(_, Event::Ended(_, report) | Event::Answered(_, report, None), _) => {
                let logs = |run: &Run| run.logs.iter().map(|line| line.message.len() + 64).sum::<usize>();
                let answer = match &report.outcome {
                    Outcome::Done(result) => result.bytes.len(),
                    Outcome::Again { checkpoint, .. } => checkpoint.len(),
                    other => other.recorded_as().1.map_or(0, str::len),
                };
                answer + logs(&report.run) + report.conflicts.iter().map(|(run, _)| logs(run)).sum::<usize>()
            }
            Self::Job(_, Event::Answered(_, _, Some(checkpoint)), _) => checkpoint.len(),
            Self::Artifact(part) => part.bytes.len(),
            Self::Rejoin(rejoin) => {
                let results = rejoin.children.iter().flat_map(|child| &child.result);
                2 * ROW * rejoin.children.len() + results.map(|result| result.bytes.len()).sum::<usize>()
            }
            Self::Signal(_, signal, _) => signal.payload.bytes.len(),
            Self::Batch(part, _) => part.new.as_ref().map_or(0, NewJob::weight),
            Self::Exchange(exchange) => 2 * ROW * exchange.taken.len(),
            Self::Revive(jobs) | Self::ReviveToRecord(jobs) => ROW * jobs.len(),
            Self::KeepRecording(recording) => recording.bytes.len(),
            Self::SweepRecordings(jobs) => ROW * jobs.len(),
            Self::Remove(jobs, _) | Self::Reconsider(jobs) => 2 * ROW * jobs.len(),
            Self::SweepState(keys) | Self::DropState(keys, _) => ROW * keys.len(),
            Self::Blob(_, step) if let BlobStep::Review { dead, .. } = &**step => ROW * dead.len(),
            _ => 0,
        };
        let effects = self.effects().map_or(0, |effects| {
            let writes = effects.state.iter().flat_map(|state| &state.writes).map(|(key, write)| match write {
                Write::Set { value, .. } => ROW + key.len() + value.len(),
                _ => ROW + key.len(),
            });
            let blobs = effects.blobs.iter().map(|blob| ROW + blob.content_type.len());
            let steps = effects.flow.iter().map(|flow| ROW * flow.steps.len() + flow.bytes());
            effects.jobs.iter().map(NewJob::weight).chain(writes).chain(blobs).chain(steps).sum()
        });
        ROW + own + effects
    }
}
