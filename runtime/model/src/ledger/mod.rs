//! Turns a batch of changes into verdicts and rows to write.
//!
//! A store locks and reads what [`Needs`] lists, hands it to [`settle`], and writes the result.
//! Changes are judged in order, each against the effect of those before it. A change makes all of
//! its checks before its first write, so a refused one leaves nothing behind.

mod admission;
mod blobs;
mod children;
mod exchange;
mod flows;
mod jobs;
mod keys;
mod needs;
mod quotas;
mod recordings;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use foldhash::HashMap;

pub use self::{
    blobs::Holder,
    flows::FlowWrites,
    needs::{KeyNeed, Needs, ScopedKey, Snapshot},
};
use crate::{
    attempt::Attempt,
    blob::{BlobId, BlobRecord, Hint},
    change::{ArtifactPart, Change, Definitions, Receipt, Refusal, Verdict},
    definition::{Document, Revision},
    id::{JobId, Mint, QueueId},
    job::{Job, JobState},
    life::{Finished, Standing},
    mark::{Kind, Mark, Subject},
    name::Name,
    policy::Rulebook,
    quota::{Account, Stall, Tenancy},
    rate::Rate,
    recording::SealedRecording,
    state::{Entry, StoredKey, Version},
    time::Time,
};

/// The rows that a batch comes to. No job or key is in one list twice.
#[derive(Debug, Default)]
pub struct Writes<'a> {
    /// New jobs.
    pub added: Vec<(Arc<Job>, Standing)>,
    /// Jobs whose payload and headers become those of a twin.
    pub replaced: BTreeMap<JobId, &'a Job>,
    /// Jobs that changed and go on.
    pub moved: BTreeMap<JobId, Standing>,
    /// Jobs that are no longer finished. They are in `moved`, or have ended anew.
    pub revived: Vec<JobId>,
    /// Jobs that ended, each with the attempt that ended it, if one did.
    pub finished: Vec<(Finished, Option<Attempt>)>,
    /// Jobs of which nothing is to be left.
    pub removed: Vec<JobId>,
    /// All other new attempts.
    pub attempts: Vec<(JobId, QueueId, Attempt)>,
    /// New recordings.
    pub recordings: BTreeMap<JobId, &'a SealedRecording>,
    /// Jobs whose recordings are to be removed if they have expired.
    pub swept_recordings: Vec<JobId>,
    /// New checkpoints.
    pub checkpoints: BTreeMap<JobId, Bytes>,
    /// The records of steps, children and signals.
    pub flows: FlowWrites,
    /// State keys that are set, or removed.
    pub state: BTreeMap<ScopedKey<'a>, Option<Entry>>,
    /// State keys to remove if they have expired.
    pub swept_state: Vec<&'a StoredKey>,
    /// State keys to remove if they were written before a version.
    pub dropped_state: Vec<(&'a StoredKey, Version)>,
    /// Marks that are set, perhaps until a time, or removed.
    pub marks: HashMap<Subject, Option<(Mark, Option<Time>)>>,
    /// How each count changes. A count that a job only passed through has a change of 0.
    pub counts: BTreeMap<(QueueId, JobState), i64>,
    /// The new revision and its documents.
    pub definitions: Option<(Revision, &'a [Document])>,
    /// Parts of components and manifests.
    pub artifacts: Vec<&'a ArtifactPart>,
    /// Components and manifests to remove, by digest.
    pub removed_artifacts: &'a [String],
    /// Queues whose counts are to be removed if they come to nothing.
    pub removed_queues: &'a [QueueId],
    /// Blobs' records that are set, or removed.
    pub blobs: BTreeMap<BlobId, Option<BlobRecord>>,
    /// The blobs that the rows above name.
    pub hints: BTreeSet<(BlobId, Holder<'a>)>,
    /// Hints to remove, unless they have been renewed.
    pub dead_hints: Vec<(BlobId, &'a Hint)>,
    /// Whose each queue is.
    pub tenancy: Arc<Tenancy>,
    /// The queue of each job that the rows above may belong to, unless that is one of `default`'s.
    pub counted: HashMap<JobId, QueueId>,
    /// The tenant of each blob whose record changes.
    pub counted_blobs: BTreeMap<BlobId, Name>,
    /// Where the batch's tenants stand after it, about.
    pub accounts: HashMap<Name, Account>,
    /// Queues that are to start nothing until a time.
    pub stalls: HashMap<QueueId, (Stall, Time)>,
}

/// What every verdict of a batch is made under.
#[derive(Clone, Copy)]
pub struct Setting<'s> {
    /// The rules of each queue.
    pub rules: &'s Rulebook,
    /// The source of new ids.
    pub mint: &'s Mint,
    /// The time of the commit.
    pub now: Time,
}

/// Judges each change of `batch`, and gathers the writes of those that pass.
pub fn settle<'a>(batch: &'a [Change], stored: Snapshot<'a>, setting: Setting<'_>) -> (Vec<Verdict>, Writes<'a>) {
    let Setting { rules, mint, now } = setting;
    let followers = stored.jobs.values().filter_map(|job| Some((job.behind()?, job.id))).collect();
    let (tenancy, added_at, writes) = (stored.tenancy.clone(), HashMap::default(), Writes::default());
    let mut ledger = Ledger { stored, followers, added_at, writes, unfinished: 0, rules, mint, now };
    ledger.note_counted_jobs();
    let verdicts = batch.iter().map(|change| match tenancy.tenant_of(change) {
        Some((name, tenant)) => ledger.enter_for(name, &tenant.allowance, change),
        None => ledger.enter(change),
    });
    let verdicts = verdicts.collect();
    ledger.close_accounts();
    ledger.leave_hints();
    (verdicts, ledger.writes)
}

struct Ledger<'a, 's> {
    /// Kept up to date with the batch's changes so far.
    stored: Snapshot<'a>,
    /// The blocked jobs in `stored`, by the job that each is straight behind.
    followers: HashMap<JobId, JobId>,
    /// Where in `writes.added` the new jobs are that a later change may touch.
    added_at: HashMap<JobId, usize>,
    writes: Writes<'a>,
    /// How many more jobs are unfinished than before the batch.
    unfinished: i64,
    rules: &'s Rulebook,
    mint: &'s Mint,
    now: Time,
}

impl<'a> Ledger<'a, '_> {
    fn enter(&mut self, change: &'a Change) -> Verdict {
        match change {
            Change::Apply(effects) => self.apply(effects),
            Change::ApplyOnce(once, effects) => self.apply_once(once, effects),
            Change::Job(job, event, effects) => self.advance(job.id, event, effects),
            Change::Exchange(exchange) => self.exchange(exchange),
            Change::Revive(jobs) => {
                Ok(Receipt::Count(jobs.iter().filter(|(job, priority)| self.revive(job, *priority)).count()))
            }
            Change::ReviveToRecord(jobs) => Ok(self.revive_to_record(jobs)),
            Change::KeepRecording(recording) => self.keep_recording(recording),
            Change::SweepRecordings(jobs) => {
                self.writes.swept_recordings.extend(jobs);
                Ok(Receipt::Plain)
            }
            Change::Rejoin(rejoin) => self.rejoin(rejoin),
            Change::MoveFinished(job, version) => self.move_finished(job.id, *version),
            Change::Signal(job, signal, once) => self.signal(job.id, signal, once.as_deref()),
            Change::Batch(part, effects) => self.join_batch(part, effects),
            Change::ForgetStrays(jobs) => {
                self.writes.flows.former_strays.extend(jobs);
                Ok(Receipt::Plain)
            }
            Change::Remove(jobs, removal) => {
                Ok(Receipt::Count(jobs.iter().filter(|job| self.remove(job, *removal)).count()))
            }
            Change::Reconsider(heads) => {
                heads.iter().for_each(|head| self.reconsider(head));
                Ok(Receipt::Plain)
            }
            Change::TakeStarts(queue, rate, wanted) => Ok(self.take_starts(*queue, *rate, *wanted)),
            Change::Define(definitions) => self.define(definitions),
            Change::Artifact(part) => {
                self.writes.artifacts.push(part);
                Ok(Receipt::Plain)
            }
            Change::DropState(keys, before) => {
                self.writes.dropped_state.extend(keys.iter().map(|key| (key, *before)));
                Ok(Receipt::Plain)
            }
            Change::Blob(id, step) => self.step_blob(*id, step),
            Change::SweepState(keys) => {
                self.writes.swept_state.extend(keys);
                Ok(Receipt::Plain)
            }
        }
    }

    fn take_starts(&mut self, queue: QueueId, rate: Rate, wanted: usize) -> Receipt {
        let subject = rate_subject(queue);
        let stored = if let Some(Mark::Rate(next)) = self.stored.marks.get(&subject) { Time(*next) } else { self.now };
        let mut next = rate.bounded(stored, self.now);
        let granted = rate.allowed(next, self.now).min(wanted);
        if granted > 0 {
            next = rate.after(granted, next, self.now);
        }
        if next != stored {
            self.set_mark(subject, Some((Mark::Rate(next.0), Some(next))));
        }
        Receipt::Starts { granted, next }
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
        self.write_guarded(&definitions.effects)?;
        self.writes.definitions = Some((Revision(definitions.based_on.0 + 1), &definitions.documents));
        self.writes.removed_artifacts = &definitions.removed_artifacts;
        self.writes.removed_queues = &definitions.removed_queues;
        Ok(Receipt::Plain)
    }

    fn set_mark(&mut self, subject: Subject, mark: Option<(Mark, Option<Time>)>) {
        match &mark {
            Some((mark, _)) => self.stored.marks.insert(subject.clone(), mark.clone()),
            None => self.stored.marks.remove(&subject),
        };
        self.writes.marks.insert(subject, mark);
    }

    fn count(&mut self, queue: QueueId, state: JobState, change: i64) {
        *self.writes.counts.entry((queue, state.counted_as())).or_default() += change;
        self.unfinished += if state.is_finished() { 0 } else { change };
    }
}

fn rate_subject(queue: QueueId) -> Subject {
    Subject { queue, kind: Kind::Rate, name: Arc::default() }
}
