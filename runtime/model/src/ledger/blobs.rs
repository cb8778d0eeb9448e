//! Blobs: the steps of their lives, and the hints that a batch leaves of who names them.

use std::time::Duration;

use super::{Ledger, ScopedKey};
use crate::{
    attempt::Outcome,
    blob::{Blob, BlobId, BlobRecord, BlobStep, Phase},
    change::{Change, Receipt, Refusal, Verdict},
    id::JobId,
    job::Job,
    life::Event,
    name::Name,
    state::Write,
    time::Time,
};

/// Every blob is looked at this often, so that dead hints do not pile up on a long-lived one.
const LONGEST_UNSEEN: Duration = Duration::from_secs(24 * 3600);
/// A blob that is held past its expiry is next looked at after this part of that time.
const BACK_OFF_DIVISOR: u32 = 8;

/// What names a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder<'a> {
    /// A job, in its payload, headers, result, checkpoint, steps, signals or children's results.
    Job(JobId),
    /// The value of a state key, with the number of its version.
    State(ScopedKey<'a>, i64),
}

fn named_by_job(job: &Job) -> impl Iterator<Item = BlobId> {
    let headers = job.headers.values().flat_map(|value| BlobId::all_in(value.as_bytes()));
    BlobId::all_in(&job.payload.bytes).chain(headers)
}

pub(super) fn named_by_change(change: &Change, ids: &mut Vec<BlobId>) {
    if let Change::Job(_, Event::Answered(_, _, Some(checkpoint)), _) = change {
        ids.extend(BlobId::all_in(checkpoint));
    }
    if let Change::Job(_, Event::Ended(_, report) | Event::Answered(_, report, _), _) = change {
        match &report.outcome {
            Outcome::Done(result) => ids.extend(BlobId::all_in(&result.bytes)),
            Outcome::Again { checkpoint, .. } => ids.extend(BlobId::all_in(checkpoint)),
            _ => {}
        }
    }
    match change {
        Change::Signal(_, signal, _) => ids.extend(BlobId::all_in(&signal.payload.bytes)),
        Change::Batch(part, _) => ids.extend(part.new.iter().flat_map(|new| named_by_job(&new.job))),
        Change::Rejoin(rejoin) => {
            let results = rejoin.children.iter().flat_map(|child| &child.result);
            ids.extend(results.flat_map(|result| BlobId::all_in(&result.bytes)));
        }
        _ => {}
    }
    let Some(effects) = change.effects() else { return };
    let values = effects.flow.iter().flat_map(|flow| &flow.steps).flat_map(|step| &step.value);
    ids.extend(values.flat_map(|value| BlobId::all_in(&value.bytes)));
    effects.jobs.iter().for_each(|new| ids.extend(named_by_job(&new.job)));
    for (_, write) in effects.state.iter().flat_map(|state| &state.writes) {
        if let Write::Set { value, .. } = write {
            ids.extend(BlobId::all_in(value));
        }
    }
}

impl BlobRecord {
    fn is_written_by(&self, writer: Time) -> bool {
        self.phase == Phase::Open && self.blob.created_at == writer
    }

    /// What `step` makes of a record that stays, or nothing if it does not apply.
    fn after(mut self, step: &BlobStep, has_hints: bool, now: Time) -> Option<Self> {
        let is_free = self.phase == Phase::Visible && !has_hints;
        let has_expired = self.blob.expires_at <= now;
        match step {
            BlobStep::TakeOver(blob) if self.phase == Phase::Open && has_expired => {
                self.due_at = self.due_at.max(blob.expires_at);
                self.blob = blob.clone();
            }
            BlobStep::Renew { writer, until, upload } if self.is_written_by(*writer) => {
                (self.blob.expires_at, self.due_at, self.upload) = (*until, self.due_at.max(*until), upload.clone());
            }
            BlobStep::Release { writer, until } if self.is_written_by(*writer) => {
                (self.blob.expires_at, self.blob.size, self.due_at) = (Time(0), 0, *until);
            }
            BlobStep::Grow { writer, size, .. } if self.is_written_by(*writer) => self.blob.size = *size,
            BlobStep::Review { is_held, grace, .. } if self.phase != Phase::Open => {
                let wait = match self.phase {
                    Phase::Visible if !has_expired => self.blob.expires_at.since(now),
                    Phase::Visible if *is_held => now.since(self.blob.expires_at) / BACK_OFF_DIVISOR,
                    _ => Duration::ZERO,
                };
                self.due_at = now + wait.min(LONGEST_UNSEEN).max(*grace);
            }
            BlobStep::Collect if self.due_at <= now && has_expired && (is_free || self.phase == Phase::Open) => {
                self.phase = Phase::Doomed;
            }
            BlobStep::Delete if is_free => (self.phase, self.due_at) = (Phase::Doomed, now),
            BlobStep::Doom => (self.phase, self.due_at) = (Phase::Doomed, now),
            _ => return None,
        }
        Some(self)
    }
}

