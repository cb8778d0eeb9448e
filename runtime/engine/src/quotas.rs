//! What namespaces hold, and the quotas that are not a commit's to apply.

use std::collections::BTreeMap;

use wharfie_model::{
    change::Refusal,
    name::Name,
    namespace::Ceilings,
    quota::{Allowance, Held, Tenancy, Tenant},
};
use wharfie_store::Store;

use crate::{
    Result,
    catalog::{Catalog, Namespace, Worker},
    definitions::Definitions,
};

/// Reads what namespaces hold.
#[derive(Clone)]
pub struct Quotas {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
}

impl Quotas {
    /// What a namespace holds. The bytes of `default` are not counted, and read as 0.
    pub async fn held(&self, namespace: &Name) -> Result<Held> {
        let known = self.definitions.current(namespace).await?;
        if known.tenant.is_some() {
            return Ok(self.store.held(&[namespace]).await?.remove(namespace).unwrap_or_default());
        }
        let counts = self.store.counts(&Vec::from_iter(known.queues_by_id.keys().copied())).await?;
        let unfinished = counts.values().flatten().filter(|(state, _)| !state.is_finished());
        Ok(Held { backlog: unfinished.map(|(_, count)| count).sum(), storage: 0 })
    }

    /// What each namespace but `default` holds, in one read.
    pub async fn held_by_tenants(&self) -> Result<BTreeMap<Name, Held>> {
        let catalog = self.definitions.catalog();
        let tenants = catalog.namespaces.iter().filter(|(_, known)| known.tenant.is_some()).map(|(name, _)| name);
        Ok(self.store.held(&Vec::from_iter(tenants)).await?.into_iter().collect())
    }
}

fn allowance(ceilings: &Ceilings) -> Allowance {
    Allowance { enqueue_rate: ceilings.enqueue_rate, backlog: ceilings.backlog, storage: ceilings.storage.0 as u64 }
}

/// The sizes of a namespace's components and manifests, by digest.
fn files(known: &Namespace) -> BTreeMap<&String, &u64> {
    known.workers.values().flat_map(|worker| &worker.definition.sizes).collect()
}

pub(crate) fn tenancy(catalog: &Catalog) -> Tenancy {
    let mut tenancy = Tenancy::default();
    for (name, known) in &catalog.namespaces {
        tenancy.queues.extend(known.queues_by_id.keys().map(|queue| (*queue, name.clone())));
        if let Some(tenant) = &known.tenant {
            let (allowance, code_bytes) = (allowance(&tenant.ceilings), files(known).into_values().sum());
            tenancy.tenants.insert(name.clone(), Tenant { created_at: tenant.created_at, allowance, code_bytes });
        }
    }
    tenancy
}

/// Refuses `bytes` more, if the namespace has no room for them.
pub(crate) async fn check_storage(store: &Store, namespace: &Name, known: &Namespace, bytes: u64) -> Result<()> {
    let Some(tenant) = &known.tenant else { return Ok(()) };
    let held = store.held(&[namespace]).await?.remove(namespace).unwrap_or_default();
    Ok(allowance(&tenant.ceilings).check_storage(held, bytes).map_err(Refusal::OverQuota)?)
}

/// Refuses a worker whose new files its namespace has no room for.
pub(crate) async fn check_files(store: &Store, known: &Namespace, worker: &Worker) -> Result<()> {
    let stored = files(known);
    let new = worker.definition.sizes.iter().filter(|(digest, _)| !stored.contains_key(digest));
    let bytes = new.map(|(_, size)| size).sum();
    check_storage(store, &worker.namespace, known, bytes).await
}
