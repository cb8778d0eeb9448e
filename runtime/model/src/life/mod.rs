//! A job's life: where an unfinished job stands, and the events that move it.

mod rules;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use crate::{
    attempt::{Attempt, LogLine, Outcome, Progress, Run},
    deadlock,
    flow::Flow,
    id::{JobId, Lease, QueueId},
    job::{Body, JobRef, JobState, Keys, NewJob},
    policy::{Jitter, RetryPolicy},
    quoted,
    time::Time,
    wait::{Awaited, Wait},
};

/// A job is dead after this many attempts that were cut off by the loss of their node.
pub const MOST_INTERRUPTIONS: u32 = 10;
/// A job runs again after this many conflicts at no cost; later ones spend attempts.
pub const FREE_CONFLICTS: u32 = 10;
/// A job waits this long in all for upstreams at no cost; after that, being throttled is a failure.
pub const FREE_THROTTLING: Duration = Duration::from_secs(24 * 3600);
/// A throttled job waits at least this long, even if the upstream's pause is over.
const LEAST_THROTTLING: Duration = Duration::from_secs(1);

/// What changes about a job until it finishes.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    /// The job.
    pub id: JobId,
    /// Its queue.
    pub queue: QueueId,
    /// One of the unfinished states.
    pub state: JobState,
    /// Jobs of a higher priority start first.
    pub priority: i16,
    /// When it is or was due. Among equal priorities, the earliest starts first.
    pub due_at: Time,
    /// It expires if it has not started by this time.
    pub expires_at: Option<Time>,
    /// Who holds it while it is running.
    pub claim: Option<Claim>,
    /// What its attempts have come to so far.
    pub tally: Tally,
    /// What ties it to other jobs.
    pub keys: Keys,
    /// Its place in its key's line, once it has joined.
    pub turn: Option<Turn>,
    /// What its consumer last reported. A failure clears it.
    pub progress: Option<Arc<Progress>>,
    /// What an outside consumer has logged so far. The next attempt on record takes it over.
    pub logs: Option<Arc<Vec<LogLine>>>,
    /// Whether another system owns its retries, so that it ends with its first attempt.
    pub is_relayed: bool,
    /// What it waits on, while it is waiting.
    pub wait: Option<Box<Wait>>,
    /// Its steps and signals, if it has had any.
    pub flow: Option<Box<Flow>>,
}

/// A job's place in its key's line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// It is the head.
    Head,
    /// It is blocked, straight behind this job.
    After(JobId),
}

/// A consumer's hold on a running job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The proof that the holder must show.
    pub lease: Lease,
    /// When the claim lapses unless it is renewed.
    pub until: Time,
}

impl Claim {
    /// All that is known of a run under this claim that nobody reported.
    pub fn cut_off_at(self, time: Time) -> Run {
        Run {
            version: None,
            started_at: self.lease.since().min(time),
            finished_at: time,
            logs: Vec::new(),
            failure: None,
        }
    }
}

/// What a job's attempts have come to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// All attempts in its history.
    pub attempts: u32,
    /// How often it has answered `again`. The counts below start over each time.
    pub round: u32,
    /// Attempts spent.
    pub failures: u32,
    /// Attempts cut off by the loss of their node.
    pub interruptions: u32,
    /// Attempts whose reads went stale.
    pub conflicts: u32,
    /// Seconds that upstreams have had it wait.
    pub throttled_seconds: u32,
    /// Whether that is how its last attempt ended.
    pub is_throttled: bool,
    /// How many of its last attempts in a row were snoozed.
    pub snoozes: u32,
    /// Whether an operator has asked for its attempts to be recorded. This outlasts an `again`.
    pub is_recorded: bool,
}

/// Attempts that were snoozed, and the one after them that was not, named by how many came before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Try(pub u32);

impl Tally {
    /// The try that is under way, or comes next.
    pub fn current_try(self) -> Try {
        Try(self.attempts.saturating_sub(self.snoozes))
    }
}