impl<'a> Ledger<'a, '_> {
    pub(super) fn step_blob(&mut self, id: BlobId, step: &'a BlobStep) -> Verdict {
        let has_hints = self.stored.hinted_blobs.contains(&id);
        let record = match (self.stored.blobs.get(&id), step) {
            (None, BlobStep::Begin(record)) => Some(record.clone()),
            (Some(BlobRecord { phase: Phase::Doomed, .. }), BlobStep::Erase) => None,
            (Some(record), _) => Some(record.clone().after(step, has_hints, self.now).ok_or(Refusal::BlobMoved)?),
            (None, _) => return Err(Refusal::BlobMoved),
        };
        if let BlobStep::Review { dead, .. } = step {
            self.writes.dead_hints.extend(dead.iter().map(|hint| (id, hint)));
        }
        self.set_blob(id, record);
        Ok(Receipt::Plain)
    }

    pub(super) fn check_open(&self, blob: &Blob) -> Result<(), Refusal> {
        if self.stored.blobs.get(&blob.id).is_some_and(|record| record.is_written_by(blob.created_at)) {
            return Ok(());
        }
        Err(Refusal::BlobGone(blob.id))
    }

    pub(super) fn reveal(&mut self, blob: &Blob) {
        let due_at = blob.expires_at.min(self.now + LONGEST_UNSEEN);
        self.set_blob(blob.id, Some(BlobRecord { blob: blob.clone(), phase: Phase::Visible, due_at, upload: None }));
    }

    fn set_blob(&mut self, id: BlobId, record: Option<BlobRecord>) {
        let namespace = record.as_ref().or(self.stored.blobs.get(&id)).map(|record| &record.blob.namespace);
        self.writes.counted_blobs.extend(namespace.filter(|it| !it.is_default()).map(|tenant| (id, tenant.clone())));
        match &record {
            Some(record) => self.stored.blobs.insert(id, record.clone()),
            None => self.stored.blobs.remove(&id),
        };
        self.writes.blobs.insert(id, record);
    }

    /// Notes the blobs of their own namespace that the batch's rows name. An open one counts, since its
    /// upload may follow.
    pub(super) fn leave_hints(&mut self) {
        let (records, writes) = (&self.stored.blobs, &mut self.writes);
        if records.is_empty() {
            return;
        }
        let mut note = |holder: Holder<'a>, named: &mut dyn Iterator<Item = BlobId>| {
            let is_own = |namespace: &Name| match holder {
                Holder::State((scope, _), _) => scope.namespace == *namespace,
                // If this node has yet to hear of the job's queue, the blob may be one that the job needs.
                Holder::Job(job) => match writes.counted.get(&job) {
                    Some(queue) => writes.tenancy.queues.get(queue).is_none_or(|own| own == namespace),
                    None => namespace.is_default(),
                },
            };
            let is_kept = |record: &BlobRecord| record.phase != Phase::Doomed && is_own(&record.blob.namespace);
            writes.hints.extend(named.filter(|id| records.get(id).is_some_and(is_kept)).map(|id| (id, holder)));
        };
        for (job, _) in &writes.added {
            note(Holder::Job(job.id), &mut named_by_job(job));
        }
        for (id, twin) in &writes.replaced {
            note(Holder::Job(*id), &mut named_by_job(twin));
        }
        let results = writes.finished.iter().filter_map(|(job, _)| Some((&job.id, &job.result.as_ref()?.bytes)));
        for (id, bytes) in results.chain(&writes.checkpoints) {
            note(Holder::Job(*id), &mut BlobId::all_in(bytes));
        }
        let steps = writes.flows.steps.iter().map(|((id, _), step)| (id, step.value.as_ref()));
        let children = writes.flows.children.iter().map(|((id, ..), child)| (id, child.result.as_ref()));
        let signals = writes.flows.signals.iter().map(|((id, _), kept)| (id, kept.as_ref().map(|kept| &kept.payload)));
        for (id, body) in steps.chain(children).chain(signals).filter_map(|(id, body)| Some((id, body?))) {
            note(Holder::Job(*id), &mut BlobId::all_in(&body.bytes));
        }
        for (key, entry) in writes.state.iter().filter_map(|(key, entry)| Some((key, entry.as_ref()?))) {
            note(Holder::State(*key, entry.version.0), &mut BlobId::all_in(&entry.value));
        }
    }
}
