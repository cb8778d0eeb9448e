//! Frees the keys that were held back under rules which have since changed.
//!
//! Each set of rules that may be holding keys has a note in the store until they are freed, so a
//! stop in the middle only puts that off.

use std::collections::BTreeSet;

use tokio::time::sleep;
use wharfie_model::{
    change::Change,
    id::QueueId,
    name::{Name, Scope},
    state::Write,
};
use wharfie_store::Store;

use super::{POLL, ROWS_PER_PASS};
use crate::{Result, catalog::Catalog, definitions::Definitions};

pub(super) async fn follow(store: &Store, definitions: &Definitions) {
    let mut catalogs = definitions.subscribe();
    let mut before = BTreeSet::new();
    loop {
        let in_force = notes(&catalogs.borrow_and_update());
        while catch_up(store, &before, &in_force).await.is_err() {
            sleep(POLL).await;
        }
        before = in_force;
        if catalogs.changed().await.is_err() {
            return;
        }
    }
}

/// One for each queue whose rules can hold a key back.
fn notes(catalog: &Catalog) -> BTreeSet<String> {
    let queues = catalog.namespaces.values().flat_map(|known| known.queues.values());
    let holding = queues.filter(|queue| queue.policy.hold_key || queue.policy.key_rate.is_some());
    let notes = holding.map(|queue| {
        let rate = queue.policy.key_rate.map(|rate| rate.to_string()).unwrap_or_default();
        format!("{} {} {rate}", queue.id().0, queue.policy.hold_key)
    });
    notes.collect()
}

/// Another node may have freed the keys of the rules that this one had `before` while this one was
/// still applying them, so those are gone through whatever the store says.
async fn catch_up(store: &Store, before: &BTreeSet<String>, in_force: &BTreeSet<String>) -> Result<()> {
    let scope = Scope::of_server(Name::default_namespace(), "key-rules");
    let stored = BTreeSet::from_iter(store.state_keys(&scope, "", None, usize::MAX - 1).await?.keys);
    let write = |note: &String, write: Write| store.commit(Change::write(scope.clone(), note.clone(), write));
    for note in in_force.difference(&stored) {
        write(note, Write::Set { value: bytes::Bytes::new(), expires_in: None }).await??;
    }
    for note in (&stored | before).difference(in_force) {
        if let Some(queue) = note.split(' ').next().and_then(|id| id.parse().ok()) {
            reconsider_keys(store, QueueId(queue)).await?;
        }
        write(note, Write::Delete).await??;
    }
    Ok(())
}

async fn reconsider_keys(store: &Store, queue: QueueId) -> Result<()> {
    let mut after = String::new();
    loop {
        let mut keys = store.heads(queue, &after, ROWS_PER_PASS).await?;
        let heads = store.summaries(&Vec::from_iter(keys.iter().filter_map(|(_, head)| *head))).await?;
        store.commit(Change::Reconsider(heads.iter().map(|head| head.job.reference()).collect())).await??;
        let Some((last, _)) = keys.pop() else { return Ok(()) };
        after = last;
    }
}
