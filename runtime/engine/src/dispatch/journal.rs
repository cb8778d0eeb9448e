//! One run's new steps, on their way to the store.
//!
//! A step that did nothing outside is held back, to commit with those after it or with the outcome.
//! Only a crash can tell, since it commits before anything could show that it has not: a call to
//! the outside, a read of what it wrote, or the passing of [`HELD_AT_MOST`].

use std::{mem, sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::sleep,
};
use wharfie_model::{
    BadInput,
    attempt::Outcome,
    blob::Blob,
    change::{Change, Effects, Refusal},
    flow::{FlowChange, Step, StepKind},
    id::Lease,
    job::{Body, JobRef, NewJob},
    life::Event,
    name::Scope,
    quota::Stall,
    state::Draft,
    time::Time,
};
use wharfie_sandbox::{Leg, Unavailable};
use wharfie_store::Store;

use crate::outcome::{commit_until_answered, failure_for};

const HELD_AT_MOST: Duration = Duration::from_millis(50);
/// What is held counts against no guest's memory, so it stays small.
const HELD_BYTES: usize = 256 << 10;

/// Shared with the tasks that commit for it.
pub(super) struct Journal(Arc<Mutex<Pages>>);

/// A journal that nothing else is writing to or committing.
pub(super) struct OpenJournal(OwnedMutexGuard<Pages>);

/// Where steps commit.
pub(super) struct Destination {
    pub store: Store,
    pub job: JobRef,
    pub lease: Lease,
    pub scope: Scope,
}

struct Pages {
    destination: Destination,
    held: Held,
    failed: Option<FailedStep>,
    has_timer: bool,
    /// Whether the run has reached outside since the last step. Nothing may then make it repeat that step.
    has_reached_out: bool,
    halt: Option<Halt>,
}

/// Steps and their effects, as one commit.
pub(super) struct Held {
    pub flow: FlowChange,
    pub state: Draft,
    pub jobs: Vec<NewJob>,
    pub blobs: Vec<Blob>,
    weight: usize,
}

/// A failure goes on record only once the run goes on from it. If it kills the job instead, a retry
/// runs the step again.
pub(super) struct FailedStep {
    pub leg: Leg,
    pub message: String,
    pub at: Time,
    pub is_last_try: bool,
}

/// Why steps could not commit, which ends their run.
pub(super) enum Halt {
    /// These keys changed after they were read.
    Stale(Vec<String>),
    Failed(Outcome),
    /// The job is no longer this node's, or must wait for room in storage.
    Lost,
}

impl Held {
    fn new(flow: FlowChange) -> Self {
        Self { flow, state: Draft::default(), jobs: Vec::new(), blobs: Vec::new(), weight: 0 }
    }

    pub fn add_effects(&mut self, state: Draft, jobs: Vec<NewJob>, blobs: Vec<Blob>) -> Result<(), BadInput> {
        self.weight += size_of::<Step>() + state.weight() + jobs.iter().map(NewJob::weight).sum::<usize>();
        self.jobs.extend(jobs);
        self.blobs.extend(blobs);
        self.state.absorb(state)
    }
}

impl Journal {
    /// A journal whose steps continue `flow`, which has none.
    pub fn new(destination: Destination, flow: FlowChange) -> Self {
        let held = Held::new(flow);
        let pages = Pages { destination, held, failed: None, has_timer: false, has_reached_out: false, halt: None };
        Self(Arc::new(Mutex::new(pages)))
    }

    /// Waits for any commit that is under way. Fails once one has failed.
    pub async fn open(&self) -> Result<OpenJournal, Unavailable> {
        let pages = self.0.clone().lock_owned().await;
        if pages.halt.is_some() { Err(Unavailable) } else { Ok(OpenJournal(pages)) }
    }

    /// Takes what is to commit with the run's `outcome`, and says how many steps are on record without it.
    pub async fn close(&self, outcome: Option<&Outcome>) -> (u32, Result<Held, Halt>) {
        let mut journal = OpenJournal(self.0.clone().lock_owned().await);
        journal.0.failed.take_if(|failed| match outcome {
            Some(Outcome::Retry(_)) => failed.is_last_try,
            other => matches!(other, Some(Outcome::Fatal(_))),
        });
        _ = journal.accept_failure();
        let held = journal.take_held();
        (held.flow.first, journal.0.halt.replace(Halt::Lost).map_or(Ok(held), Err))
    }
}

impl OpenJournal {
    /// Adds a step whose body has finished.
    pub async fn add(mut self, leg: Leg, value: Body, at: Time) -> Result<(), Unavailable> {
        self.0.held.weight += value.bytes.len();
        self.0.held.flow.ran(&leg.name, value, at);
        self.hold_effects(leg)?;
        self.commit_when_due().await
    }

    pub fn add_failure(mut self, failed: FailedStep) {
        self.0.failed = Some(failed);
    }

