//! For bridges that take ready jobs away with an exchange, and so claim none.

use std::sync::Arc;

use tokio::sync::Notify;
use wharfie_model::{
    BadInput,
    connection::CONNECTION_HEADER,
    id::{JobId, QueueId},
    job::{Body, Job, JobOptions, NewJob},
    life::Standing,
};
use wharfie_store::{ReadyJob, Strand};

use super::Bridges;
use crate::Result;

impl Bridges {
    /// Like [`Self::new_job`], for a queue that is known by its id.
    pub fn new_job_in(&self, queue: QueueId, payload: Body, mut options: JobOptions) -> Result<NewJob, BadInput> {
        // The headers are another system's, and only the server vouches for this one.
        options.headers.remove(CONNECTION_HEADER);
        let now = self.now();
        NewJob::new(JobId(self.store.mint(now)), queue, payload, options, None, now)
    }

    /// Up to `most` of a queue's ready jobs, from the front or from `after` one that stood there.
    pub async fn ready_jobs(
        &self,
        queue: QueueId,
        strand: Strand<'_>,
        after: Option<&Standing>,
        most: usize,
    ) -> Result<Vec<ReadyJob>> {
        Ok(self.store.ready_jobs(queue, strand, after, most).await?)
    }

    /// A ready job with its payload and headers, unless it has been deleted since.
    pub async fn whole_job(&self, ready: ReadyJob) -> Result<Option<Job>> {
        if ready.is_whole {
            return Ok(Some(ready.job));
        }
        Ok(self.store.job_content(ready.job.id).await?.map(Arc::unwrap_or_clone))
    }

    /// How many of a queue's ready jobs have each tag that starts with `prefix`, by the rest of the tag.
    pub async fn ready_by_tag(&self, queue: QueueId, prefix: &str) -> Result<Vec<(String, u64)>> {
        Ok(self.store.ready_by_tag(queue, prefix).await?)
    }

    /// Wakes one waiter when `queue` may have gained a ready job.
    pub fn arrivals(&self, queue: QueueId) -> Arc<Notify> {
        self.store.signals().ready(queue)
    }
}
