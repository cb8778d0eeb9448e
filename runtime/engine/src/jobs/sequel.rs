//! Batches with a sequel: a job that starts once all of their members have ended.

use std::sync::Arc;

use serde_json::value::RawValue;
use wharfie_model::{
    change::{Change, Effects, Once, Receipt, Refusal},
    flow::{Awaiter, BatchPart},
    id::JobId,
    job::{Body, JobOptions, NewJob},
};

use super::Jobs;
use crate::{Error, Result, catalog::Queue};

/// The job that follows a batch.
pub struct Sequel {
    /// Which job.
    pub job: SequelJob,
    /// Whether later requests will add to the batch.
    pub is_open: bool,
}

/// A sequel that is new, or that an earlier part of the batch made.
pub enum SequelJob {
    /// A job in this queue, which is given this beside the counts.
    New(Arc<Queue>, Option<Box<RawValue>>),
    /// This job.
    Existing(JobId),
}

impl Jobs {
    /// Stores the members of a batch in `queue`. Gives their receipt, and the sequel's id.
    pub(super) async fn commit_with_sequel(
        &self,
        queue: &Queue,
        mut jobs: Vec<NewJob>,
        once: Option<Once>,
        Sequel { job, is_open }: Sequel,
    ) -> Result<(Receipt, JobId)> {
        let (sequel, new) = match job {
            SequelJob::Existing(id) => (self.summary(&queue.namespace, id).await?.item.job.id, None),
            SequelJob::New(target, payload) => {
                let payload = format!(r#"{{"payload":{}}}"#, payload.as_deref().map_or("null", RawValue::get));
                let now = self.store.now();
                let id = JobId(self.store.mint(now));
                let headers = jobs.first().map(|first| self.traces.following(&first.job.headers)).unwrap_or_default();
                let options = JobOptions { headers, ..JobOptions::default() };
                (id, Some(NewJob::new(id, target.id(), Body::json(payload), options, None, now)?))
            }
        };
        let awaiter = Arc::new(Awaiter { job: sequel, step: None, place: 0, held: Vec::new() });
        for member in &mut jobs {
            Arc::make_mut(&mut member.job).keys.awaiter = Some(awaiter.clone());
        }
        let part = Box::new(BatchPart { sequel, new, is_open, once });
        match self.store.commit(Change::Batch(part, Effects { jobs, ..Effects::default() })).await? {
            Ok(Receipt::Repeat(mut ids)) => {
                let first = ids.pop().unwrap_or(sequel);
                Ok((Receipt::Repeat(ids), first))
            }
            Ok(receipt) => Ok((receipt, sequel)),
            Err(Refusal::JobMoved) => Err(Error::Conflict(format!(
                "job {sequel} does not wait for more of a batch: its last part has come, it has been cancelled, or it \
                 follows no batch; begin a new batch with `then`"
            ))),
            Err(other) => Err(other.into()),
        }
    }
}
