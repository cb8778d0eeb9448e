//! Steps and signals. A job's own row guards them, so a signal, a time-out and the start of a wait
//! are judged one after the other.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Ledger;
use crate::{
    BadInput,
    change::{Effects, Once, Receipt, Refusal, Verdict},
    flow::{Child, Flow, FlowChange, Signal, Step, StepKind, check_room},
    id::JobId,
    job::{Body, JobState},
    life::{Event, Finished, Standing, Tally},
    limits::KEPT_SIGNALS,
    wait::{Awaited, Wait},
};

/// The rows of flows that a batch comes to, in the order in which they are written.
#[derive(Debug, Default)]
pub struct FlowWrites {
    /// Jobs whose earlier steps and children are dropped.
    pub started_over: Vec<JobId>,
    /// Steps that are new or have ended, by job and number.
    pub steps: BTreeMap<(JobId, u32), Step>,
    /// Children that are new or have changed, by parent, step and place.
    pub children: BTreeMap<(JobId, u32, u32), Child>,
    /// Signals that are kept, or have been taken, by job and number.
    pub signals: BTreeMap<(JobId, u32), Option<Signal>>,
    /// The payloads of sequels, now with their counts.
    pub sequels: Vec<(JobId, Bytes)>,
    /// Finished jobs that have been moved to another version.
    pub moved: BTreeMap<JobId, Finished>,
    /// Jobs that no longer have to be cancelled.
    pub former_strays: Vec<JobId>,
    /// Jobs whose unfinished children go down as cancelled, and become strays until they are.
    pub deserting: Vec<JobId>,
    /// Jobs whose steps, children and signals go with them.
    pub removed: Vec<JobId>,
}

impl FlowWrites {
    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        let lists = [&self.started_over, &self.former_strays, &self.deserting, &self.removed];
        lists.iter().all(|jobs| jobs.is_empty())
            && self.steps.is_empty()
            && self.children.is_empty()
            && self.signals.is_empty()
            && self.sequels.is_empty()
            && self.moved.is_empty()
    }
}

/// Counts `steps` into `job`. Says no if the event is a repeat, and they are on record already.
pub(super) fn with_steps(job: &mut Standing, event: &Event, steps: &FlowChange) -> Result<bool, Refusal> {
    if job.claim.map(|claim| claim.lease) != event.lease() {
        return Err(Refusal::JobMoved);
    }
    if steps.steps.is_empty() {
        return Ok(true);
    }
    let flow = job.flow.get_or_insert_default();
    if flow.steps == steps.end() && matches!(event, Event::Stepped(_)) {
        return Ok(false);
    }
    if flow.steps != steps.first {
        let cause =
            format!("the attempt counted {} steps where {} are on record; retry the job", steps.first, flow.steps);
        return Err(BadInput::Invalid(cause).into());
    }
    (flow.steps, flow.bytes) = (steps.end(), flow.bytes + steps.bytes());
    check_room(flow.steps as usize, flow.bytes)?;
    flow.version.get_or_insert(steps.version);
    // Each step has a full set of retries.
    job.tally = Tally { failures: 0, interruptions: 0, conflicts: 0, ..job.tally };
    Ok(true)
}

/// The name of the signal that `wait` is for.
pub(super) fn awaited_signal(wait: &Wait) -> Option<&str> {
    let Awaited::Step(_, step) = &wait.on else { return None };
    if let StepKind::Signal { name, .. } = &step.kind { Some(name) } else { None }
}

impl Ledger<'_, '_> {
    /// Drops the steps of a job that has answered `again`.
    pub(super) fn start_over(&mut self, job: &mut Standing) {
        let Some(flow) = job.flow.take() else { return };
        let writes = &mut self.writes.flows;
        writes.steps.extract_if((job.id, 0)..=(job.id, u32::MAX), |_, _| true).for_each(drop);
        writes.started_over.push(job.id);
        let Flow { early_signals, kept_signals, .. } = *flow;
        job.flow = (kept_signals > 0).then(|| Box::new(Flow { early_signals, kept_signals, ..Flow::default() }));
    }