/// Something that happens to an unfinished job.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The holder records its claim, or renews it, until a time, and may report progress.
    Held(Lease, Time, Option<Arc<Progress>>),
    /// The holder records the steps in the effects, and its attempt goes on.
    Stepped(Lease),
    /// An operator has a job in mid-flow go on with this version of its worker, from its next run.
    Moved(u32),
    /// The holder's attempt ended.
    Ended(Lease, Box<Report>),
    /// Someone ends an attempt of a try that has begun, whether or not it is claimed just now, and
    /// may leave a checkpoint.
    Answered(Try, Box<Report>, Option<Bytes>),
    /// Someone logs a line for a try that has begun.
    Logged(Try, LogLine),
    /// The holder gives the job back with no attempt spent, and says whether it had started.
    HandedBack(Lease, bool),
    /// The holder has the job wait, and has begun no attempt.
    Parked(Lease, Box<Wait>),
    /// What the job waits on has come about.
    Released(Awaited),
    /// The job's [`Standing::wake_at`] may have passed, or its claim lapsed.
    Woke(Jitter),
    /// Someone no longer wants the job, for this reason.
    Cancelled(&'static str),
    /// A relayed job goes back to the system that it came from, unless it is running.
    Withdrawn,
    /// A consumer that has not claimed the job finds that it cannot be done, for this reason.
    Rejected(Box<str>),
    /// A blocked job can never start, for this reason.
    Deadlocked(Box<str>),
}

/// A consumer's account of its time with a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// Earlier runs under the same claim whose reads went stale, each with a key that changed.
    pub conflicts: Vec<(Run, String)>,
    /// The last run.
    pub run: Run,
    /// How the last run ended.
    pub outcome: Outcome,
    /// The policy for this job.
    pub retry: RetryPolicy,
    /// Spreads out the retries of jobs that failed together.
    pub jitter: Jitter,
}

/// A job that has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished {
    /// The job.
    pub id: JobId,
    /// Its queue.
    pub queue: QueueId,
    /// One of the finished states.
    pub state: JobState,
    /// When it ended.
    pub at: Time,
    /// Its result, if it is done.
    pub result: Option<Body>,
    /// Why it is not done.
    pub error: Option<String>,
    /// How many attempts it had.
    pub attempts: u32,
    /// How often it answered `again`.
    pub round: u32,
    /// When a relayed job asked to run again. If it answered `again`, its result is its checkpoint.
    pub resumes_at: Option<Time>,
    /// Its steps and signals, if it has had any.
    pub flow: Option<Box<Flow>>,
}

/// Where an event leaves a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// It goes on.
    Unfinished(Standing),
    /// It has ended.
    Finished(Finished),
}

/// All that an event does to a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Transition {
    /// Where the job is afterwards.
    pub fate: Fate,
    /// What its history gains.
    pub attempts: Vec<Attempt>,
    /// What its next run starts from, if that changes.
    pub checkpoint: Option<Bytes>,
}

