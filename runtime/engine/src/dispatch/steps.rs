//! What one run's guest can ask of its job's steps. Its journal commits the new ones.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use foldhash::HashMap;
use tokio::sync::OnceCell;
use wharfie_model::{
    attempt::Outcome,
    blob::Blob,
    flow::{Child, FlowChange, Step, StepKind},
    job::Body,
    limits::PAGE_ENTRIES,
    manifest::Access,
    state::Draft,
};
use wharfie_sandbox::{BodyEnd, Host, Leg, Outside, Pause, Steps, TaskRun, Unavailable};

use super::{
    host::AttemptHost,
    journal::{Destination, FailedStep, Halt, Journal},
};

/// A single child's result up to this size is read with the steps.
const SMALL_RESULT_BYTES: usize = 1 << 10;

/// A run's steps, from when it comes to its first.
pub(super) struct RunSteps {
    journal: Journal,
    /// How many were on record when the run began.
    earlier: u32,
    recalled: OnceCell<Recalled>,
    /// How many of the run's reads came before its latest step.
    reads_before: AtomicUsize,
    /// The host does not see a guest write to a folder, so any step may have.
    writes_to_folders: bool,
}

#[derive(Default)]
struct Recalled {
    by_name: HashMap<Arc<str>, (u32, Step)>,
    /// By the number of its step. A read for each would have every run of a loop of calls make one more.
    only_children: HashMap<u32, Child>,
    weight: usize,
}

impl AttemptHost {
    fn run_steps(&self) -> Result<&RunSteps, Unavailable> {
        let (hold, earlier) = self.hold.as_ref().and_then(|hold| Some((hold, hold.steps?))).ok_or(Unavailable)?;
        Ok(self.steps.get_or_init(|| {
            let (store, job, scope) = (self.dispatch.store.clone(), self.job.reference(), self.scope.clone());
            let flow = FlowChange::new(earlier, self.resident.worker.version.number);
            Box::new(RunSteps {
                journal: Journal::new(Destination { store, job, lease: hold.lease, scope }, flow),
                earlier,
                recalled: OnceCell::new(),
                reads_before: 0.into(),
                writes_to_folders: self.folders().iter().any(|folder| folder.access == Access::Write),
            })
        }))
    }

    async fn read_steps(&self, count: u32) -> Result<Recalled, Unavailable> {
        if count == 0 {
            return Ok(Recalled::default());
        }
        let job = self.job.id;
        let steps = self.read(|store| async move { store.steps(job).await }).await?;
        let size =
            |step: &Step| size_of::<Step>() + step.name.len() + step.value.as_ref().map_or(0, |it| it.bytes.len());
        let has_one_child = |step: &Step| matches!(step.kind, StepKind::Children(census) if census.total == 1);
        let mut only_children = HashMap::default();
        if steps.iter().any(has_one_child) {
            only_children =
                self.read(|store| async move { store.first_children(job, SMALL_RESULT_BYTES).await }).await?;
            only_children.retain(|number, _| steps.get(*number as usize).is_some_and(has_one_child));
        }
        let weight = steps.iter().map(size).sum::<usize>() + only_children.len() * SMALL_RESULT_BYTES;
        Ok(Recalled {
            only_children,
            by_name: (0..).zip(steps).map(|(number, step)| (step.name.clone(), (number, step))).collect(),
            weight,
        })
    }

    /// Commits the finished steps, which an effect on the outside must not overtake.
    pub async fn before_reaching_out(&self) -> Result<(), Unavailable> {
        let Some(steps) = self.steps.get() else { return Ok(()) };
        Box::pin(async { steps.journal.open().await?.reach_out().await }).await
    }

    /// Commits the finished steps, if a read is about to look at their writes or blobs.
    pub async fn before_reading(&self, is_read: impl Fn(&Draft, &[Blob]) -> bool) -> Result<(), Unavailable> {
        let Some(steps) = self.steps.get() else { return Ok(()) };
        Box::pin(async { steps.journal.open().await?.commit_if(is_read).await }).await
    }

