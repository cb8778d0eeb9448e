//! Whose figures are whose, also for a namespace that has just been deleted or made anew.

use std::{collections::BTreeSet, fmt, sync::Arc};

use wharfie_model::{id::QueueId, name::Name, time::Time};

use crate::{
    Queue, Worker,
    catalog::{Catalog, Namespace},
};

/// One life of a namespace. A later namespace of the same name is another owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    /// Its name.
    pub namespace: Name,
    /// When it was made. `default` never was.
    pub created_at: Option<Time>,
}

impl Owner {
    pub(crate) fn of(namespace: &Name, known: &Namespace) -> Self {
        Self { namespace: namespace.clone(), created_at: known.tenant.as_ref().map(|tenant| tenant.created_at) }
    }

    /// Reads the start of a key, which [`fmt::Display`] wrote.
    pub(super) fn of_key(key: &str) -> Option<Self> {
        let mut parts = key.split('/');
        let (namespace, created_at) = (parts.next()?.parse().ok()?, Time(parts.next()?.parse().ok()?));
        Some(Self { namespace, created_at: Some(created_at).filter(|time| time.0 != 0) })
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.created_at.map_or(0, |time| time.0))
    }
}

/// It is shown each catalog before the figures that were counted up to then.
#[derive(Default)]
pub(super) struct Owners {
    /// The latest catalog, and the one before.
    catalogs: [Arc<Catalog>; 2],
    has_just_changed: bool,
    /// Runs may outlast their namespace.
    seen: BTreeSet<Owner>,
}

impl Owners {
    /// Says whether the catalog is a new one.
    pub fn follow(&mut self, catalog: &Arc<Catalog>) -> bool {
        self.has_just_changed = !Arc::ptr_eq(&self.catalogs[0], catalog);
        if !self.has_just_changed {
            return false;
        }
        self.catalogs[1] = std::mem::replace(&mut self.catalogs[0], catalog.clone());
        self.seen.extend(catalog.namespaces.iter().map(|(name, known)| Owner::of(name, known)));
        true
    }

    /// The namespace that there was when the worker's version was uploaded.
    pub fn of_worker(&self, worker: &Worker) -> Option<Owner> {
        let at = |created_at| Owner { namespace: worker.namespace.clone(), created_at };
        let lives = || self.seen.range(at(None)..=at(Some(Time::LATEST)));
        // Two nodes' clocks may differ by a little.
        lives().rfind(|life| life.created_at <= Some(worker.version.created_at)).or_else(|| lives().next()).cloned()
    }

    /// The queue as it was when its jobs ended, which may be just before their worker was deleted.
    pub fn of_queue(&self, id: QueueId) -> Option<(Owner, &Arc<Queue>)> {
        let mut found = self.catalogs.iter().filter_map(|catalog| {
            let mut namespaces = catalog.namespaces.iter();
            namespaces.find_map(|(name, known)| known.queues_by_id.get(&id).map(|it| (Owner::of(name, known), it)))
        });
        let latest = found.next()?;
        if latest.1.worker.is_some() || (latest.1.is_declared() && !self.has_just_changed) {
            return Some(latest);
        }
        found.find(|(_, earlier)| earlier.worker.is_some()).or(Some(latest))
    }
}
