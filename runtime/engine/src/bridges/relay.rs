//! Following a relayed job to its end, whichever node runs it, and finding the nodes that are gone.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::sleep;
use wharfie_model::{
    attempt::{Attempt, LogLine},
    change::Change,
    failure::Failure,
    id::JobId,
    life::{Event, Fate, Finished},
    name::{Name, Scope},
    relay::{Checkpoint, Relayed},
    state::KeyPage,
};
use wharfie_store::{Interest, JobRecord};

use super::Bridges;
use crate::{Engine, Queue, Result, Worker};

/// No signal tells of a job that another node has deleted.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const LOOK_WHILE_STOPPING: Duration = Duration::from_millis(200);

/// All that the other system is told of a relayed job.
#[derive(Clone, Debug)]
pub struct RelayEnd {
    /// What became of it.
    pub outcome: Relayed,
    /// What its last attempt logged.
    pub logs: Vec<LogLine>,
    /// What the handler said of its failure.
    pub failure: Option<Box<Failure>>,
}

impl From<Relayed> for RelayEnd {
    fn from(outcome: Relayed) -> Self {
        Self { outcome, logs: Vec::new(), failure: None }
    }
}

impl Bridges {
    /// Waits for the end of a relayed job, however long the store fails. If this is called before
    /// the job is committed, and so `may_have_ended` is false, an end on this node costs no read.
    ///
    /// Once the node is stopping, a job that is not running ends as put off.
    pub fn relay_end(&self, job: JobId, may_have_ended: bool) -> impl Future<Output = RelayEnd> + Send {
        let watch = self.store.signals().watch(job, Interest::Result);
        async move {
            let (mut ended, mut must_look) = (pin!(watch.ended().fuse()), may_have_ended);
            loop {
                if must_look && let Ok(Some(end)) = Box::pin(self.look_for_end(job)).await {
                    return end;
                }
                must_look = true;
                let is_stopping = self.stopping.is_cancelled();
                tokio::select! {
                    biased;
                    ended = &mut ended => {
                        if let Some((finished, last)) = ended && let Ok(end) = self.end_of(finished, last).await {
                            return end;
                        }
                    }
                    () = self.stopping.cancelled(), if !is_stopping => {}
                    () = sleep(if is_stopping { LOOK_WHILE_STOPPING } else { LOOK_EVERY }) => {}
                }
            }
        }
    }

    async fn look_for_end(&self, job: JobId) -> Result<Option<RelayEnd>> {
        // Unlike a whole record, a summary leaves out a large payload.
        if let Some(Fate::Unfinished(standing)) = self.store.summary(job).await?.map(|job| job.fate) {
            if self.stopping.is_cancelled() && standing.claim.is_none() {
                // The watch tells if this ends the job.
                _ = self.store.commit(Change::event(standing.reference(), Event::Withdrawn)).await?;
            }
            return Ok(None);
        }
        match self.store.job(job).await? {
            Some(JobRecord { fate: Fate::Finished(finished), mut attempts, .. }) => {
                self.end_of(finished, attempts.pop()).await.map(Some)
            }
            Some(_) => Ok(None),
            None => Ok(Some(Relayed::Failed(format!("the task's job, {job}, was deleted in Wharfie")).into())),
        }
    }

    async fn end_of(&self, job: Finished, last: Option<Attempt>) -> Result<RelayEnd> {
        let (id, round) = (job.id, job.round);
        let mut outcome = Relayed::of(job, last.as_ref().map(|attempt| attempt.outcome));
        if let Relayed::Later { checkpoint: checkpoint @ None, .. } = &mut outcome {
            *checkpoint = Box::pin(self.checkpoint_of(id, round)).await?;
        }
        let (logs, failure) = last.map(|attempt| (attempt.logs, attempt.failure)).unwrap_or_default();
        Ok(RelayEnd { outcome, logs, failure })
    }

    async fn checkpoint_of(&self, job: JobId, round: u32) -> Result<Option<Checkpoint>> {
        let bytes = if round > 0 { self.store.checkpoint(job).await? } else { None };
        Ok(bytes.map(|bytes| Checkpoint { round, bytes }))
    }

    /// A number that no other start of a node has had.
    pub fn this_node(&self) -> i64 {
        self.store.node_id()
    }

    /// The numbers of the nodes that have given a recent sign of life.
    pub async fn live_nodes(&self) -> Result<Vec<i64>> {
        Ok(self.store.nodes().await?.into_iter().filter(|node| node.is_up).map(|node| node.id).collect())
    }

    /// Up to `limit` keys of `scope` that sort after `after`.
    pub async fn keys_after(&self, scope: &Scope, after: Option<&str>, limit: usize) -> Result<KeyPage> {
        Ok(self.store.state_keys(scope, "", after, limit).await?)
    }

    /// The workers of `namespace`, as far as this node knows.
    pub fn known_workers(&self, namespace: &Name) -> Vec<Arc<Worker>> {
        self.definitions.known(namespace).map(|known| known.workers.values().cloned().collect()).unwrap_or_default()
    }
}

impl Engine {
    /// The queue of this name, if this node would start a job that joined it now.
    pub fn queue_that_runs_here(&self, namespace: &Name, name: &str) -> Option<Arc<Queue>> {
        let queue = self.bridges.definitions.known(namespace).ok()?.queues.get(name)?.clone();
        (!queue.is_stopped() && self.dispatch.check_runs(queue.guest()?).is_ok()).then_some(queue)
    }
}
