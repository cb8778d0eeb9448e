//! What this node's commits have done, and how they have gone. It is counted once for each commit.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use wharfie_model::{
    attempt::Attempt,
    id::QueueId,
    ledger::Writes,
    usage::{Durations, Runs, Traffic},
};

use crate::{Store, StoreError};

/// What commits did in one queue.
#[derive(Default)]
pub struct Moves {
    /// The jobs that they added and ended.
    pub traffic: Traffic,
    /// The attempts that they recorded with no worker's version: those of outside workers and bridges.
    pub unversioned: Runs,
}

/// How this node's commits have gone since it started.
#[derive(Clone, Default)]
pub struct Commits {
    /// How long each one that was made took.
    pub durations: Durations,
    /// The changes in those.
    pub changes: u64,
    /// How many failed.
    pub failures: u64,
    /// When one last found no room.
    pub full_at: Option<Instant>,
    /// When the database was last away, and why.
    pub away_at: Option<(Instant, StoreError)>,
}

#[derive(Default)]
pub(crate) struct Pulse {
    moves: Mutex<HashMap<QueueId, Moves>>,
    commits: Mutex<Commits>,
}

impl Pulse {
    pub fn committed(&self, writes: &Writes<'_>) {
        let mut by_queue = self.moves.lock();
        for added in writes.added.chunk_by(|(one, _), (next, _)| one.queue == next.queue) {
            by_queue.entry(added[0].0.queue).or_default().traffic.added += added.len() as u64;
        }
        for finished in writes.finished.chunk_by(|(one, _), (next, _)| one.queue == next.queue) {
            let moves = by_queue.entry(finished[0].0.queue).or_default();
            for (job, last) in finished {
                moves.traffic.note_end(job.state);
                if let Some(last) = last.as_ref().filter(|last| last.version.is_none()) {
                    moves.note(last, job.result.as_ref().map_or(0, |result| result.bytes.len()));
                }
            }
        }
        for (_, queue, attempt) in writes.attempts.iter().filter(|(_, _, attempt)| attempt.version.is_none()) {
            by_queue.entry(*queue).or_default().note(attempt, 0);
        }
    }

    pub fn tried(&self, changes: usize, took: Duration, failure: Option<&StoreError>) {
        let mut commits = self.commits.lock();
        commits.failures += u64::from(failure.is_some());
        match failure {
            None => {
                commits.durations.note(took);
                commits.changes += changes as u64;
            }
            Some(StoreError::Full(_)) => commits.full_at = Some(Instant::now()),
            Some(StoreError::Rejected(_)) => {}
            Some(away) => commits.away_at = Some((Instant::now(), away.clone())),
        }
    }
}

impl Moves {
    fn note(&mut self, attempt: &Attempt, result_bytes: usize) {
        self.unversioned.note(attempt.outcome, attempt.finished_at.since(attempt.started_at));
        self.unversioned.bytes_out += result_bytes as u64;
    }
}

impl Store {
    /// What this node's commits have done since the last call.
    pub fn take_moves(&self) -> HashMap<QueueId, Moves> {
        std::mem::take(&mut self.context.pulse.moves.lock())
    }

    /// Whether [`Self::close`] has ended them.
    pub fn is_closed(&self) -> bool {
        self.committer.has_stopped()
    }

    /// How they have gone.
    pub fn commits(&self) -> Commits {
        self.context.pulse.commits.lock().clone()
    }
}
