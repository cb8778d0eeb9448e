//! Reading queues, and what an operator sets on them.

use std::sync::Arc;

use wharfie_model::{
    BadInput, definition::QueueDefinition, id::QueueId, job::Counts, name::Name, policy::QueueSettings,
};
use wharfie_store::Store;

use crate::{
    Result,
    catalog::{Namespace, Queue},
    definitions::{Definitions, Edit},
};

/// Reads and configures queues.
#[derive(Clone)]
pub struct Queues {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
}

/// A queue and what it holds.
pub struct QueueStatus {
    /// The queue.
    pub queue: Arc<Queue>,
    /// Its jobs, by state.
    pub counts: Counts,
}

impl Queues {
    /// Every queue that is declared or still holds jobs, by name.
    pub async fn list(&self, namespace: &Name) -> Result<Vec<QueueStatus>> {
        let known = self.definitions.current(namespace).await?;
        let mut counts = self.store.counts(&Vec::from_iter(known.queues_by_id.keys().copied())).await?;
        let all = known
            .reached_queues()
            .map(|queue| QueueStatus { queue: queue.clone(), counts: counts.remove(&queue.id()).unwrap_or_default() });
        Ok(all.filter(|status| status.queue.is_declared() || status.counts.values().any(|count| *count > 0)).collect())
    }

    /// One queue.
    pub async fn get(&self, namespace: &Name, name: &str) -> Result<QueueStatus> {
        self.status(self.definitions.current(namespace).await?.queue(name)?.clone()).await
    }

    /// Declares a queue if need be, and replaces the settings that override its manifest.
    pub async fn set_overrides(&self, namespace: &Name, name: &Name, overrides: QueueSettings) -> Result<QueueStatus> {
        self.amend(namespace, name, |_| overrides.clone()).await
    }

    /// Declares a queue if need be, and replaces its overrides with what `amend` makes of them.
    pub async fn amend(
        &self,
        namespace: &Name,
        name: &Name,
        amend: impl Fn(QueueSettings) -> QueueSettings,
    ) -> Result<QueueStatus> {
        self.change(namespace, name, |known| {
            let before = known.queues.get(name).map(|queue| queue.definition.clone());
            let before = before.unwrap_or_else(|| QueueDefinition::new(QueueId(self.store.mint(self.store.now()))));
            Ok(QueueDefinition { overrides: Some(amend(before.overrides.unwrap_or_default())), ..before })
        })
        .await
    }

    /// Replaces a declared queue's overrides with what `revise` makes of them.
    pub async fn revise(
        &self,
        namespace: &Name,
        name: &Name,
        revise: impl Fn(&QueueSettings) -> Result<QueueSettings, BadInput>,
    ) -> Result<QueueStatus> {
        self.change(namespace, name, |known| {
            let before = known.declared_queue(name)?.definition.clone();
            Ok(QueueDefinition { overrides: Some(revise(&before.overrides.unwrap_or_default())?), ..before })
        })
        .await
    }

    /// Drops a queue's overrides. Unless a worker consumes it, it then takes no more jobs.
    pub async fn undeclare(&self, namespace: &Name, name: &Name) -> Result<QueueStatus> {
        self.change(namespace, name, |known| {
            Ok(QueueDefinition { overrides: None, ..known.declared_queue(name)?.definition.clone() })
        })
        .await
    }

    /// Stops a queue's jobs from starting, or lets them again. It takes new ones either way.
    pub async fn set_paused(&self, namespace: &Name, name: &Name, is_paused: bool) -> Result<QueueStatus> {
        self.change(namespace, name, |known| {
            Ok(QueueDefinition { is_paused, ..known.declared_queue(name)?.definition.clone() })
        })
        .await
    }

    async fn change(
        &self,
        namespace: &Name,
        name: &Name,
        define: impl Fn(&Namespace) -> Result<QueueDefinition>,
    ) -> Result<QueueStatus> {
        let decide = |known: Arc<Namespace>| {
            std::future::ready(define(&known).map(|definition| {
                let worker = known.queues.get(name).and_then(|queue| queue.worker.clone());
                let queue =
                    Queue::new(namespace.clone(), name.clone(), definition.clone(), worker, known.tenant.as_deref());
                let require_drained = Vec::from_iter((!queue.is_declared()).then(|| queue.id()));
                (Edit { queues: vec![(name.clone(), definition)], require_drained, ..Edit::default() }, queue)
            }))
        };
        self.status(self.definitions.edit(namespace, decide).await?).await
    }

    async fn status(&self, queue: Arc<Queue>) -> Result<QueueStatus> {
        let counts = self.store.counts(&[queue.id()]).await?.remove(&queue.id()).unwrap_or_default();
        Ok(QueueStatus { queue, counts })
    }
}
