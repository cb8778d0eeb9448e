//! Effects: state writes, and new jobs with their twins and repeats.

use std::sync::Arc;

use super::{Ledger, ScopedKey, exchange::check_ceilings};
use crate::{
    change::{Ceiling, Effects, Once, Placement, Receipt, Refusal, Verdict},
    id::JobId,
    job::{JobState, NewJob},
    life::Standing,
    mark::{Mark, Subject},
    state::{self, Entry, StateChange, Version, Write},
};

impl<'a> Ledger<'a, '_> {
    pub(super) fn apply(&mut self, effects: &'a Effects) -> Verdict {
        self.write_guarded(effects)?;
        Ok(self.admit_all(effects))
    }

    /// Writes those effects that can be refused: all of them or none.
    pub(super) fn write_guarded(&mut self, effects: &'a Effects) -> Result<(), Refusal> {
        self.write_within(effects, &[])
    }

    /// The same, unless a counter would pass one of `ceilings`.
    pub(super) fn write_within(&mut self, effects: &'a Effects, ceilings: &[Ceiling]) -> Result<(), Refusal> {
        effects.blobs.iter().try_for_each(|blob| self.check_open(blob))?;
        self.write_state(effects, ceilings)?;
        effects.blobs.iter().for_each(|blob| self.reveal(blob));
        Ok(())
    }

    fn write_state(&mut self, effects: &'a Effects, ceilings: &[Ceiling]) -> Result<(), Refusal> {
        let Some(change) = &effects.state else { return Ok(()) };
        let entries = self.resolve(change)?;
        check_ceilings(&entries, ceilings)?;
        for (key, entry) in entries {
            match &entry {
                Some(entry) => self.stored.state.insert(key, entry.clone()),
                None => self.stored.state.remove(&key),
            };
            self.writes.state.insert(key, entry);
        }
        Ok(())
    }

    pub(super) fn admit_all(&mut self, effects: &'a Effects) -> Receipt {
        self.writes.added.reserve(effects.jobs.len());
        let placements = effects.jobs.iter().enumerate().filter_map(|(index, new)| Some((index, self.admit(new)?)));
        let placements: Vec<_> = placements.collect();
        if placements.is_empty() { Receipt::Plain } else { Receipt::Placed(placements) }
    }

    pub(super) fn apply_once(&mut self, once: &Once, effects: &'a Effects) -> Verdict {
        if let Some(verdict) = self.repeat(once) {
            return verdict;
        }
        let receipt = self.apply(effects)?;
        self.remember(once, receipt.job_ids(effects.jobs.iter().map(|new| new.job.id).collect()));
        Ok(receipt)
    }

    /// The verdict on a request whose key has been seen before.
    pub(super) fn repeat(&self, once: &Once) -> Option<Verdict> {
        let Some(Mark::Repeat { fingerprint, jobs }) = self.stored.marks.get(&once.subject()) else { return None };
        Some(if *fingerprint == once.fingerprint { Ok(Receipt::Repeat(jobs.clone())) } else { Err(Refusal::KeyReused) })
    }

    pub(super) fn remember(&mut self, once: &Once, jobs: Vec<JobId>) {
        let mark = Mark::Repeat { fingerprint: once.fingerprint.clone(), jobs };
        self.set_mark(once.subject(), Some((mark, Some(once.expiry(self.now)))));
    }

    /// Adds a job, unless a twin stands for it. Says where it went if it has a key or a twin.
    fn admit(&mut self, new: &'a NewJob) -> Option<Placement> {
        if let Some(subject) = new.job.keys.twin(new.job.queue) {
            let mut twins = self.twins(&subject);
            if let Some(&twin) = twins.last() {
                if !new.replaces {
                    return Some(Placement::Kept(twin));
                }
                // A twin in mid-flow would recall steps that were made for its old payload.
                let has_steps = |twin: &Standing| twin.flow.as_ref().is_some_and(|flow| flow.steps > 0);
                if self.stored.jobs.get(&twin).is_some_and(|twin| twin.state != JobState::Running && !has_steps(twin)) {
                    self.writes.replaced.insert(twin, &new.job);
                    return Some(Placement::Replaced(twin));
                }
            }
            twins.push(new.job.id);
            self.set_twins(subject, twins);
        }
        self.add(new)
    }

    pub(super) fn twins(&self, subject: &Subject) -> Vec<JobId> {
        if let Some(Mark::Twins(twins)) = self.stored.marks.get(subject) { twins.clone() } else { Vec::new() }
    }

    pub(super) fn set_twins(&mut self, subject: Subject, twins: Vec<JobId>) {
        self.set_mark(subject, (!twins.is_empty()).then_some((Mark::Twins(twins), None)));
    }

    /// Has a job no longer stand for others with its `unique`.
    pub(super) fn leave_twins(&mut self, job: &Standing) {
        if let Some(subject) = job.keys.twin(job.queue) {
            let others = self.twins(&subject).into_iter().filter(|twin| *twin != job.id).collect();
            self.set_twins(subject, others);
        }
    }

    pub(super) fn add(&mut self, new: &NewJob) -> Option<Placement> {
        let mut standing = Standing::of_new(new, self.now);
        let mut placement = None;
        if !standing.keys.is_empty() {
            let head = self.line_up(&mut standing);
            self.added_at.insert(standing.id, self.writes.added.len());
            self.stored.jobs.insert(standing.id, standing.clone());
            placement = Some(Placement::Lined { state: standing.state, due_at: standing.due_at, head });
        }
        self.count(standing.queue, standing.state, 1);
        self.writes.checkpoints.extend(new.checkpoint.as_ref().map(|first| (standing.id, first.bytes.clone())));
        self.writes.added.push((Arc::clone(&new.job), standing));
        placement
    }

    /// Checks a state change's reads, and works out the entries that its writes leave.
    fn resolve(&self, change: &'a StateChange) -> Result<Vec<(ScopedKey<'a>, Option<Entry>)>, Refusal> {
        let current = |key: &'a str| self.stored.state.get(&(&change.scope, key));
        let stale = change.reads.iter().filter(|(key, seen)| current(key).map(|entry| entry.version) != *seen);
        let stale: Vec<String> = stale.map(|(key, _)| key.clone()).collect();
        if !stale.is_empty() {
            return Err(Refusal::Conflict(stale));
        }
        let version = Version(self.mint.next(self.now));
        let entries = change.writes.iter().map(|(key, write)| {
            let entry = match write {
                Write::Set { value, expires_in } => Some(Entry {
                    value: value.clone(),
                    version,
                    expires_at: expires_in.map(|length| self.now + length),
                }),
                Write::Delete => None,
                Write::Add(amount) => {
                    let value = state::added(key, current(key).map(|entry| &*entry.value), *amount)?;
                    Some(Entry { value, version, expires_at: current(key).and_then(|entry| entry.expires_at) })
                }
            };
            Ok(((&change.scope, key.as_str()), entry))
        });
        entries.collect()
    }
}