    /// Sees to a job that has just recorded steps, if the last one is a wait.
    pub(super) fn begin_wait(&mut self, id: JobId, effects: &Effects, receipt: &Receipt) {
        let Some(wait) = self.stored.jobs.get(&id).and_then(|job| job.wait.as_deref()) else { return };
        let Some(name) = awaited_signal(wait) else { return self.enrol(id, effects, receipt) };
        let mut newer = self.writes.flows.signals.range((id, 0)..=(id, u32::MAX));
        let oldest = self.stored.signals.remove(&id).or_else(|| {
            newer.find_map(|((_, number), signal)| {
                signal.as_ref().filter(|signal| *signal.name == *name).map(|signal| (*number, signal.payload.clone()))
            })
        });
        let Some((number, payload)) = oldest else { return };
        self.writes.flows.signals.insert((id, number), None);
        let mut job = self.stored.jobs[&id].clone();
        job.flow.get_or_insert_default().kept_signals -= 1;
        self.end_wait(job, Some(payload));
    }

    /// Whether a job waits for the signal `name`.
    pub(super) fn is_listening(&self, id: JobId, name: &str) -> bool {
        let wait = self.stored.jobs.get(&id).and_then(|job| job.wait.as_deref());
        // A wait whose time is up has timed out, whether or not its timer has been seen to.
        wait.filter(|wait| wait.until.is_none_or(|until| until > self.now)).and_then(awaited_signal) == Some(name)
    }

    pub(super) fn signal(&mut self, id: JobId, signal: &Signal, once: Option<&Once>) -> Verdict {
        if let Some(verdict) = once.and_then(|once| self.repeat(once)) {
            return verdict;
        }
        let mut job = self.stored.jobs.get(&id).ok_or(Refusal::JobMoved)?.clone();
        let is_awaited = self.is_listening(id, &signal.name);
        if is_awaited {
            self.end_wait(job, Some(signal.payload.clone()));
        } else {
            let flow = job.flow.get_or_insert_default();
            if flow.kept_signals >= KEPT_SIGNALS {
                return Err(Refusal::TooManySignals);
            }
            self.writes.flows.signals.insert((id, flow.early_signals), Some(signal.clone()));
            (flow.early_signals, flow.kept_signals) = (flow.early_signals.wrapping_add(1), flow.kept_signals + 1);
            self.write(job);
        }
        if let Some(once) = once {
            self.remember(once, vec![id]);
        }
        Ok(Receipt::Count(is_awaited.into()))
    }

    pub(super) fn move_finished(&mut self, id: JobId, version: u32) -> Verdict {
        let job =
            self.stored.finished.get_mut(&id).filter(|job| job.state != JobState::Done).ok_or(Refusal::JobMoved)?;
        *job.flow.as_mut().and_then(|flow| flow.version.as_mut()).ok_or(Refusal::JobMoved)? = version;
        self.writes.flows.moved.insert(id, job.clone());
        Ok(Receipt::Plain)
    }

    /// Has a waiting job go on, and completes the record of the step that it waited in. Its key is
    /// not locked, so if it has yet to join that, its timer does so.
    pub(super) fn end_wait(&mut self, mut job: Standing, value: Option<Body>) {
        if let Some(Awaited::Step(number, step)) = job.wait.take().map(|wait| wait.on) {
            job.flow.get_or_insert_default().bytes += value.as_ref().map_or(0, |value| value.bytes.len());
            self.writes.flows.steps.insert((job.id, number), Step { value, ..*step });
        }
        let state = if job.keys.is_empty() || job.turn.is_some() { JobState::Ready } else { JobState::Scheduled };
        self.count(job.queue, JobState::Waiting, -1);
        self.count(job.queue, state, 1);
        self.write(Standing { state, due_at: self.now, ..job });
    }

    /// Sees to the step that a cancelled or purged job waited in. Gives the wait if a retry should
    /// take it up again as it is.
    pub(super) fn break_off_wait(&mut self, job: &Standing) -> Option<Box<Wait>> {
        let Awaited::Step(number, step) = &job.wait.as_ref()?.on else { return None };
        let StepKind::Children(mut census) = step.kind else { return job.wait.clone() };
        census.cancelled += census.unfinished();
        self.writes.flows.steps.insert((job.id, *number), Step { kind: StepKind::Children(census), ..*step.clone() });
        self.writes.flows.deserting.push(job.id);
        None
    }
}
