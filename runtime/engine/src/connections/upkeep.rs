//! What follows a change to a connection: releasing its parked jobs, and clearing a deleted one away.
//!
//! Every node does both, for each change that it hears of and for all connections as it starts, so a
//! crash only puts them off.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;
use wharfie_model::{
    change::Change, connection::ConnectionDefinition, job::JobState, life::Event, limits::PAGE_ENTRIES, name::Scope,
    state::Version, wait::Awaited,
};

use super::{Connections, edit_of};
use crate::{
    Action, Connection, JobQuery, Result,
    access::Actor,
    catalog::{Catalog, Namespace},
    definitions::Edit,
};

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Changes come in bursts, and each pass asks the store.
const BETWEEN_PASSES: Duration = Duration::from_millis(20);
/// The reserved scopes of a worker's in which a connection's keys start with its name and a slash.
const RESERVED_SCOPES: [&str; 2] = ["pauses", crate::oauth::CONSENTS_SCOPE];

/// What stays of a deleted connection until it is cleared away.
pub(crate) fn tombstone(definition: &ConnectionDefinition) -> ConnectionDefinition {
    let (config, secrets, upstream_urls, destination) = Default::default();
    ConnectionDefinition { is_deleted: true, config, secrets, upstream_urls, destination, ..definition.clone() }
}

impl Connections {
    pub(super) async fn keep_up(self) {
        // A long clearing must hold up no release.
        tokio::join!(
            self.follow(|before, catalog| self.release_opened(before, catalog)),
            self.follow(|_, catalog| self.clear_departed(catalog))
        );
    }

    /// Has `pass` deal with each new catalog, beside the last one that it dealt with.
    async fn follow<F: Future<Output = Result<()>>>(&self, pass: impl Fn(Arc<Catalog>, Arc<Catalog>) -> F) {
        let (mut catalogs, mut before) = (self.definitions.subscribe(), Arc::<Catalog>::default());
        loop {
            let catalog = catalogs.borrow_and_update().clone();
            if let Err(error) = pass(before.clone(), catalog.clone()).await {
                tracing::warn!("cannot follow a change to connections: {error}");
                sleep(RETRY_AFTER).await;
                continue;
            }
            before = catalog;
            sleep(BETWEEN_PASSES).await;
            if catalogs.changed().await.is_err() {
                return;
            }
        }
    }

    async fn release_opened(&self, before: Arc<Catalog>, catalog: Arc<Catalog>) -> Result<()> {
        for (namespace, known) in &catalog.namespaces {
            let earlier = before.namespaces.get(namespace).map(|known| &known.connections);
            // One that has changed, and is open in both, may have been closed in between.
            let opened = known.connections.changed_since(earlier).filter(|it| it.definition.is_open());
            let subjects = Vec::from_iter(opened.map(|connection| connection.awaited()));
            for awaited in self.jobs.store.awaited(&subjects).await? {
                let Awaited::Connection(_, name) = awaited else { continue };
                while self.parking(namespace, name).is_none() && self.release_some(awaited).await? {}
            }
        }
        Ok(())
    }

    /// Says whether there were any.
    async fn release_some(&self, awaited: &Awaited) -> Result<bool> {
        let store = &self.jobs.store;
        let waiters = store.waiters(awaited, PAGE_ENTRIES).await?.into_iter();
        let answers = join_all(waiters.map(|job| store.commit(Change::event(job, Event::Released(awaited.clone())))));
        Ok(!answers.await.into_iter().collect::<Result<Vec<_>, _>>()?.is_empty())
    }

    async fn clear_departed(&self, catalog: Arc<Catalog>) -> Result<()> {
        for connection in Vec::from_iter(catalog.namespaces.values().flat_map(|known| known.departed.values())) {
            self.clear_away(connection).await?;
        }
        Ok(())
    }

    /// Cancels a deleted connection's jobs, removes its state, and then frees its name.
    pub(super) async fn clear_away(&self, connection: &Connection) -> Result<()> {
        // Its jobs may be in queues that the present caller's token does not reach.
        Actor::part("server").perform(Box::pin(self.clear_everywhere(connection))).await
    }

    async fn clear_everywhere(&self, connection: &Connection) -> Result<()> {
        let Connection { namespace, name, definition } = connection;
        let is_departed =
            |known: &Namespace| known.departed.get(name).is_some_and(|it| it.definition.id == definition.id);
        let store = &self.jobs.store;
        // Another node may finish first, and a new connection take the name. All that is its own comes
        // after a moment at which this one is still there.
        loop {
            let cutoff = store.now();
            if !is_departed(&*self.definitions.current(namespace).await?) {
                return Ok(());
            }
            let query = JobQuery { connection: Some(name), until: Some(cutoff), ..JobQuery::default() };
            // A job may enqueue another, or move to a state that the walk has passed.
            if self.jobs.act_on_all(namespace, query, Action::Cancel).await? == 0 {
                self.free_keys(connection, query).await?;
                break;
            }
        }
        // What is still parked came from the connection, and is another consumer's to deal with.
        while self.release_some(&connection.awaited()).await? {}

        let before = Version(store.mint(store.now()));
        if !is_departed(&*self.definitions.current(namespace).await?) {
            return Ok(());
        }
        let reserved = RESERVED_SCOPES.map(|subject| {
            (Scope::reserved(namespace.clone(), definition.worker.clone(), subject), format!("{name}/"))
        });
        for (scope, prefix) in [(connection.scope(), String::new())].into_iter().chain(reserved) {
            while let keys = store.state_under(&scope, &prefix, before, PAGE_ENTRIES).await?
                && !keys.is_empty()
            {
                store.commit(Change::DropState(keys, before)).await??;
            }
        }
        let forget = |known: Arc<Namespace>| async move {
            Ok((if is_departed(&known) { edit_of(name, None) } else { Edit::default() }, ()))
        };
        self.definitions.edit(namespace, forget).await
    }

    /// Deletes the failed jobs that could hold a key against a new connection of the same name.
    async fn free_keys(&self, connection: &Connection, of_connection: JobQuery<'_>) -> Result<()> {
        let known = self.definitions.known(&connection.namespace)?;
        for queue in Vec::from_iter(known.queues.values().filter(|queue| queue.policy.hold_key)) {
            for state in [JobState::Dead, JobState::Cancelled] {
                let query = JobQuery { queue: Some(&queue.name), state: Some(state), ..of_connection };
                self.jobs.act_on_all(&connection.namespace, query, Action::Delete).await?;
            }
        }
        Ok(())
    }
}
