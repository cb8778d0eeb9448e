//! How the parts of each bridge are doing on this node.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use wharfie_model::time::Time;
use wharfie_store::Store;

/// How one part of a bridge is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    /// The bridge.
    pub bridge: &'static str,
    /// The part, such as a server that it polls.
    pub part: String,
    /// Why it is unhealthy, if it is.
    pub trouble: Option<String>,
    /// Since when it has been healthy, or unhealthy.
    pub since: Time,
}

/// Takes bridges' reports, and logs each change between healthy and unhealthy.
#[derive(Clone)]
pub struct HealthBoard {
    store: Store,
    parts: Arc<Mutex<BTreeMap<(&'static str, String), Health>>>,
}

impl HealthBoard {
    pub(super) fn new(store: Store) -> Self {
        Self { store, parts: Arc::default() }
    }

    /// Notes that a part works, or its `trouble`, which must hold no secret.
    pub fn report(&self, bridge: &'static str, part: &str, trouble: Option<String>) {
        let now = self.store.now();
        let mut parts = self.parts.lock();
        let healthy = || Health { bridge, part: part.to_owned(), trouble: None, since: now };
        let health = parts.entry((bridge, part.to_owned())).or_insert_with(healthy);
        if health.trouble.is_some() != trouble.is_some() {
            health.since = now;
            match &trouble {
                Some(cause) => tracing::warn!(bridge, part, cause, "unhealthy"),
                None => tracing::info!(bridge, part, "healthy again"),
            }
        }
        health.trouble = trouble;
    }

    /// Drops a part that no longer exists.
    pub fn forget(&self, bridge: &'static str, part: &str) {
        self.parts.lock().remove(&(bridge, part.to_owned()));
    }

    /// Every part, by bridge and name.
    pub fn all(&self) -> Vec<Health> {
        self.parts.lock().values().cloned().collect()
    }
}