impl Event {
    /// The wait that the event begins.
    pub fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Parked(_, wait) => Some(wait),
            Self::Ended(_, report) | Self::Answered(_, report, _) => {
                if let Outcome::Parked(wait) = &report.outcome {
                    Some(wait)
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    /// The lease that the event's sender claims to hold.
    pub fn lease(&self) -> Option<Lease> {
        match self {
            Self::Held(lease, ..) | Self::Ended(lease, _) | Self::HandedBack(lease, _) => Some(*lease),
            Self::Parked(lease, _) | Self::Stepped(lease) => Some(*lease),
            Self::Answered(..) | Self::Logged(..) | Self::Released(_) | Self::Moved(_) => None,
            Self::Woke(_) | Self::Cancelled(_) | Self::Rejected(_) | Self::Deadlocked(_) | Self::Withdrawn => None,
        }
    }
}

/// The error of an attempt that read `key` before someone else changed it.
pub fn conflict_message(key: &str) -> String {
    format!("state key {} changed after the attempt read it", quoted(key))
}

impl Standing {
    /// Where a job stands once it is accepted at `now`, before its key has had its say.
    pub fn of_new(new: &NewJob, now: Time) -> Self {
        let state = if new.due_at > now { JobState::Scheduled } else { JobState::Ready };
        Self {
            state,
            expires_at: new.expires_at,
            tally: Tally { round: new.checkpoint.as_ref().map_or(0, |first| first.round), ..Tally::default() },
            is_relayed: new.job.relay.is_some(),
            ..Self::ready(new.job.reference(), new.job.priority, new.due_at.max(now))
        }
    }

    /// A job with no past, that fell due at `due_at`.
    pub fn ready(JobRef { id, queue, keys }: JobRef, priority: i16, due_at: Time) -> Self {
        let (state, tally) = (JobState::Ready, Tally::default());
        Self {
            id,
            queue,
            state,
            priority,
            due_at,
            expires_at: None,
            claim: None,
            tally,
            keys,
            turn: None,
            progress: None,
            logs: None,
            is_relayed: false,
            wait: None,
            flow: None,
        }
    }

    /// Names the job to a commit.
    pub fn reference(&self) -> JobRef {
        JobRef { id: self.id, queue: self.queue, keys: self.keys.clone() }
    }

    /// The job that it is blocked straight behind.
    pub fn behind(&self) -> Option<JobId> {
        if let Some(Turn::After(job)) = self.turn { Some(job) } else { None }
    }

    /// What a store finds it by while it waits, if anything looks for it.
    pub fn wait_subject(&self) -> Option<String> {
        let awaited = &self.wait.as_ref()?.on;
        awaited.subject().or_else(|| deadlock::is_suspect(self).then(|| deadlock::SUSPECTS.into()))
    }

    /// When the job next changes with nobody's help: it falls due, or expires.
    pub fn wake_at(&self) -> Option<Time> {
        match self.state {
            JobState::Running => None,
            JobState::Scheduled => Some(self.due_at.min(self.expires_at.unwrap_or(Time::LATEST))),
            _ => self.wait.as_ref().and_then(|wait| wait.until).into_iter().chain(self.expires_at).min(),
        }
    }

    /// Whether it is too late for the job to start.
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    /// Whether `which` is the job's current try, and has had a claim.
    pub fn is_within(&self, which: Try) -> bool {
        self.tally.current_try() == which && (self.claim.is_some() || self.tally.snoozes > 0)
    }

    /// A waiting job once it may go on, in the place that it had.
    #[must_use]
    pub(crate) fn released(self) -> Self {
        Self { state: JobState::Ready, wait: None, ..self }
    }

    /// The job as `claim` holds it.
    #[must_use]
    pub fn claimed(self, claim: Claim) -> Self {
        Self { state: JobState::Running, claim: Some(claim), ..self }
    }
}

impl Finished {
    /// The version of its worker that a retry must run on, if it failed in mid-flow.
    pub fn version_to_retry_on(&self) -> Option<u32> {
        self.flow.as_ref().filter(|_| self.state != JobState::Done)?.version
    }
}

impl From<Fate> for Transition {
    fn from(fate: Fate) -> Self {
        Self { fate, attempts: Vec::new(), checkpoint: None }
    }
}

impl Fate {
    fn resuming_at(mut self, time: Time) -> Self {
        if let Self::Finished(finished) = &mut self {
            finished.resumes_at = Some(time);
        }
        self
    }

    /// The job's state.
    pub fn state(&self) -> JobState {
        match self {
            Self::Unfinished(standing) => standing.state,
            Self::Finished(finished) => finished.state,
        }
    }

    /// Where the job stands, if it is unfinished.
    pub fn standing(&self) -> Option<&Standing> {
        if let Self::Unfinished(standing) = self { Some(standing) } else { None }
    }

    /// Its steps and signals, if it has had any.
    pub fn flow(&self) -> Option<&Flow> {
        match self {
            Self::Unfinished(standing) => standing.flow.as_deref(),
            Self::Finished(finished) => finished.flow.as_deref(),
        }
    }

    /// How many attempts the job has had.
    pub fn attempts(&self) -> u32 {
        match self {
            Self::Unfinished(standing) => standing.tally.attempts,
            Self::Finished(finished) => finished.attempts,
        }
    }
}
