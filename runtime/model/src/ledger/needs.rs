//! What a batch's verdicts depend on, and what the store found of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::{blobs, flows::awaited_signal, rate_subject};
use crate::{
    blob::{BlobId, BlobRecord},
    change::{Change, Effects, Removal},
    definition::Revision,
    id::{JobId, QueueId},
    job::{Body, JobRef},
    life::{Event, Finished, Standing},
    mark::{Mark, Subject},
    name::{Name, Scope},
    quota::{Account, Tenancy},
    state::{Entry, StoredKey, Write},
    wait::Awaited,
};

/// A state key with its scope.
pub type ScopedKey<'a> = (&'a Scope, &'a str);

/// What a batch's verdicts depend on. Its state keys and marks are locked before anything is read.
#[derive(Debug, Default)]
pub struct Needs<'a> {
    /// Jobs that may be unfinished, sorted.
    pub jobs: Vec<JobId>,
    /// Jobs that may be finished, sorted.
    pub finished: Vec<JobId>,
    /// Jobs that may wait for some of those, sorted. Each is locked like a mark, so that none begins
    /// to wait again unseen, and is needed only if it is waiting.
    pub awaiters: Vec<JobId>,
    /// Whether strays are struck off, which one commit does at a time.
    pub strays: bool,
    /// Jobs that begin to wait for a signal, each with its name.
    listening: Vec<(JobId, &'a str)>,
    /// State keys that are read or written.
    pub state: BTreeMap<ScopedKey<'a>, KeyNeed>,
    /// State keys and marks that may be removed unread.
    pub stored_keys: Vec<&'a StoredKey>,
    /// Marks.
    pub marks: HashSet<Subject>,
    /// Those of the marks whose twin may have its payload replaced.
    replacing: Vec<Subject>,
    /// The jobs that are named, each with the line that it may be in.
    in_lines: Vec<(JobId, Subject)>,
    /// Whether definitions change, or a change rests on them.
    pub revision: bool,
    /// Queues whose unfinished jobs must be counted.
    pub unfinished: BTreeSet<QueueId>,
    /// Blobs whose records may change, sorted.
    pub blobs: Vec<BlobId>,
    /// All that looks like a blob's id in what the batch may write, sorted.
    pub named_blobs: Vec<BlobId>,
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
                Change::Job(job, Event::Held(..) | Event::Stepped(_), _) => needs.jobs.push(job.id),
                Change::Job(job, event, _) => {
                    needs.revision |= event.wait().is_some_and(|wait| wait.based_on.is_some());
                    needs.listening.extend(event.wait().and_then(awaited_signal).map(|name| (job.id, name)));
                    needs.add_job(job, true, false);
                }
                Change::Rejoin(rejoin) => {
                    needs.strays = true;
                    needs.add_job(&rejoin.parent.0, false, true);
                    rejoin.children.iter().for_each(|child| needs.add_job(&child.job, true, true));
                }
                Change::MoveFinished(job, _) => needs.finished.push(job.id),
                Change::Signal(job, _, once) => {
                    needs.marks.extend(once.as_ref().map(|once| once.subject()));
                    needs.add_job(job, true, false);
                }
                Change::Batch(part, _) => {
                    needs.marks.extend(part.once.as_ref().map(|once| once.subject()));
                    needs.awaiters.extend(part.new.is_none().then_some(part.sequel));
                }
                Change::ForgetStrays(_) => needs.strays = true,
                Change::Exchange(exchange) => exchange.taken.iter().for_each(|job| needs.add_job(job, true, false)),
                // Whoever touches a recording holds its job's row, so that two commits cannot deadlock.
                Change::KeepRecording(recording) => {
                    needs.jobs.push(recording.job);
                    needs.finished.extend(recording.replaces.as_ref().map(|_| recording.job));
                }
                Change::SweepRecordings(jobs) => {
                    needs.jobs.extend(jobs);
                    needs.finished.extend(jobs);
                }
                Change::Revive(jobs) | Change::ReviveToRecord(jobs) => {
                    jobs.iter().for_each(|(job, _)| needs.add_job(job, false, true))
                }
                Change::Remove(jobs, removal) => {
                    let is_unfinished = *removal == Removal::Unfinished;
                    jobs.iter().for_each(|job| needs.add_job(job, is_unfinished, !is_unfinished));
                }
                Change::Reconsider(heads) => heads.iter().for_each(|head| needs.add_job(head, true, true)),
                Change::ApplyOnce(once, _) => _ = needs.marks.insert(once.subject()),
                Change::TakeStarts(queue, ..) => _ = needs.marks.insert(rate_subject(*queue)),
                Change::Define(definitions) => {
                    needs.revision = true;
                    needs.unfinished.extend(&definitions.require_drained);
                }
                Change::SweepState(keys) | Change::DropState(keys, _) => needs.stored_keys.extend(keys),
                Change::Blob(id, _) => needs.blobs.push(*id),
                Change::Apply(_) | Change::Artifact(_) => {}
            }
            blobs::named_by_change(change, &mut needs.named_blobs);
            if let Some(effects) = change.effects() {
                needs.add_effects(effects);
            }
        }
        for ids in [&mut needs.jobs, &mut needs.finished, &mut needs.awaiters] {
            ids.sort_unstable();
            ids.dedup();
        }
        for ids in [&mut needs.blobs, &mut needs.named_blobs] {
            ids.sort_unstable();
            ids.dedup();
        }
        needs
    }

    fn add_job(&mut self, job: &JobRef, unfinished: bool, finished: bool) {
        self.jobs.extend(unfinished.then_some(job.id));
        self.finished.extend(finished.then_some(job.id));
        self.awaiters.extend(job.keys.awaiter.as_ref().map(|awaiter| awaiter.job));
        self.in_lines.extend(job.keys.line(job.queue).map(|line| (job.id, line)));
        self.marks.extend(job.keys.line(job.queue).into_iter().chain(job.keys.twin(job.queue)));
    }

    fn add_effects(&mut self, effects: &'a Effects) {
        self.blobs.extend(effects.blobs.iter().map(|blob| blob.id));
        for new in &effects.jobs {
            let twin = new.job.keys.twin(new.job.queue);
            self.replacing.extend(twin.clone().filter(|_| new.replaces));
            self.marks.extend(new.job.keys.line(new.job.queue).into_iter().chain(twin));
        }
        let Some(state) = &effects.state else { return };
        let reads = state.reads.iter().map(|(key, _)| (key, KeyNeed::Version));
        let writes = state.writes.iter().map(|(key, write)| match write {
            Write::Add(_) => (key, KeyNeed::Value),
            _ => (key, KeyNeed::Nothing),
        });
        for (key, need) in reads.chain(writes) {
            let known = self.state.entry((&state.scope, key)).or_insert(need);
            *known = need.max(*known);
        }
    }

    /// Whether the batch needs no job's row but those of `jobs`.
    pub fn names_only(&self, jobs: &[JobId]) -> bool {
        self.jobs == jobs && self.finished.is_empty() && self.replacing.is_empty() && self.awaiters.is_empty()
    }

    /// Once the jobs are read: those that may have been sent the signal that they begin to wait for.
    pub fn early_signals(&self, stored: &Snapshot<'_>) -> Vec<(JobId, &'a str)> {
        let has_some = |id: &JobId| {
            stored.jobs.get(id).and_then(|job| job.flow.as_ref()).is_some_and(|flow| flow.kept_signals > 0)
        };
        self.listening.iter().copied().filter(|(id, _)| has_some(id)).collect()
    }

    /// Once the jobs are read: the sequels whose batches may come to an end.
    pub fn sequels(&self, stored: &Snapshot<'_>) -> Vec<JobId> {
        let may_end = |id: &JobId| {
            let awaited = stored.jobs.get(id).and_then(|job| job.wait.as_ref()).map(|wait| &wait.on);
            matches!(awaited, Some(Awaited::Batch { census, .. }) if census.unfinished() as usize <= self.jobs.len())
        };
        self.awaiters.iter().copied().filter(may_end).collect()
    }

    /// Once the marks are read: the further unfinished jobs that are needed.
    pub fn twins<'s>(&'s self, stored: &'s Snapshot<'_>) -> impl Iterator<Item = JobId> + 's {
        self.replacing
            .iter()
            .filter_map(|subject| match stored.marks.get(subject) {
                Some(Mark::Twins(ids)) => Some(ids.iter().copied()),
                _ => None,
            })
            .flatten()
    }

    /// Once the marks are read: the jobs that may leave a line in which another is straight behind
    /// them. That one is needed too.
    pub fn followed(&self, stored: &Snapshot<'_>) -> Vec<JobId> {
        let may_be_followed = |(job, subject): &&(JobId, Subject)| {
            // The tail may gain a follower in this batch, but has none in the store.
            matches!(stored.marks.get(subject), Some(Mark::Line(line)) if line.tail.is_some_and(|tail| tail != *job))
        };
        self.in_lines.iter().filter(may_be_followed).map(|(job, _)| *job).collect()
    }
}