    /// Adds the effects before a wait, and has `wait` add its step. All of it commits with the outcome.
    pub fn add_wait(
        mut self,
        leg: Leg,
        wait: impl FnOnce(&mut FlowChange) -> Result<(Outcome, Vec<NewJob>), BadInput>,
    ) -> Result<Outcome, Unavailable> {
        match wait(&mut self.0.held.flow) {
            Ok((outcome, children)) => {
                self.hold_effects(leg)?;
                self.0.held.jobs.extend(children);
                Ok(outcome)
            }
            Err(fault) => Ok(Outcome::Fatal(fault.to_string())),
        }
    }

    /// Comes before a step.
    pub async fn go_on(mut self) -> Result<(), Unavailable> {
        let has_failure = self.accept_failure()?;
        let Destination { store, job, .. } = &self.0.destination;
        if matches!(store.stall(job.queue).await, Ok(Some((Stall::Storage { .. }, _)))) {
            return self.stop().await;
        }
        if has_failure { self.commit_when_due().await } else { Ok(()) }
    }

    /// Commits the steps so far and ends the run, which the job takes up again from there.
    async fn stop(self) -> Result<(), Unavailable> {
        let journal = Journal(OwnedMutexGuard::mutex(&self.0).clone());
        self.commit().await?;
        journal.open().await?.0.halt = Some(Halt::Lost);
        Err(Unavailable)
    }

    /// Has the next step commit as soon as it ends.
    pub fn note_outside_effect(&mut self) {
        self.0.has_reached_out = true;
    }

    /// Comes before an effect on the outside.
    pub async fn reach_out(mut self) -> Result<(), Unavailable> {
        self.note_outside_effect();
        self.accept_failure()?;
        self.commit().await
    }

    /// Comes before a read, which sees only what has committed.
    pub async fn commit_if(mut self, is_read: impl Fn(&Draft, &[Blob]) -> bool) -> Result<(), Unavailable> {
        if self.0.failed.as_ref().is_some_and(|failed| is_read(&failed.leg.state, &failed.leg.blobs)) {
            self.accept_failure()?;
        }
        if is_read(&self.0.held.state, &self.0.held.blobs) { self.commit().await } else { Ok(()) }
    }

    fn accept_failure(&mut self) -> Result<bool, Unavailable> {
        let Some(FailedStep { leg, message, at, .. }) = self.0.failed.take() else { return Ok(false) };
        self.0.held.weight += message.len();
        self.0.held.flow.failed(&leg.name, &message, at);
        self.hold_effects(leg).map(|()| true)
    }

    fn hold_effects(&mut self, Leg { state, jobs, blobs, .. }: Leg) -> Result<(), Unavailable> {
        self.0.held.add_effects(state, jobs, blobs).map_err(|fault| {
            self.0.halt = Some(Halt::Failed(Outcome::Fatal(fault.to_string())));
            Unavailable
        })
    }

    fn take_held(&mut self) -> Held {
        let flow = &self.0.held.flow;
        let next = Held::new(FlowChange::new(flow.end(), flow.version));
        mem::replace(&mut self.0.held, next)
    }

    async fn commit_when_due(mut self) -> Result<(), Unavailable> {
        if mem::take(&mut self.0.has_reached_out) || self.0.held.weight > HELD_BYTES {
            return self.commit().await;
        }
        if !mem::replace(&mut self.0.has_timer, true) {
            let pages = Arc::downgrade(OwnedMutexGuard::mutex(&self.0));
            tokio::spawn(async move {
                sleep(HELD_AT_MOST).await;
                let mut journal = Journal(pages.upgrade()?).open().await.ok()?;
                journal.0.has_timer = false;
                journal.commit().await.ok()
            });
        }
        Ok(())
    }

    /// Commits in a task of its own, so that the journal learns the answer even if the run is stopped.
    async fn commit(mut self) -> Result<(), Unavailable> {
        // A wait commits only with the outcome that parks the job.
        if self.0.held.flow.steps.last().is_none_or(|step| !matches!(step.kind, StepKind::Run | StepKind::Failed)) {
            return Ok(());
        }
        let commit = async move {
            let Held { flow, state, jobs, blobs, .. } = self.take_held();
            let (first, Destination { store, job, lease, scope }) = (flow.first, &self.0.destination);
            let effects =
                Effects { jobs, state: state.into_change(scope).map(Box::new), blobs, flow: Some(flow.into()) };
            let change = Change::Job(job.clone(), Event::Stepped(*lease), effects);
            let halt = match commit_until_answered(store, change).await.0 {
                Ok(Ok(_)) => return Ok(()),
                Ok(Err(Refusal::Conflict(keys))) => Halt::Stale(keys),
                refused => failure_for(refused).map_or(Halt::Lost, Halt::Failed),
            };
            (self.0.halt, self.0.held.flow.first) = (Some(halt), first);
            Err(Unavailable)
        };
        tokio::spawn(commit).await.unwrap_or(Err(Unavailable))
    }
}
