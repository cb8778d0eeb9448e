//! A job's steps as an operator sees them: reading them, sending signals, moving and retrying.

use bytes::Bytes;
use foldhash::HashMap;
use wharfie_model::{
    change::{Change, Receipt, Refusal},
    flow::{Child, FailedChild, Rejoin, Signal, Step, StepKind},
    id::JobId,
    job::JobState,
    life::{Event, Fate},
    limits::KEPT_SIGNALS,
    name::Name,
    wait::Awaited,
};
use wharfie_store::JobSummary;

use super::{Idempotency, InQueue, Jobs, intervene::is_orphan, read::SEARCH_PAGE};
use crate::{Error, Result, access, catalog::Namespace};

/// A step with its number, and its children that failed, each with the state that it ended in.
type Failures = ((u32, Step), Vec<(JobSummary, JobState)>);

/// One of a job's steps.
pub struct StepStatus {
    /// Its number, from 0.
    pub number: u32,
    /// Its record. A large value is left out.
    pub step: Step,
    /// Whether it has a value, left out or not.
    pub has_value: bool,
    /// Whether its wait is not over.
    pub is_open: bool,
}

/// What became of a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signalled {
    /// The job was waiting for it.
    Delivered,
    /// It is kept until the job waits for it.
    Kept,
    /// It had been sent before, with the same idempotency key.
    Repeat,
}

impl Jobs {
    /// Up to `most` of a job's steps, from the number `from` on.
    pub async fn steps(&self, namespace: &Name, id: JobId, from: u32, most: usize) -> Result<Vec<StepStatus>> {
        let fate = self.summary(namespace, id).await?.item.fate;
        let Some(flow) = fate.flow() else { return Ok(Vec::new()) };
        // Steps that were committed after the first query would not fit with its answer.
        let most = most.min(flow.steps.saturating_sub(from) as usize);
        let wait = fate.standing().and_then(|job| job.wait.as_ref()).or(flow.halted.as_ref());
        let steps = (from..).zip(self.store.step_summaries(id, from, most).await?);
        let steps = steps.map(|(number, (step, size))| match wait.map(|wait| &wait.on) {
            Some(Awaited::Step(open, step)) if *open == number => {
                StepStatus { number, step: Step::clone(step), has_value: false, is_open: true }
            }
            _ => StepStatus { number, step, has_value: size.is_some(), is_open: false },
        });
        Ok(steps.collect())
    }

    /// A page of the children of a job's `step`, from the place `from` on, and how many there are.
    pub async fn children(
        &self,
        namespace: &Name,
        id: JobId,
        step: u32,
        from: u32,
        most: usize,
    ) -> Result<(Vec<Child>, u32)> {
        let Some(StepKind::Children(census)) = self.steps(namespace, id, step, 1).await?.pop().map(|it| it.step.kind)
        else {
            return Err(Error::NotFound(format!(
                "job {id} has no step {step} that awaits children; `wharfie jobs show {id}` lists its steps"
            )));
        };
        Ok((self.store.children(id, step, from, most).await?, census.total))
    }

    /// Gives an unfinished job a signal.
    pub async fn signal(
        &self,
        namespace: &Name,
        id: JobId,
        signal: Signal,
        idempotency: Option<Idempotency>,
    ) -> Result<Signalled> {
        let job = self.summary(namespace, id).await?.item.job.reference();
        // No caller's key holds a control character.
        let once = idempotency.map(|it| Box::new(it.once(job.queue, |key| format!("{id}\t{key}").into())));
        match self.store.commit(Change::Signal(job, Box::new(signal), once)).await? {
            Ok(Receipt::Repeat(_)) => Ok(Signalled::Repeat),
            Ok(Receipt::Count(0)) => Ok(Signalled::Kept),
            Ok(_) => Ok(Signalled::Delivered),
            Err(Refusal::JobMoved) => {
                let state = self.summary(namespace, id).await?.item.fate.state();
                let remedy = if state == JobState::Done { "enqueue a new job" } else { "retry it first" };
                Err(Error::Conflict(format!("job {id} has finished as {state}, so it takes no signal; {remedy}")))
            }
            Err(Refusal::TooManySignals) => Err(Error::Conflict(format!(
                "job {id} has not taken {KEPT_SIGNALS} earlier signals, which is the limit; check the signals' names, \
                 or let it catch up"
            ))),
            Err(other) => Err(other.into()),
        }
    }

    /// Has a job in mid-flow go on with another version of its worker, or else with the active one.
    pub async fn move_to(&self, namespace: &Name, id: JobId, version: Option<u32>) -> Result<()> {
        let InQueue { queue, item } = self.summary(namespace, id).await?;
        let not_in_mid_flow = || {
            Error::Conflict(format!(
                "job {id} is not in mid-flow, so it cannot be moved; a job with no step yet runs on the active version, \
                 and one that is done runs no more"
            ))
        };
        let known = self.definitions.current(namespace).await?;
        let worker = known.queues_by_id.get(&queue.id()).and_then(|queue| queue.guest()).ok_or_else(not_in_mid_flow)?;
        let version = version.unwrap_or(worker.version.number);
        worker.check_has_version(version)?;
        // That version may have been given more than the active one.
        let mut definition = worker.definition.clone();
        definition.activate(version);
        let target = self.definitions.read_worker(namespace.clone(), &worker.manifest.name, definition).await?;
        access::check_reaches_worker(worker).and_then(|()| access::check_holds(&known, &target))?;
        let change = match item.fate {
            Fate::Unfinished(_) => Change::event(item.job.reference(), Event::Moved(version)),
            Fate::Finished(_) => Change::MoveFinished(item.job.reference(), version),
        };
        self.store.commit(change).await?.map(drop).map_err(|_| not_in_mid_flow())
    }