/// What the store holds of a batch's [`Needs`]. Whatever is absent there is absent here.
#[derive(Debug, Default)]
pub struct Snapshot<'a> {
    /// Unfinished jobs.
    pub jobs: HashMap<JobId, Standing>,
    /// Finished jobs, without their results.
    pub finished: HashMap<JobId, Finished>,
    /// For each of [`Needs::early_signals`], the oldest such signal's number and payload.
    pub signals: HashMap<JobId, (u32, Body)>,
    /// The payloads of [`Needs::sequels`].
    pub sequels: HashMap<JobId, Bytes>,
    /// State that has not expired.
    pub state: HashMap<ScopedKey<'a>, Entry>,
    /// Marks that have not expired.
    pub marks: HashMap<Subject, Mark>,
    /// The revision of the definitions.
    pub revision: Revision,
    /// How many unfinished jobs each queue has.
    pub unfinished: HashMap<QueueId, u64>,
    /// The records of the blobs that change or are named.
    pub blobs: HashMap<BlobId, BlobRecord>,
    /// Those of the changing blobs that have a hint, or may get one from this batch.
    pub hinted_blobs: HashSet<BlobId>,
    /// Whose each queue is, and what tenants may write.
    pub tenancy: Arc<Tenancy>,
    /// The accounts of the tenants that have a change in the batch.
    pub accounts: HashMap<Name, Account>,
}