    /// Puts the effects of the steps that have yet to commit into `run`, and gives their records.
    /// Brings `recorded`, the number of steps on record, up to date.
    pub async fn close_steps(&self, run: &mut TaskRun, recorded: &mut u32) -> Option<Box<FlowChange>> {
        let (on_record, held) = Box::pin(self.steps.get()?.journal.close(run.outcome.as_ref())).await;
        *recorded = on_record;
        let (state, jobs, blobs) = (mem::take(&mut run.state), mem::take(&mut run.jobs), mem::take(&mut run.blobs));
        let joined = held.and_then(|mut held| match held.add_effects(state, jobs, blobs) {
            Ok(()) => Ok(held),
            Err(fault) => Err(Halt::Failed(Outcome::Fatal(fault.to_string()))),
        });
        match joined {
            Ok(held) => {
                (run.state, run.jobs, run.blobs) = (held.state, held.jobs, held.blobs);
                return (!held.flow.steps.is_empty()).then(|| held.flow.into());
            }
            Err(Halt::Stale(keys)) => (run.outcome, self.notes.lock().stale) = (None, keys),
            Err(Halt::Failed(outcome)) => run.outcome = Some(outcome),
            Err(Halt::Lost) => run.outcome = None,
        }
        run.instance = None;
        None
    }
}

#[async_trait]
impl Steps for AttemptHost {
    async fn recall(&self, name: &str) -> Result<Option<(u32, Step)>, Unavailable> {
        let steps = self.run_steps()?;
        steps.journal.open().await?.go_on().await?;
        steps.reads_before.store(self.notes.lock().reads.len(), Relaxed);
        Ok(steps.recalled.get_or_try_init(|| self.read_steps(steps.earlier)).await?.by_name.get(name).cloned())
    }

    async fn record(&self, leg: Leg, end: BodyEnd) -> Result<(), Unavailable> {
        let steps = self.run_steps()?;
        {
            // The checks before a call are to match those that the run's next commit will have.
            let reads = &mut self.notes.lock().reads;
            reads.truncate(steps.reads_before.load(Relaxed));
            reads.retain(|(key, _)| !leg.state.writes_to(key));
        }
        let mut journal = steps.journal.open().await?;
        if steps.writes_to_folders {
            journal.note_outside_effect();
        }
        match end {
            BodyEnd::Finished(value) => journal.add(leg, Body::json(value), self.now()).await,
            BodyEnd::Failed { mut message, is_last_try } => {
                self.mask(&mut message);
                journal.add_failure(FailedStep { leg, message, at: self.now(), is_last_try });
                Ok(())
            }
        }
    }

    async fn wait(&self, leg: Leg, pause: Pause) -> Result<Outcome, Unavailable> {
        let (name, now) = (leg.name.clone(), self.now());
        let round = self.hold.as_ref().map_or(0, |hold| hold.round);
        self.run_steps()?.journal.open().await?.add_wait(leg, |flow| match pause {
            Pause::Sleep(duration) => Ok((flow.sleep(&name, now + duration, now), Vec::new())),
            Pause::Signal(signal, timeout) => {
                Ok((flow.await_signal(&name, &signal, Some(now + timeout), now), Vec::new()))
            }
            Pause::Children(mut jobs) => Ok((flow.await_children(&name, &self.job, round, &mut jobs, now)?, jobs)),
        })
    }

    async fn children(&self, number: u32, from: u32) -> Result<Vec<Child>, Unavailable> {
        if let Some(only) = self.run_steps()?.recalled.get().and_then(|recalled| recalled.only_children.get(&number)) {
            return Ok(Vec::from_iter((from == 0).then(|| only.clone())));
        }
        let job = self.job.id;
        self.read(|store| async move { store.children(job, number, from, PAGE_ENTRIES).await }).await
    }

    fn is_throttled(&self) -> bool {
        self.notes.lock().pause.is_some()
    }

    fn weight(&self) -> usize {
        self.steps.get().and_then(|steps| steps.recalled.get()).map_or(0, |recalled| recalled.weight)
    }
}
