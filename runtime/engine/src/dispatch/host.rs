//! What one run's guest can ask of the engine.

use std::sync::Arc;

use async_trait::async_trait;
use wharfie_model::{
    attempt::Progress,
    id::JobId,
    job::{Body, Job, JobOptions, NewJob},
    name::Scope,
    quoted,
    state::{Entry, KeyPage},
    time::Time,
};
use wharfie_sandbox::{EnqueueError, Host, Unavailable};
use wharfie_store::StoreError;

use super::{Consumer, Dispatch, runner::Reports, turns::HeldTurns};

pub(super) struct AttemptHost {
    dispatch: Arc<Dispatch>,
    consumer: Arc<Consumer>,
    job: Arc<Job>,
    round: u32,
    reports: Arc<Reports>,
    pub scope: Scope,
    pub turns: HeldTurns,
}

impl AttemptHost {
    pub fn new(
        dispatch: Arc<Dispatch>,
        consumer: Arc<Consumer>,
        job: Arc<Job>,
        round: u32,
        reports: Arc<Reports>,
    ) -> Self {
        let worker = &consumer.assignment.worker;
        let scope = Scope {
            namespace: worker.namespace.clone(),
            worker: worker.manifest.name.clone(),
            connection: job.connection.clone(),
        };
        Self { dispatch, consumer, job, round, reports, scope, turns: HeldTurns::default() }
    }

    fn unavailable(&self, error: &StoreError) -> Unavailable {
        tracing::warn!(job = %self.job.id, "handing a job back, because its state cannot be read: {error}");
        Unavailable
    }
}

#[async_trait]
impl Host for AttemptHost {
    fn now(&self) -> Time {
        self.dispatch.store.now()
    }

    fn idempotency_key(&self) -> String {
        format!("{:016x}-{:016x}-{}", self.dispatch.store.installation(), self.job.id.0, self.round)
    }

    fn report_progress(&self, progress: Progress) {
        self.reports.set(progress);
    }

    async fn read_state(&self, key: &str) -> Result<Option<Entry>, Unavailable> {
        let patience = self.consumer.assignment.worker.manifest.limits.timeout / 4;
        self.dispatch.turns.take_before_read(&self.scope, key, &self.turns, patience).await;
        self.dispatch.store.state(&self.scope, key).await.map_err(|error| self.unavailable(&error))
    }

    async fn list_state(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<KeyPage, Unavailable> {
        self.dispatch
            .store
            .state_keys(&self.scope, prefix, after, limit)
            .await
            .map_err(|error| self.unavailable(&error))
    }

    fn prepare_job(&self, queue: &str, payload: Body, options: JobOptions) -> Result<NewJob, EnqueueError> {
        if !self.consumer.assignment.worker.manifest.may_enqueue_to(queue) {
            let queue = quoted(queue);
            return Err(EnqueueError::Denied(format!(
                "worker \"{}\" may not enqueue to {queue}; to allow it, add to its manifest:\n[allow]\nqueues = [{queue}]",
                self.scope.worker
            )));
        }
        let known = self.dispatch.definitions.known(&self.scope.namespace);
        let target = known.and_then(|known| Ok(known.declared_queue(queue)?.id()));
        let target = target.map_err(|missing| EnqueueError::Denied(missing.to_string()))?;
        let (store, now) = (&self.dispatch.store, self.now());
        let options = JobOptions { connection: self.job.connection.clone(), ..options };
        NewJob::new(JobId(store.mint(now)), target, payload, options, Some(self.job.lineage_of_children()), now)
            .map_err(EnqueueError::Bad)
    }
}
