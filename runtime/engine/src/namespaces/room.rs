//! How many definitions a tenant may have. Every node holds them all in memory.
//!
//! Only growth is refused, so a namespace that is past a lowered ceiling can still change and shrink.

use std::{collections::BTreeMap, sync::Arc};

use wharfie_model::{
    definition::{Document, Kind},
    limits::{self, show_bytes},
    name::Name,
};
use wharfie_store::Store;

use crate::{Error, Result, catalog::Namespace, definitions::Edit};

/// The size of each of a tenant's documents.
#[derive(Clone, Default)]
pub(crate) struct Footprint {
    sizes: Arc<BTreeMap<(Kind, Name), usize>>,
    total: usize,
}

impl Footprint {
    pub fn with(&self, documents: &[Document]) -> Self {
        let mut next = self.clone();
        let sizes = Arc::make_mut(&mut next.sizes);
        for Document { kind, name, body, .. } in documents.iter().filter(|it| it.kind != Kind::Namespace) {
            let key = (*kind, name.clone());
            next.total -= sizes.remove(&key).unwrap_or(0);
            if let Some(body) = body {
                next.total += body.len();
                sizes.insert(key, body.len());
            }
        }
        next
    }
}

impl Namespace {
    /// Refuses `documents` if they take a tenant's definitions past their limit in bytes.
    pub fn check_footprint(&self, documents: &[Document]) -> Result<()> {
        if self.tenant.is_none() {
            return Ok(());
        }
        let (total, most) = (self.footprint.with(documents).total, limits::TENANT_DEFINITION_BYTES);
        if total <= most.max(self.footprint.total) {
            return Ok(());
        }
        Err(Error::Forbidden(format!(
            "the namespace's secrets, connections and settings would take {total} bytes, past the limit of {}; \
             delete some, or keep large values in state",
            show_bytes(most)
        )))
    }
}

/// Refuses an edit that would give a tenant too many things of one kind. In any namespace with many
/// queues, a new one has those forgotten that were dropped and hold nothing.
pub(crate) async fn make_room(store: &Store, before: &Namespace, edit: &mut Edit) -> Result<()> {
    let new_queues = edit.queues.iter().filter(|(name, _)| !before.queues.contains_key(name)).count();
    if new_queues > 0 && before.queues.len() + new_queues > limits::TENANT_QUEUES {
        forget_empty_queues(store, before, edit).await?;
    }
    let Some(tenant) = &before.tenant else { return Ok(()) };
    let most_workers = tenant.ceilings.workers as usize;
    if let Some((name, Some(worker))) = &edit.worker {
        let had = before.workers.get(name).map(|it| it.definition.versions.len());
        if had.is_none() && before.workers.len() >= most_workers {
            return Err(Error::Forbidden(format!(
                "the namespace would have {} workers, past its `workers` ceiling of {most_workers}; \
                 delete one, or have the operator raise the ceiling",
                before.workers.len() + 1
            )));
        }
        let added = worker.definition.versions.len().saturating_sub(had.unwrap_or(0));
        let remedy = "delete the worker, or deploy it under another name";
        check("versions of one worker", had.unwrap_or(0), added, limits::TENANT_WORKER_VERSIONS, remedy)?;
    }
    let added = edit.secrets.iter().filter(|(name, it)| it.is_some() && !before.secrets.contains_key(name)).count();
    check("secrets", before.secrets.len(), added, limits::TENANT_SECRETS, "delete one")?;

    let is_known = |name: &Name| before.connections.get(name).is_some() || before.departed.contains_key(name);
    let added = edit.connections.iter().filter(|(name, it)| it.is_some() && !is_known(name)).count();
    let had = before.connections.count() + before.departed.len();
    check("connections", had, added, limits::TENANT_CONNECTIONS, "delete one")?;

    let most = limits::TENANT_QUEUES.max(most_workers * limits::TENANT_QUEUES_PER_WORKER);

    let had = before.queues.len() - edit.forgotten_queues.len();
    check("queues", had, new_queues, most, "drop one, and delete its finished jobs")
}

async fn forget_empty_queues(store: &Store, before: &Namespace, edit: &mut Edit) -> Result<()> {
    let is_edited = |name: &Name| {
        edit.queues.iter().any(|(edited, _)| edited == name)
            || matches!(&edit.worker, Some((_, Some(worker))) if worker.manifest.queues.contains_key(name))
    };
    let dropped = before.queues.values().filter(|it| !it.is_declared() && it.definition.deleted_worker.is_none());
    let dropped = Vec::from_iter(dropped.filter(|queue| !is_edited(&queue.name)).map(|queue| queue.id()));
    for (id, counts) in store.counts(&dropped).await? {
        if counts.values().all(|count| *count == 0) {
            edit.forgotten_queues.push(before.queues_by_id[&id].name.clone());
        }
    }
    Ok(())
}

fn check(what: &str, had: usize, added: usize, most: usize, remedy: &str) -> Result<()> {
    if added == 0 || had + added <= most {
        return Ok(());
    }
    let total = had + added;
    Err(Error::Forbidden(format!("the namespace would have {total} {what}, past the limit of {most}; {remedy}")))
}