    /// Whether the actor's token reaches all the descendants that cancelling or retrying `job` would take along.
    pub(super) async fn reaches_descendants(&self, known: &Namespace, job: &JobSummary) -> Result<bool> {
        let last_step = |it: &JobSummary| Some((it.job.id, it.fate.flow()?.steps.checked_sub(1)?));
        let mut parents = Vec::from_iter(last_step(job).filter(|_| access::is_limited()));
        while let Some((parent, step)) = parents.pop() {
            for page in self.store.children_without_result(parent, step).await?.chunks(SEARCH_PAGE) {
                let children = self.store.summaries(&Vec::from_iter(page.iter().map(|child| child.job))).await?;
                if children.iter().any(|child| known.reached_queue(child.job.queue).is_none()) {
                    return Ok(false);
                }
                parents.extend(children.iter().filter_map(last_step));
            }
        }
        Ok(true)
    }

    /// Retries those of `jobs` whose last step awaits children that failed, with those children.
    /// Takes them out of `jobs`, and adds them to `count`.
    pub(super) async fn retry_with_children(&self, jobs: &mut Vec<JobSummary>, count: &mut u64) -> Result<()> {
        let mut others = Vec::with_capacity(jobs.len());
        for summary in jobs.drain(..) {
            let Some((_, mut descendants)) = self.failed_children(&summary).await? else {
                others.push(summary);
                continue;
            };
            // A child would only fail again on the children that failed it, so the youngest go first.
            let mut next = 0;
            while let Some((child, _)) = descendants.get(next) {
                let failed = self.failed_children(child).await?;
                descendants.extend(failed.into_iter().flat_map(|(_, children)| children));
                next += 1;
            }
            for (descendant, _) in descendants.iter().rev() {
                self.rejoin(descendant).await?;
            }
            *count += u64::from(self.rejoin(&summary).await?);
        }
        *jobs = others;
        Ok(())
    }

    /// Retries one such job, and says whether it did.
    async fn rejoin(&self, parent: &JobSummary) -> Result<bool> {
        while let Some((step, failed)) = self.failed_children(parent).await? {
            let mut children = Vec::with_capacity(failed.len());
            for (JobSummary { job, fate, .. }, counted_as) in failed {
                // A summary leaves a large result out.
                let whole = if fate.state() == JobState::Done { self.store.job(job.id).await? } else { None };
                let result = whole.and_then(|it| if let Fate::Finished(end) = it.fate { end.result } else { None });
                children.push(FailedChild { job: job.reference(), priority: job.priority, counted_as, result });
            }
            let rejoin = Rejoin { parent: (parent.job.reference(), parent.job.priority), step, children };
            if self.store.commit(Change::Rejoin(Box::new(rejoin))).await?.is_ok() {
                return Ok(true);
            }
            // Unless the parent has changed, a child got done after it was read.
            if self.store.summary(parent.job.id).await?.is_none_or(|now| now.fate != parent.fate) {
                break;
            }
        }
        Ok(false)
    }

    /// If a job can be retried and its last step awaits children that failed: that step, and those
    /// of them that may yet give a result, each with what the job has it down as.
    async fn failed_children(&self, JobSummary { job, fate, .. }: &JobSummary) -> Result<Option<Failures>> {
        // Whether a version of an item may be retried at all is for the plain retry to say.
        let can_retry = fate.state() > JobState::Done && job.keys.part.is_none();
        let last = fate.flow().filter(|_| can_retry).and_then(|flow| flow.steps.checked_sub(1));
        let Some(number) = last else { return Ok(None) };
        let step = self.store.step_summaries(job.id, number, 1).await?.pop().map(|(step, _)| step);
        let has_failed = |step: &Step| matches!(step.kind, StepKind::Children(census) if census.done < census.total);
        let Some(step) = step.filter(has_failed) else { return Ok(None) };

        let mut failed = self.store.children_without_result(job.id, number).await?;
        failed.retain(|child| child.state.is_some());
        let counted: HashMap<JobId, JobState> = failed.iter().filter_map(|it| Some((it.job, it.state?))).collect();
        let (catalog, mut children) = (self.definitions.refresh().await?, Vec::new());
        let is_own = |child: &JobSummary| child.job.keys.awaiter.as_ref().is_some_and(|awaiter| awaiter.job == job.id);
        let can_run = |child: &JobSummary| {
            catalog.namespaces.values().any(|known| {
                known.queues_by_id.get(&child.job.queue).is_some_and(|queue| queue.is_declared())
                    && !is_orphan(known, child)
            })
        };
        for page in failed.chunks(SEARCH_PAGE) {
            for mut child in self.store.summaries(&Vec::from_iter(page.iter().map(|child| child.job))).await? {
                if is_own(&child) && (child.fate.state() <= JobState::Done || can_run(&child)) {
                    // There may be very many, and no payload is needed.
                    child.job.payload.bytes = Bytes::new();
                    let counted_as = counted[&child.job.id];
                    children.push((child, counted_as));
                }
            }
        }
        Ok(Some(((number, step), children)))
    }
}
