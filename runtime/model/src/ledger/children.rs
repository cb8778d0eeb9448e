//! Jobs that are awaited: a step's children, and the members of a batch that has a sequel.
//!
//! The waiting job's row counts them, in the commit that ends each. For as long as it waits, each one
//! that exists is counted as what it is: unfinished, or ended in its state. Once it has gone on, they
//! are ordinary jobs.

use std::sync::Arc;

use bytes::Bytes;

use super::Ledger;
use crate::{
    change::{Effects, Placement, Receipt, Refusal, Verdict},
    flow::{Awaiter, BatchPart, Census, Child, Rejoin, StepKind},
    id::JobId,
    job::{Body, JobRef, JobState, Keys},
    life::Standing,
    wait::{Awaited, Wait},
};

/// The counts of the jobs that `job` waits for.
fn census_of(job: &mut Standing) -> Option<&mut Census> {
    match &mut job.wait.as_mut()?.on {
        Awaited::Step(_, step) => {
            if let StepKind::Children(census) = &mut step.kind {
                Some(census)
            } else {
                None
            }
        }
        Awaited::Batch { census, .. } => Some(census),
        Awaited::Connection(..) | Awaited::Storage(_) => None,
    }
}

fn unfinished(job: JobId) -> Child {
    Child { job, state: None, result: None, error: None }
}

