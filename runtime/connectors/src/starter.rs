//! Wakes each connection that is new or has changed.
//!
//! The wake-up commits with a digest of the definition that it was for, so any node can tell that one
//! is owed, even after a crash.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::try_join_all};
use wharfie_engine::{Connection, Result, Seen};
use wharfie_model::change::Change;

use crate::{
    Connectors,
    notes::{Notes, STARTED, digest, encode},
    work::Work,
};

const CONNECTIONS_AT_ONCE: usize = 500;
const RETRY_AFTER: Duration = Duration::from_millis(250);

impl Connectors {
    pub(crate) async fn start_connections(self) {
        let mut changes = pin!(self.engine.bridges.definition_changes());
        let mut seen = Seen::default();
        while changes.next().await.is_some() {
            loop {
                let (changed, with_them) = self.sources.connections_since(&seen);
                match self.start_all(&changed).await {
                    Ok(()) => {
                        seen = with_them;
                        break;
                    }
                    Err(error) => tracing::debug!("cannot start connections yet: {error}"),
                }
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn start_all(&self, connections: &[Arc<Connection>]) -> Result<()> {
        let mut refused = Ok(());
        for connections in connections.chunks(CONNECTIONS_AT_ONCE) {
            let notes = Vec::from_iter(connections.iter().map(|connection| Notes::of(connection)));
            let stored =
                self.sources.states(&Vec::from_iter(notes.iter().map(|notes| (&notes.scope, STARTED)))).await?;
            let mut commits = Vec::new();
            for ((connection, mut notes), stored) in connections.iter().zip(notes).zip(stored) {
                let current = digest(encode(&connection.definition));
                if notes.rely_on::<String>(STARTED, stored.as_ref())?.is_some_and(|started| started == current) {
                    continue;
                }
                notes.set(STARTED, &current);
                if connection.definition.is_open() {
                    notes.jobs.push(self.job(connection, &Work::WAKE_NOW)?);
                }
                commits.push(self.engine.bridges.commit(Change::Apply(notes.into_effects())));
            }
            // A conflict means that another node was first, perhaps with an older definition.
            // One namespace's quota must not keep the others' connections from starting.
            refused = refused.and(try_join_all(commits).await?.into_iter().try_for_each(|verdict| verdict.map(drop)));
        }
        Ok(refused?)
    }
}
