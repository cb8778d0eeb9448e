//! Durable steps: what is kept of a job that runs in several parts, and how that rides in a change.
//!
//! # How an attempt uses this
//!
//! 1. A claimed job's [`crate::life::Standing::flow`] says how many steps are on record, and on
//!    which version. If it is absent, or counts none, there is nothing to read. Otherwise
//!    `Store::steps` gives the records. Whenever a job runs, all of its records are final: a sleep
//!    is over, a signal without a value has timed out, and all children have ended.
//! 2. New records gather in a [`FlowChange`], which goes into [`crate::change::Effects::flow`] beside
//!    the state writes, jobs and blobs made up to its last step. The effects ride with
//!    [`crate::life::Event::Stepped`], which leaves the attempt running, or with
//!    [`crate::life::Event::Ended`], whatever the outcome. Both show the lease. A `Stepped` whose
//!    answer was lost may be sent again as it was: a repeat changes nothing.
//! 3. To wait, the run adds a last step with [`FlowChange::sleep`], [`FlowChange::await_signal`] or
//!    [`FlowChange::await_children`], and ends with the [`Outcome`] that this gives. If there turns
//!    out to be nothing to wait for, such as when the signal came early, the job is ready at once.
//! 4. `Store::children` reads the ends of a step's children, a page at a time.
//!
//! A commit with new steps gives the job a full set of retries, before its outcome is judged.
//! Records outlast failures and an operator's retry, are dropped by `again`, keep the blobs that they
//! name, and go with the job. Signals that nothing has taken yet outlast `again`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BadInput,
    attempt::Outcome,
    change::Once,
    id::{JobId, QueueId},
    job::{Body, Job, JobRef, JobState, NewJob, check_label},
    limits::{self, check_size, show_bytes},
    quoted,
    time::Time,
    wait::{Awaited, Wait},
};

/// What a job's own row says of its steps and signals. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    /// How many steps are on record. They are numbered from 0.
    pub steps: u32,
    /// The bytes in their values.
    pub bytes: usize,
    /// The version of its worker that it stays on: that of its first step, unless it has been moved.
    pub version: Option<u32>,
    /// How many signals it has been sent that had to be kept.
    pub early_signals: u32,
    /// How many of those it has not taken yet.
    pub kept_signals: u32,
    /// The sleep, or wait for a signal, that it was cancelled in. A retry takes that up again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halted: Option<Box<Wait>>,
}

/// The record of one step. But for its value, this is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// What the handler calls it. The attempt sees to it that no two have one name.
    pub name: Arc<str>,
    /// When its body ended, or its wait began.
    pub at: Time,
    /// What it is.
    pub kind: StepKind,
    /// A body's result, or the payload of the signal that came.
    #[serde(skip)]
    pub value: Option<Body>,
}

/// What a step is. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    /// A body that has run.
    Run,
    /// A body that failed for good, which the handler went on from. Its value is the message. A failure
    /// that ends the job must not be recorded, so that a retry runs the body again.
    Failed,
    /// A sleep until this time.
    Sleep(Time),
    /// A wait for a signal.
    Signal {
        /// The signal's name.
        name: Arc<str>,
        /// When the wait times out.
        until: Option<Time>,
    },
    /// A wait for child jobs.
    Children(Census),
}

/// How the jobs of a group have ended. This is a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Census {
    /// All of them.
    pub total: u32,
    /// Those that gave a result.
    pub done: u32,
    /// Those that failed for good.
    pub dead: u32,
    /// Those that were cancelled, abandoned or purged.
    pub cancelled: u32,
    /// Those that did not start in time.
    pub expired: u32,
    /// Those that were never added, because a twin with their `unique` stood for them.
    pub duplicate: u32,
}

impl Census {
    /// How many have not ended yet.
    pub fn unfinished(&self) -> u32 {
        self.total.saturating_sub(self.done + self.dead + self.cancelled + self.expired + self.duplicate)
    }

    /// The count of those that ended in a finished `state`.
    pub(crate) fn of(&mut self, state: JobState) -> &mut u32 {
        match state {
            JobState::Done => &mut self.done,
            JobState::Dead => &mut self.dead,
            JobState::Expired => &mut self.expired,
            _ => &mut self.cancelled,
        }
    }
}

/// Ties a job to the one that waits for its end. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaiter {
    /// Its parent, or the sequel of its batch.
    pub job: JobId,
    /// The parent's round, and the number of its step. A member of a batch has none.
    pub step: Option<(u32, u32)>,
    /// Its place among the step's children, from 0.
    pub place: u32,
    /// The keys that its waiting ancestors hold, behind which it could never start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<(QueueId, Arc<str>)>,
}

/// A parent's own record of a child, which outlasts the child itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Child {
    /// The child, or the twin that stood for it.
    pub job: JobId,
    /// One of the finished states, once it has ended. A duplicate shows as cancelled.
    pub state: Option<JobState>,
    /// Its result, if it is done.
    pub result: Option<Body>,
    /// Why it is not done.
    pub error: Option<String>,
}

/// The steps that an attempt adds to its job's record in one commit.
#[derive(Clone, Debug, PartialEq)]
pub struct FlowChange {
    /// How many steps are on record before these.
    pub first: u32,
    /// The version of the worker that runs. It counts only with a job's first step.
    pub version: u32,
    /// The steps. Only the last may be a wait.
    pub steps: Vec<Step>,
}

impl FlowChange {
    /// No steps yet, to follow the `first` that are on record.
    pub fn new(first: u32, version: u32) -> Self {
        Self { first, version, steps: Vec::new() }
    }

    /// How many steps are on record once this has committed.
    pub fn end(&self) -> u32 {
        self.first.saturating_add(self.steps.len() as u32)
    }

