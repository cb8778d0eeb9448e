//! The seam by which a job in a connector's own queue goes to a handler, which may call the `source` export.
//!
//! Claims, limits, conflicts and the commit are those of any attempt. What the calls mean is the
//! handler's business.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use wharfie_model::{
    attempt::Outcome,
    blob::{Blob, BlobId},
    change::Effects,
    content::{SourceAnswer, SourceCall},
    id::{IdRun, JobId, QueueId},
    job::Job,
    name::{Name, Scope},
    policy::RetryPolicy,
    state::{Entry, KeyPage},
};
use wharfie_sandbox::{Program, Slot, Task, TaskRun};
use wharfie_store::JobSummary;

use super::{Dispatch, host::AttemptHost};
use crate::{
    Engine, Result,
    catalog::{Catalog, Connection, Namespace, Queue, Worker},
};

/// Sees to the jobs in connectors' own queues.
#[async_trait]
pub trait SourceHandler: Send + Sync {
    /// Gives the run's outcome and the handler's own effects, which commit whatever that outcome is.
    /// Their state must be in the job's scope, under the host's keys. With nothing, the job goes back unspent.
    async fn handle(&self, run: &mut SourceRun<'_>) -> Option<(Outcome, Effects)>;
}

/// One run of a job in a connector's own queue.
pub struct SourceRun<'a> {
    /// What follows if the run fails. It starts out as the queue's policy.
    pub retry: RetryPolicy,
    host: &'a Arc<AttemptHost>,
    slot: &'a Slot,
    program: &'a Program,
    task: &'a Task,
    /// Never locked: a run may hold an instance, which threads cannot share.
    ran: parking_lot::Mutex<TaskRun>,
    effects: Effects,
}

impl SourceRun<'_> {
    /// The job.
    pub fn job(&self) -> &Arc<Job> {
        &self.task.job
    }

    /// The name of its queue.
    pub fn queue(&self) -> &Name {
        &self.task.queue
    }

    /// What its last `again` left.
    pub fn checkpoint(&self) -> Option<&Bytes> {
        self.task.checkpoint.as_ref()
    }

    /// The connection that it runs as.
    pub fn connection(&self) -> Option<&Arc<Connection>> {
        self.host.connection.as_ref()
    }

    /// The connector.
    pub fn worker(&self) -> &Arc<Worker> {
        &self.host.resident.worker
    }

    /// Calls the guest, whose effects commit if the handler's outcome lets them. If it fails, gives
    /// the outcome that a task would have had.
    pub async fn call(&mut self, call: SourceCall) -> Result<SourceAnswer, Option<Outcome>> {
        let task = Task { max_attempts: self.retry.attempts, ..self.task.clone() };
        let sandbox = &self.host.dispatch.sandbox;
        let (ran, answer) = sandbox.run_source(self.slot, self.program, task, call, self.host.clone()).await;
        self.ran = ran.into();
        self.effects = self.host.settle(self.ran.get_mut());
        answer.ok_or_else(|| self.ran.get_mut().outcome.take())
    }

    /// The blob with this id, if the guest has just written it.
    pub fn written_blob(&self, id: BlobId) -> Option<&Blob> {
        self.effects.blobs.iter().find(|blob| blob.id == id)
    }

    /// Masks the connector's secrets in a text that came from it.
    pub fn mask(&self, text: &mut String) {
        self.host.mask(text);
    }
}

/// Has the handler run a job, and gives what came of it with all that is to commit.
pub(super) async fn run(
    host: &Arc<AttemptHost>,
    slot: &Slot,
    program: &Program,
    task: &Task,
    retry: &mut RetryPolicy,
) -> (TaskRun, Effects) {
    let (ran, effects) = Default::default();
    let mut run = SourceRun { retry: *retry, host, slot, program, task, ran, effects };
    let handled = host.dispatch.source_handler.wait().await.handle(&mut run).await;
    *retry = run.retry;
    let ran = run.ran.into_inner();
    let Some((outcome, own)) = handled else { return (TaskRun { outcome: None, ..ran }, Effects::default()) };
    let effects = if outcome.commits_effects() { joined(own, run.effects) } else { own };
    (TaskRun { outcome: Some(outcome), ..ran }, effects)
}