impl<'a> Ledger<'a, '_> {
    /// Counts a job's end, if it is awaited.
    pub(super) fn tell_awaiter(&mut self, keys: &Keys, end: impl FnOnce() -> Child) {
        let Some(awaiter) = keys.awaiter.as_deref().filter(|awaiter| self.is_waiting(awaiter)) else { return };
        let child = end();
        self.recount(awaiter.job, |census| child.state.into_iter().for_each(|state| *census.of(state) += 1));
        self.note_child(awaiter, child);
    }

    /// A job that a bridge takes away has arrived where it was bound, and has no result.
    pub(super) fn tell_of_handover(&mut self, job: &JobRef) {
        let Some(awaiter) = self.stored.jobs.get_mut(&job.id).and_then(|job| job.keys.awaiter.take()) else { return };
        let end = || Child { state: Some(JobState::Done), result: Some(Body::json("null")), ..unfinished(job.id) };
        self.tell_awaiter(&Keys { awaiter: Some(awaiter), ..Keys::default() }, end);
    }

    /// Has whoever still waits wait for a job that had ended in `state`, and is being retried.
    pub(super) fn await_again(&mut self, job: &JobRef, state: JobState) {
        let Some(awaiter) = job.keys.awaiter.as_deref().filter(|awaiter| self.is_waiting(awaiter)) else { return };
        self.recount(awaiter.job, |census| *census.of(state) = census.of(state).saturating_sub(1));
        self.note_child(awaiter, unfinished(job.id));
    }

    /// Notes those of the new jobs in `effects` that the job `id` has begun to wait for.
    pub(super) fn enrol(&mut self, id: JobId, effects: &Effects, receipt: &Receipt) {
        let placements = if let Receipt::Placed(placements) = receipt { &placements[..] } else { &[] };
        let mut duplicates = 0;
        for (index, new) in effects.jobs.iter().enumerate() {
            let Some(awaiter) = new.job.keys.awaiter.as_deref().filter(|awaiter| awaiter.job == id) else { continue };
            let child = match placements.binary_search_by_key(&index, |(index, _)| *index).map(|at| placements[at].1) {
                Ok(Placement::Kept(twin) | Placement::Replaced(twin)) => {
                    duplicates += 1;
                    let error = format!("the job was not added, because {twin} has its `unique` and is unfinished");
                    Child { state: Some(JobState::Cancelled), error: Some(error), ..unfinished(twin) }
                }
                _ => unfinished(new.job.id),
            };
            self.note_child(awaiter, child);
        }
        self.recount(id, |census| census.duplicate += duplicates);
    }

    pub(super) fn rejoin(&mut self, Rejoin { parent: (parent, priority), step, children }: &Rejoin) -> Verdict {
        let (number, mut step) = step.clone();
        let is_last = |steps: u32| steps == number + 1;
        let finished = self.stored.finished.get(&parent.id).filter(|job| job.state != JobState::Done);
        let round =
            finished.filter(|job| job.flow.as_ref().is_some_and(|flow| is_last(flow.steps))).map(|job| job.round);
        let is_done = |id: JobId| self.stored.finished.get(&id).is_some_and(|job| job.state == JobState::Done);
        let lacks_result = children.iter().any(|child| child.result.is_none() && is_done(child.job.id));
        let (Some(round), StepKind::Children(census)) = (round, &mut step.kind) else { return Err(Refusal::JobMoved) };
        if lacks_result || self.is_outdated(parent) {
            return Err(Refusal::JobMoved);
        }
        for child in children {
            let is_own = |awaiter: &&Awaiter| awaiter.job == parent.id && awaiter.step == Some((round, number));
            let Some(awaiter) = child.job.keys.awaiter.as_deref().filter(is_own) else { continue };
            let mut record = unfinished(child.job.id);
            if child.result.is_some() {
                (record.state, record.result) = (Some(JobState::Done), child.result.clone());
                census.done += 1;
            } else if !self.stored.jobs.contains_key(&child.job.id) && !self.revive(&child.job, child.priority) {
                continue;
            }
            *census.of(child.counted_as) = census.of(child.counted_as).saturating_sub(1);
            self.writes.flows.former_strays.push(child.job.id);
            self.note_child(awaiter, record);
        }
        let wait = Wait { on: Awaited::Step(number, Box::new(step)), until: None, based_on: None };
        self.revive_into(parent, *priority, Some(Box::new(wait)));
        self.recount(parent.id, |_| {});
        Ok(Receipt::Count(1))
    }

    pub(super) fn join_batch(&mut self, part: &'a BatchPart, effects: &'a Effects) -> Verdict {
        if let Some(verdict) = part.once.as_ref().and_then(|once| self.repeat(once)) {
            return verdict;
        }
        let stored = self.stored.jobs.get(&part.sequel).and_then(|job| job.wait.as_ref()).map(|wait| &wait.on);
        let mut census = match stored {
            _ if part.new.is_some() => Census::default(),
            Some(Awaited::Batch { census, is_open: true }) => *census,
            _ => return Err(Refusal::JobMoved),
        };
        let receipt = self.apply(effects)?;
        if let Some(new) = &part.new {
            let standing = Standing { state: JobState::Waiting, ..Standing::of_new(new, self.now) };
            self.count(standing.queue, standing.state, 1);
            self.added_at.insert(standing.id, self.writes.added.len());
            self.stored.sequels.insert(standing.id, new.job.payload.bytes.clone());
            self.stored.jobs.insert(standing.id, standing.clone());
            self.writes.added.push((new.job.clone(), standing));
        }
        census.total = census.total.saturating_add(effects.jobs.len() as u32);
        let wait = Wait { on: Awaited::Batch { census, is_open: part.is_open }, until: None, based_on: None };
        self.stored.jobs.entry(part.sequel).and_modify(|sequel| sequel.wait = Some(Box::new(wait)));
        self.enrol(part.sequel, effects, &receipt);
        if let Some(once) = &part.once {
            let members = receipt.job_ids(effects.jobs.iter().map(|new| new.job.id).collect());
            self.remember(once, [members, vec![part.sequel]].concat());
        }
        Ok(receipt)
    }

    fn is_waiting(&self, awaiter: &Awaiter) -> bool {
        self.stored.jobs.get(&awaiter.job).is_some_and(|job| match job.wait.as_ref().map(|wait| &wait.on) {
            Some(Awaited::Step(number, _)) => awaiter.step == Some((job.tally.round, *number)),
            Some(Awaited::Batch { .. }) => awaiter.step.is_none(),
            _ => false,
        })
    }

    fn note_child(&mut self, awaiter: &Awaiter, child: Child) {
        if let Some((_, step)) = awaiter.step {
            self.writes.flows.children.insert((awaiter.job, step, awaiter.place), child);
        }
    }

    /// Changes the counts of a job that waits for others, and has it go on if none is left.
    fn recount(&mut self, id: JobId, change: impl FnOnce(&mut Census)) {
        let Some(mut job) = self.stored.jobs.get(&id).cloned() else { return };
        let Some(census) = census_of(&mut job) else { return };
        change(census);
        let census = *census;
        let is_open = matches!(job.wait.as_deref(), Some(Wait { on: Awaited::Batch { is_open: true, .. }, .. }));
        if is_open || census.unfinished() > 0 {
            return self.write(job);
        }
        if let Some(members) = self.stored.sequels.remove(&id).as_ref().and_then(|payload| payload.strip_prefix(b"{")) {
            let counts = format!(r#"{{"counts":{},"#, serde_json::json!(census));
            let payload = Bytes::from([counts.as_bytes(), members].concat());
            match self.added_at.get(&id) {
                Some(index) => Arc::make_mut(&mut self.writes.added[*index].0).payload.bytes = payload,
                None => self.writes.flows.sequels.push((id, payload)),
            }
        }
        self.end_wait(job, None);
    }
}