    /// The bytes in the steps' values.
    pub fn bytes(&self) -> usize {
        self.steps.iter().flat_map(|step| &step.value).map(|value| value.bytes.len()).sum()
    }

    /// Adds a step whose body gave `result`.
    pub fn ran(&mut self, name: &str, result: Body, now: Time) {
        self.steps.push(Step { name: name.into(), at: now, kind: StepKind::Run, value: Some(result) });
    }

    /// Adds a step whose body failed for good.
    pub fn failed(&mut self, name: &str, message: &str, now: Time) {
        let value = Some(Body::new("text/plain; charset=utf-8", crate::cut(message, limits::ERROR_BYTES)));
        self.steps.push(Step { name: name.into(), at: now, kind: StepKind::Failed, value });
    }

    /// Adds a sleep, and gives the outcome that the run must end with.
    pub fn sleep(&mut self, name: &str, until: Time, now: Time) -> Outcome {
        self.wait(name, StepKind::Sleep(until), Some(until), now)
    }

    /// Adds a wait for the oldest `signal` that no step has taken, and gives the outcome that the
    /// run must end with.
    pub fn await_signal(&mut self, name: &str, signal: &str, until: Option<Time>, now: Time) -> Outcome {
        self.wait(name, StepKind::Signal { name: signal.into(), until }, until, now)
    }

    /// Adds a wait for `children`, and gives the outcome that the run must end with. The children
    /// are tied to their `parent`, which is in `round`, and must then join the effects' jobs.
    /// Fails if one of them could never start.
    pub fn await_children(
        &mut self,
        name: &str,
        parent: &Job,
        round: u32,
        children: &mut [NewJob],
        now: Time,
    ) -> Result<Outcome, BadInput> {
        let line = |job: &Job| {
            job.keys.line(job.queue).map(|line| (line.queue, format!("{}{}", line.kind as u8, line.name).into()))
        };
        let mut held = parent.keys.awaiter.as_ref().map(|above| above.held.clone()).unwrap_or_default();
        held.extend(line(parent));
        if let Some(stuck) = children.iter().find(|child| line(&child.job).is_some_and(|line| held.contains(&line))) {
            let keys = &stuck.job.keys;
            return Err(BadInput::Invalid(format!(
                "step {} awaits a job behind key {}, which this job or one that awaits it holds until it ends; \
                 give the child another key, or enqueue it without waiting",
                quoted(name),
                quoted(keys.key.as_deref().or(keys.unique.as_deref()).unwrap_or_default())
            )));
        }
        for (place, child) in (0..).zip(&mut *children) {
            let awaiter = Awaiter { job: parent.id, step: Some((round, self.end())), place, held: held.clone() };
            Arc::make_mut(&mut child.job).keys.awaiter = Some(Arc::new(awaiter));
        }
        let census = Census { total: children.len() as u32, ..Census::default() };
        Ok(self.wait(name, StepKind::Children(census), None, now))
    }

    fn wait(&mut self, name: &str, kind: StepKind, until: Option<Time>, now: Time) -> Outcome {
        let step = Step { name: name.into(), at: now, kind, value: None };
        let on = Awaited::Step(self.end(), Box::new(step.clone()));
        self.steps.push(step);
        Outcome::Parked(Box::new(Wait { on, until, based_on: None }))
    }
}

/// Refuses a record of so many `steps`, with so many `bytes` in their values, if it is past a limit.
/// The commit checks this too; an attempt can say so sooner.
pub fn check_room(steps: usize, bytes: usize) -> Result<(), BadInput> {
    if steps > limits::FLOW_STEPS {
        return Err(BadInput::TooLarge(format!(
            "the job is past the limit of {} steps; answer `again` to start over from a checkpoint, or give \
             parts of the work to child jobs",
            limits::FLOW_STEPS
        )));
    }
    if bytes > limits::FLOW_BYTES {
        return Err(BadInput::TooLarge(format!(
            "the results of the job's steps are past the limit of {}; keep large ones in blobs, or answer `again`",
            show_bytes(limits::FLOW_BYTES)
        )));
    }
    Ok(())
}

/// A message to one job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    /// What a step waits for it by.
    pub name: Arc<str>,
    /// What the step is given.
    pub payload: Body,
}

impl Signal {
    /// Checks a signal.
    pub fn new(name: &str, payload: Body) -> Result<Self, BadInput> {
        check_label("the signal's name", name)?;
        check_size("the signal", payload.bytes.len(), limits::SIGNAL_BYTES)?;
        payload.check("the signal")?;
        Ok(Self { name: name.into(), payload })
    }
}

/// The retry of a job whose last step is a wait for children, some of which gave no result. It
/// waits for those again, and they are retried unless someone has seen to that.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejoin {
    /// The job, and its priority.
    pub parent: (JobRef, i16),
    /// Its last step, and that step's number.
    pub step: (u32, Step),
    /// The children that gave no result, and still exist.
    pub children: Vec<FailedChild>,
}

/// A child that gave its parent no result.
#[derive(Clone, Debug, PartialEq)]
pub struct FailedChild {
    /// The child.
    pub job: JobRef,
    /// Its priority.
    pub priority: i16,
    /// What its parent has it down as.
    pub counted_as: JobState,
    /// Its result, if it has since been retried and is done.
    pub result: Option<Body>,
}

/// One request's share of a batch that has a sequel: a job that waits until all members have ended.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchPart {
    /// The sequel, to which the members in the effects are tied.
    pub sequel: JobId,
    /// The sequel itself, with the first part. Its payload is a JSON object that is not empty, and
    /// gains the member `counts`.
    pub new: Option<NewJob>,
    /// Whether more parts follow.
    pub is_open: bool,
    /// What tells the request from its repeats, whose receipt lists the members and then the sequel.
    pub once: Option<Once>,
}