fn joined(mut own: Effects, guests: Effects) -> Effects {
    own.jobs.extend(guests.jobs);
    own.blobs.extend(guests.blobs);
    match (&mut own.state, guests.state) {
        // The host's keys sort before any of a guest's.
        (Some(state), Some(theirs)) => {
            state.reads.extend(theirs.reads);
            state.writes.extend(theirs.writes);
        }
        (state @ None, theirs) => *state = theirs,
        (Some(_), None) => {}
    }
    own
}

/// The engine, as the handler of connectors' queues uses it.
#[derive(Clone)]
pub struct Sources(pub(super) Arc<Dispatch>);

/// The definitions that someone has dealt with. At first that is none.
#[derive(Default)]
pub struct Seen(Arc<Catalog>);

impl Engine {
    /// What the content pipeline needs beside the engine's other parts.
    pub fn sources(&self) -> Sources {
        Sources(self.dispatch.clone())
    }
}

impl Sources {
    /// Names the handler, which connectors' jobs wait for. Only the first call counts.
    pub fn register(&self, handler: Arc<dyn SourceHandler>) {
        _ = self.0.source_handler.set(handler);
    }

    /// The connections of connectors, in any namespace, that are new or have changed since what was
    /// `seen`, and what has been seen with them.
    pub fn connections_since(&self, seen: &Seen) -> (Vec<Arc<Connection>>, Seen) {
        let is_connector = |known: &Namespace, worker: &Name| {
            known.workers.get(worker).is_some_and(|worker| worker.manifest.connector.is_some())
        };
        let (catalog, mut connections) = (self.0.definitions.catalog(), Vec::new());
        for (namespace, known) in &catalog.namespaces {
            // A worker that has become a connector brings the connections that it had.
            let before = seen.0.namespaces.get(namespace).filter(|before| {
                known.workers.iter().all(|(name, it)| it.manifest.connector.is_none() || is_connector(before, name))
            });
            let changed = known.connections.changed_since(before.map(|before| &before.connections));
            connections.extend(changed.filter(|it| is_connector(known, &it.definition.worker)).cloned());
        }
        (connections, Seen(catalog))
    }

    /// The worker that `connection` is a use of.
    pub fn worker(&self, connection: &Connection) -> Result<Arc<Worker>> {
        self.0.definitions.known(&connection.namespace)?.worker(&connection.definition.worker).cloned()
    }

    /// The queue of this name, if it takes new jobs as far as this node has heard.
    pub fn queue(&self, namespace: &Name, name: &str) -> Result<Arc<Queue>> {
        self.0.definitions.known(namespace)?.declared_queue(name).cloned()
    }

    /// What is stored under each of `keys`, read at one moment.
    pub async fn states(&self, keys: &[(&Scope, &str)]) -> Result<Vec<Option<Entry>>> {
        Ok(self.0.store.states(keys).await?)
    }

    /// Up to `limit` keys that start with `prefix` and sort after `after`.
    pub async fn keys(&self, scope: &Scope, prefix: &str, after: Option<&str>, limit: usize) -> Result<KeyPage> {
        Ok(self.0.store.state_keys(scope, prefix, after, limit).await?)
    }

    /// Those of `jobs` that exist.
    pub async fn summaries(&self, jobs: &[JobId]) -> Result<Vec<JobSummary>> {
        Ok(self.0.store.summaries(jobs).await?)
    }

    /// Ids for jobs that are to be counted together.
    pub fn mint(&self, length: u32) -> IdRun {
        self.0.store.mint_run(length)
    }

    /// How many of the jobs with those ids are unfinished.
    pub async fn unfinished_in(&self, run: IdRun) -> Result<u32> {
        Ok(self.0.store.unfinished_in(run).await?)
    }

    /// The first of them that is a dead letter, in any queue but `except`.
    pub async fn first_dead_in(&self, run: IdRun, except: QueueId) -> Result<Option<JobId>> {
        Ok(self.0.store.first_dead_in(run, except).await?)
    }
}
