//! Reading queues, and what an operator sets on them.

use std::sync::Arc;

use wharfie_model::{
    definition::{Kind, QueueDefinition},
    id::QueueId,
    job::Counts,
    name::Name,
    policy::QueueSettings,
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
            .queues
            .values()
            .map(|queue| QueueStatus { queue: queue.clone(), counts: counts.remove(&queue.id()).unwrap_or_default() });
        Ok(all.filter(|status| status.queue.is_declared() || status.counts.values().any(|count| *count > 0)).collect())
    }

    /// One queue.
    pub async fn get(&self, namespace: &Name, name: &str) -> Result<QueueStatus> {
        self.status(self.definitions.current(namespace).await?.queue(name)?.clone()).await
    }

    /// Declares a queue if need be, and replaces the settings that override its manifest.
    pub async fn set_overrides(&self, namespace: &Name, name: &Name, overrides: QueueSettings) -> Result<QueueStatus> {
        let overrides = &overrides;
        let decide = |known: Arc<Namespace>| async move {
            let before = known.queues.get(name);
            let id = before.map_or_else(|| QueueId(self.store.mint(self.store.now())), |queue| queue.id());
            let definition = QueueDefinition { id, overrides: Some(overrides.clone()) };
            let mut edit = Edit::default();
            edit.put(Kind::Queue, name, &definition)?;
            Ok((edit, Queue::new(name.clone(), definition, before.and_then(|queue| queue.worker.clone()))))
        };
        self.status(self.definitions.edit(namespace, decide).await?).await
    }

    async fn status(&self, queue: Arc<Queue>) -> Result<QueueStatus> {
        let counts = self.store.counts(&[queue.id()]).await?.remove(&queue.id()).unwrap_or_default();
        Ok(QueueStatus { queue, counts })
    }
}
