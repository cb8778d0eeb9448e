//! What this node remembers of the jobs that it lent, so that an answer needs no read before its
//! commit. The commit still decides, and a job that is not remembered is read.

use std::num::NonZeroU32;

use foldhash::HashMap;
use parking_lot::Mutex;
use wharfie_model::{
    attempt::{LogLine, Outcome, Run, add_to_log},
    id::JobId,
    job::{Job, JobRef},
    life::{Claim, Report},
    policy::{Jitter, RetryPolicy},
    time::Time,
};

use crate::catalog::Queue;

/// Loans that are answered on another node, or never, are forgotten after at most twice this many.
const GENERATION: usize = 16_384;

/// What an answer's commit must know of its job.
pub(super) struct Particulars {
    pub reference: JobRef,
    /// The last claim that this node saw.
    pub claim: Option<Claim>,
    max_attempts: Option<NonZeroU32>,
}

impl Particulars {
    pub fn of(job: &Job, claim: Option<Claim>) -> Self {
        Self { reference: job.reference(), claim, max_attempts: job.max_attempts }
    }

    /// The account of an attempt that ends at `now`.
    pub fn report(&self, queue: &Queue, outcome: Outcome, lines: Vec<LogLine>, now: Time) -> Box<Report> {
        let unclaimed = Run { version: None, started_at: now, finished_at: now, logs: Vec::new(), failure: None };
        let mut run = self.claim.map_or(unclaimed, |claim| claim.cut_off_at(now));
        add_to_log(&mut run.logs, lines);
        let attempts = self.max_attempts.map_or(queue.policy.retry.attempts, NonZeroU32::get);
        let retry = RetryPolicy { attempts, ..queue.policy.retry };
        Box::new(Report { conflicts: Vec::new(), run, outcome, retry, jitter: Jitter(rand::random()) })
    }
}

/// The newer generation of loans, and the older.
#[derive(Default)]
pub(super) struct Recent(Mutex<[HashMap<JobId, Particulars>; 2]>);

impl Recent {
    pub fn note(&self, jobs: impl IntoIterator<Item = Particulars>) {
        let [newer, older] = &mut *self.0.lock();
        if newer.len() >= GENERATION {
            *older = std::mem::take(newer);
        }
        newer.extend(jobs.into_iter().map(|job| (job.reference.id, job)));
    }

    pub fn take(&self, job: JobId) -> Option<Particulars> {
        let [newer, older] = &mut *self.0.lock();
        newer.remove(&job).or(older.remove(&job))
    }
}
