//! Turns a batch of changes into verdicts and rows to write.
//!
//! A store locks and reads what [`Needs`] lists, hands it to [`settle`], and writes the result.
//! Changes are judged in order, each against the effect of those before it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use foldhash::HashMap;

use crate::{
    attempt::Attempt,
    change::{ArtifactPart, Change, Definitions, Effects, Refusal, Verdict},
    definition::{Document, Revision},
    id::{JobId, Mint, QueueId},
    job::{Job, JobState},
    life::{Event, Fate, Finished, Standing, Transition},
    name::Scope,
    state::{self, Entry, StateChange, StoredKey, Version, Write},
    time::Time,
};

/// A state key with its scope.
pub type ScopedKey<'a> = (&'a Scope, &'a str);

/// What a batch's verdicts depend on.
#[derive(Debug, Default)]
pub struct Needs<'a> {
    /// Jobs that events happen to, sorted.
    pub jobs: Vec<JobId>,
    /// State keys that are read or written.
    pub state: BTreeMap<ScopedKey<'a>, KeyNeed>,
    /// Whether definitions change.
    pub revision: bool,
    /// Queues whose unfinished jobs must be counted.
    pub unfinished: BTreeSet<QueueId>,
}

/// How much of a key's entry a batch depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyNeed {
    /// None: it is only replaced.
    Nothing,
    /// Its version, to check a read.
    Version,
    /// Its value too, to add to it.
    Value,
}

impl<'a> Needs<'a> {
    /// Lists what `batch` depends on.
    pub fn of(batch: &'a [Change]) -> Self {
        let mut needs = Self::default();
        for change in batch {
            match change {
                Change::Job(id, ..) => needs.jobs.push(*id),
                Change::Define(definitions) => {
                    needs.revision = true;
                    needs.unfinished.extend(&definitions.require_drained);
                }
                Change::Apply(_) | Change::Artifact(_) | Change::SweepState(_) => {}
            }
            let Some(state) = change.effects().and_then(|effects| effects.state.as_deref()) else { continue };
            let reads = state.reads.iter().map(|(key, _)| (key, KeyNeed::Version));
            let writes = state.writes.iter().map(|(key, write)| match write {
                Write::Add(_) => (key, KeyNeed::Value),
                _ => (key, KeyNeed::Nothing),
            });
            for (key, need) in reads.chain(writes) {
                let known = needs.state.entry((&state.scope, key)).or_insert(need);
                *known = need.max(*known);
            }
        }
        needs.jobs.sort_unstable();
        needs.jobs.dedup();
        needs
    }
}

/// What the store holds of a batch's [`Needs`]. Whatever is absent there is absent here.
#[derive(Debug, Default)]
pub struct Snapshot<'a> {
    /// Unfinished jobs.
    pub jobs: HashMap<JobId, Standing>,
    /// State that has not expired.
    pub state: HashMap<ScopedKey<'a>, Entry>,
    /// The revision of the definitions.
    pub revision: Revision,
    /// How many unfinished jobs each queue has.
    pub unfinished: HashMap<QueueId, u64>,
}

/// The rows that a batch comes to. No job or key is in one list twice.
#[derive(Debug, Default)]
pub struct Writes<'a> {
    /// New jobs.
    pub added: Vec<(&'a Arc<Job>, Standing)>,
    /// Jobs that changed and go on.
    pub moved: BTreeMap<JobId, Standing>,
    /// Jobs that ended, each with the attempt that ended it, if one did.
    pub finished: Vec<(Finished, Option<Attempt>)>,
    /// All other new attempts.
    pub attempts: Vec<(JobId, QueueId, Attempt)>,
    /// New checkpoints.
    pub checkpoints: BTreeMap<JobId, Bytes>,
    /// State keys that are set, or removed.
    pub state: BTreeMap<ScopedKey<'a>, Option<Entry>>,
    /// How each count changes.
    pub counts: BTreeMap<(QueueId, JobState), i64>,
    /// The new revision and its documents.
    pub definitions: Option<(Revision, &'a [Document])>,
    /// Parts of components and manifests.
    pub artifacts: Vec<&'a ArtifactPart>,
    /// State keys to remove if they have expired.
    pub swept_state: Vec<&'a StoredKey>,
}

/// Judges each change of `batch` at `now`, and gathers the writes of those that pass.
pub fn settle<'a>(batch: &'a [Change], stored: Snapshot<'a>, mint: &Mint, now: Time) -> (Vec<Verdict>, Writes<'a>) {
    let mut ledger = Ledger { stored, writes: Writes::default(), mint, now };
    let verdicts = batch.iter().map(|change| ledger.enter(change)).collect();
    ledger.writes.counts.retain(|_, change| *change != 0);
    (verdicts, ledger.writes)
}

