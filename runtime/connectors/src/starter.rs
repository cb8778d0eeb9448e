//! Wakes each connection that is new or has changed.
//!
//! The wake-up commits with a digest of the definition that it was for, so any node can tell that one
//! is owed, even after a crash.

use std::{collections::BTreeSet, pin::pin, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::try_join_all};
use tokio::time::{Instant, sleep, sleep_until};
use wharfie_engine::{Connection, Result, Seen};
use wharfie_model::{
    change::{Change, Refusal},
    name::Name,
};

use crate::{
    Connectors,
    notes::{Notes, STARTED, digest, encode},
    work::Work,
};

const CONNECTIONS_AT_ONCE: usize = 500;
const RETRY_AFTER: Duration = Duration::from_millis(250);
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_secs(3);

impl Connectors {
    pub(crate) async fn start_connections(self) {
        let mut changes = pin!(self.engine.bridges.definition_changes());
        // A namespace that is at a quota is tried again by itself, so that it costs the others nothing.
        let (mut seen, mut full, mut look_at) = (Seen::default(), BTreeSet::new(), Instant::now());
        loop {
            tokio::select! {
                change = changes.next() => {
                    let Some(()) = change else { return };
                    let refused;
                    (seen, refused) = self.start_since(&seen, |_| true).await;
                    full.extend(refused);
                }
                () = sleep_until(look_at), if !full.is_empty() => {
                    full = self.start_since(&Seen::default(), |namespace| full.contains(namespace)).await.1;
                    look_at = Instant::now() + LOOK_FOR_ROOM_EVERY;
                }
            }
        }
    }

    /// Tries until only quotas are in the way.
    async fn start_since(&self, seen: &Seen, is_wanted: impl Fn(&Name) -> bool) -> (Seen, BTreeSet<Name>) {
        loop {
            let (mut changed, with_them) = self.sources.connections_since(seen);
            changed.retain(|connection| is_wanted(&connection.namespace));
            match self.start_all(&changed).await {
                Ok(full) => return (with_them, full),
                Err(error) => tracing::debug!("cannot start connections yet: {error}"),
            }
            sleep(RETRY_AFTER).await;
        }
    }

    /// Gives the namespaces whose quotas refused some.
    async fn start_all(&self, connections: &[Arc<Connection>]) -> Result<BTreeSet<Name>> {
        let (mut full, mut refused) = (BTreeSet::new(), Ok(()));
        for connections in connections.chunks(CONNECTIONS_AT_ONCE) {
            let notes = Vec::from_iter(connections.iter().map(|connection| Notes::of(connection)));
            let stored =
                self.sources.states(&Vec::from_iter(notes.iter().map(|notes| (&notes.scope, STARTED)))).await?;
            let (mut commits, mut namespaces) = (Vec::new(), Vec::new());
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
                namespaces.push(&connection.namespace);
            }
            for (verdict, namespace) in try_join_all(commits).await?.into_iter().zip(namespaces) {
                match verdict {
                    Ok(_) => {}
                    Err(Refusal::OverQuota(_)) => _ = full.insert(namespace.clone()),
                    // A conflict means that another node was first, perhaps with an older definition.
                    Err(refusal) => refused = Err(refusal),
                }
            }
        }
        Ok(refused.map(|()| full)?)
    }
}
