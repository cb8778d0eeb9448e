//! Answering for a job by its [`Try`], for protocols that have no lease token.
//!
//! Anyone may answer a try that has begun, also while it is snoozed. The first answer that ends it
//! wins, and whatever comes for it later changes nothing.

use std::time::Duration;

use bytes::Bytes;
use wharfie_model::{
    attempt::{LogLine, Outcome},
    change::Change,
    id::JobId,
    life::{Event, Standing, Try},
    limits::{CHECKPOINT_BYTES, check_size},
    name::Name,
};
use wharfie_store::{Store, StoreError};

use super::{Leases, Particulars, check_outside, checked};
use crate::{InQueue, Queue, Result};

/// How an outside process says that an attempt ended.
pub struct Answer {
    /// What becomes of the job.
    pub outcome: Outcome,
    /// What the attempt logged.
    pub logs: Vec<LogLine>,
    /// What the job's next attempt starts from.
    pub checkpoint: Option<Bytes>,
}

impl Leases {
    /// Ends an attempt of a job's try, and says whether that try was still open.
    pub async fn answer(&self, namespace: &Name, id: JobId, which: Try, answer: Answer) -> Result<InQueue<bool>> {
        let Answer { outcome, logs, checkpoint } = answer;
        let outcome = checked(outcome)?;
        check_size("the checkpoint", checkpoint.as_ref().map_or(0, Bytes::len), CHECKPOINT_BYTES)?;
        let InQueue { queue, item: job } = match self.recent.take(id).and_then(|job| self.in_queue(namespace, job)) {
            Some(job) => job,
            None => {
                let InQueue { queue, item } = self.jobs.summary(namespace, id).await?;
                let claim = item.fate.standing().and_then(|standing| standing.claim);
                InQueue { queue, item: Particulars::of(&item.job, claim) }
            }
        };
        check_outside(&queue)?;
        let answered = Event::Answered(which, job.report(&queue, outcome, logs, self.jobs.store.now()), checkpoint);
        let was_open = self.jobs.store.commit(Change::event(job.reference, answered)).await?.is_ok();
        Ok(InQueue { queue, item: was_open })
    }

    /// Makes the lease on a job's try hold for the `length` that its queue calls for, within that
    /// queue's terms. Says whether it has one.
    pub async fn keep_alive(
        &self,
        namespace: &Name,
        id: JobId,
        which: Try,
        length: impl FnOnce(&Queue) -> Duration,
    ) -> Result<bool> {
        let job = self.jobs.summary(namespace, id).await?;
        check_outside(&job.queue)?;
        let claim = job.item.fate.standing().filter(|job| job.is_within(which)).and_then(|job| job.claim);
        let Some(claim) = claim else { return Ok(false) };
        Ok(self.renew(&job, claim.lease, length(&job.queue), None).await?.is_some())
    }

    /// Adds a line to the log of a job's try, and says whether that try was still open.
    pub async fn log(&self, namespace: &Name, id: JobId, which: Try, line: LogLine) -> Result<bool> {
        let InQueue { queue, item } = self.jobs.summary(namespace, id).await?;
        check_outside(&queue)?;
        Ok(self.jobs.store.commit(Change::event(item.job.reference(), Event::Logged(which, line))).await?.is_ok())
    }

    /// What the last answer for `job` left, if that put it off.
    pub async fn checkpoint(&self, job: &Standing) -> Result<Option<Bytes>> {
        Ok(saved_by_answer(&self.jobs.store, job).await?)
    }
}

pub(super) async fn saved_by_answer(store: &Store, job: &Standing) -> Result<Option<Bytes>, StoreError> {
    if job.tally.snoozes > 0 || job.tally.round > 0 { store.checkpoint(job.id).await } else { Ok(None) }
}
