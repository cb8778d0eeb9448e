//! Deleting a worker.
//!
//! The commit that deletes it leaves a note on each of its queues, which stays until its jobs are
//! cancelled and its state is gone. Every node follows those notes, so a crash only puts that off.

use std::{future::ready, sync::Arc, time::Duration};

use tokio::time::sleep;
use wharfie_model::{change::Change, definition::QueueDefinition, limits::PAGE_ENTRIES, name::Name, state::Version};

use crate::{
    Action, Error, JobQuery, Queue, Result, Workers, access::Actor, catalog::Namespace, connections::tombstone,
    definitions::Edit,
};

/// The node that deleted the worker has usually cleared up by then.
const BETWEEN_PASSES: Duration = Duration::from_secs(1);

impl Workers {
    /// Deletes a worker with its versions and its state. Its finished jobs stay. With `force`, its
    /// unfinished jobs are cancelled and its connections deleted; without, they are a reason to refuse.
    pub async fn delete(&self, namespace: &Name, name: &Name, force: bool) -> Result<()> {
        let decide = |known: Arc<Namespace>| async move {
            let queues = known.worker(name)?.manifest.queues.keys().filter_map(|queue| known.queues.get(queue));
            // A pause or an override would otherwise keep the queue taking jobs that nothing runs.
            let deleted_worker = Some((name.clone(), self.store.now()));
            let bare = |id| QueueDefinition { deleted_worker: deleted_worker.clone(), ..QueueDefinition::new(id) };
            let queues = Vec::from_iter(queues.map(|queue| (queue.name.clone(), bare(queue.id()))));
            let require_drained = queues.iter().map(|(_, queue)| queue.id).filter(|_| !force).collect();
            let connections = known.connections_of(name).map(|it| (it.name.clone(), Some(tombstone(&it.definition))));
            let connections = Vec::from_iter(connections);
            if let Some((first, _)) = connections.first().filter(|_| !force) {
                return Err(Error::Conflict(format!(
                    "worker \"{name}\" has {} connection(s), such as \"{first}\"; delete them first, or force the deletion",
                    connections.len()
                )));
            }
            let worker = Some((name.clone(), None));
            Ok((Edit { worker, queues, connections, require_drained, ..Edit::default() }, ()))
        };
        self.definitions.edit(namespace, decide).await.map_err(|error| match error {
            Error::Unfinished(cause) => Error::Unfinished(format!("{cause}, or force the deletion")),
            other => other,
        })?;
        self.clear_up(&*self.definitions.current(namespace).await?).await
    }

    pub(crate) async fn keep_clearing_up(&self) {
        let mut catalogs = self.definitions.subscribe();
        loop {
            let (catalog, mut has_failed) = (catalogs.borrow_and_update().clone(), false);
            for known in catalog.namespaces.values() {
                if let Err(error) = self.clear_up(known).await {
                    tracing::debug!("cannot clear up after a deleted worker: {error}");
                    has_failed = true;
                }
            }
            drop(catalog);
            if !has_failed && catalogs.changed().await.is_err() {
                return;
            }
            sleep(BETWEEN_PASSES).await;
        }
    }

    /// Finishes the deletions that `known` has notes of.
    pub(super) async fn clear_up(&self, known: &Namespace) -> Result<()> {
        let noted = Vec::from_iter(known.queues.values().filter(|queue| queue.definition.deleted_worker.is_some()));
        let Some(first) = noted.first() else { return Ok(()) };
        let erase_notes = |now: Arc<Namespace>| {
            let queues = noted.iter().filter_map(|then| {
                let (now, then) = (now.queues_by_id.get(&then.id())?, &then.definition);
                let erased = QueueDefinition { deleted_worker: None, ..now.definition.clone() };
                (now.definition.deleted_worker == then.deleted_worker).then(|| (now.name.clone(), erased))
            });
            ready(Ok((Edit { queues: queues.collect(), ..Edit::default() }, ())))
        };
        let clearing = async {
            for queue in &noted {
                self.clear_queue(queue).await?;
            }
            self.definitions.edit(&first.namespace, erase_notes).await
        };
        // Some may be workers that the present caller's token does not reach.
        Actor::part("server").perform(Box::pin(clearing)).await
    }

    async fn clear_queue(&self, queue: &Queue) -> Result<()> {
        let (namespace, note) = (&queue.namespace, &queue.definition.deleted_worker);
        let Some((worker, deleted_at)) = note else { return Ok(()) };
        loop {
            // Whatever a later worker or queue of the name has, it gets after this moment.
            let now = self.store.now();
            let before = Version(self.store.mint(now));
            let known = self.definitions.current(namespace).await?;
            let Some(current) = known.queues_by_id.get(&queue.id()).filter(|it| it.definition.deleted_worker == *note)
            else {
                return Ok(());
            };
            let until = Some(if current.is_declared() { *deleted_at } else { now });
            let query = JobQuery { queue: Some(&queue.name), until, ..JobQuery::default() };
            // A job may move to a state that the walk has passed.
            if self.jobs.act_on_all(namespace, query, Action::Cancel).await? > 0 {
                continue;
            }
            if !known.workers.contains_key(worker) {
                self.drop_state(namespace, worker, before).await?;
            }
            return Ok(());
        }
    }

    pub(super) async fn drop_state(&self, namespace: &Name, worker: &Name, before: Version) -> Result<()> {
        loop {
            let keys = self.store.all_state(namespace, worker, before, PAGE_ENTRIES).await?;
            if keys.is_empty() {
                return Ok(());
            }
            self.store.commit(Change::DropState(keys, before)).await??;
        }
    }
}