struct Ledger<'a, 'm> {
    stored: Snapshot<'a>,
    writes: Writes<'a>,
    mint: &'m Mint,
    now: Time,
}

impl<'a> Ledger<'a, '_> {
    fn enter(&mut self, change: &'a Change) -> Verdict {
        match change {
            Change::Apply(effects) => self.apply(effects),
            Change::Job(id, event, effects) => self.advance(*id, event, effects),
            Change::Define(definitions) => self.define(definitions),
            Change::Artifact(part) => {
                self.writes.artifacts.push(part);
                Ok(())
            }
            Change::SweepState(keys) => {
                self.writes.swept_state.extend(keys);
                Ok(())
            }
        }
    }

    fn advance(&mut self, id: JobId, event: &Event, effects: &'a Effects) -> Verdict {
        let before = self.stored.jobs.get(&id).ok_or(Refusal::JobMoved)?;
        let (queue, state_before) = (before.queue, before.state);
        let Transition { fate, mut attempts, checkpoint } = before.after(event, self.now).ok_or(Refusal::JobMoved)?;
        // The last step that can refuse; from here on everything is written.
        self.apply(effects)?;

        self.count(queue, state_before, -1);
        match fate {
            Fate::Unfinished(standing) => {
                self.count(queue, standing.state, 1);
                self.stored.jobs.insert(id, standing.clone());
                self.writes.moved.insert(id, standing);
            }
            Fate::Finished(finished) => {
                self.count(queue, finished.state, 1);
                self.stored.jobs.remove(&id);
                self.writes.moved.remove(&id);
                self.writes.finished.push((finished, attempts.pop()));
            }
        }
        self.writes.attempts.extend(attempts.into_iter().map(|attempt| (id, queue, attempt)));
        self.writes.checkpoints.extend(checkpoint.map(|checkpoint| (id, checkpoint)));
        Ok(())
    }

    fn apply(&mut self, effects: &'a Effects) -> Verdict {
        if let Some(change) = &effects.state {
            for (key, entry) in self.resolve(change)? {
                match &entry {
                    Some(entry) => self.stored.state.insert(key, entry.clone()),
                    None => self.stored.state.remove(&key),
                };
                self.writes.state.insert(key, entry);
            }
        }
        for new in &effects.jobs {
            let standing = Standing::of_new(new, self.now);
            self.count(standing.queue, standing.state, 1);
            self.writes.added.push((&new.job, standing));
        }
        Ok(())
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

    fn define(&mut self, definitions: &'a Definitions) -> Verdict {
        if self.writes.definitions.is_some() || definitions.based_on != self.stored.revision {
            return Err(Refusal::StaleDefinitions);
        }
        for &queue in &definitions.require_drained {
            let changes = self.writes.counts.iter().filter(|((of, state), _)| *of == queue && !state.is_finished());
            let stored = self.stored.unfinished.get(&queue).copied().unwrap_or(0);
            let unfinished = stored.saturating_add_signed(changes.map(|(_, change)| change).sum());
            if unfinished > 0 {
                return Err(Refusal::NotDrained(queue, unfinished));
            }
        }
        self.writes.definitions = Some((Revision(definitions.based_on.0 + 1), &definitions.documents));
        Ok(())
    }

    fn count(&mut self, queue: QueueId, state: JobState, change: i64) {
        *self.writes.counts.entry((queue, state.counted_as())).or_default() += change;
    }
}
