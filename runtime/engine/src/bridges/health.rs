//! How the parts of each bridge are doing on this node.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use wharfie_model::{cut, time::Time};
use wharfie_store::Store;

const RECENT_EVENTS: usize = 20;
const DETAIL_BYTES: usize = 500;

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
    /// How often each kind of thing has happened since the part began.
    pub counts: BTreeMap<&'static str, u64>,
    /// The last few, oldest first.
    pub recent: VecDeque<Activity>,
}

/// Something that happened in a part of a bridge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Activity {
    /// When.
    pub at: Time,
    /// What it is counted as, such as `completed`.
    pub kind: &'static str,
    /// What it concerned.
    pub detail: String,
}

impl Health {
    fn add(&mut self, at: Time, kind: &'static str, count: usize, detail: String) {
        *self.counts.entry(kind).or_default() += count as u64;
        if self.recent.len() == RECENT_EVENTS {
            self.recent.pop_front();
        }
        self.recent.push_back(Activity { at, kind, detail: cut(detail, DETAIL_BYTES) });
    }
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
        self.update(bridge, part, |health, now| {
            if health.trouble.is_some() != trouble.is_some() {
                health.since = now;
                match &trouble {
                    Some(cause) => tracing::warn!(bridge, part, cause, "unhealthy"),
                    None => tracing::info!(bridge, part, "healthy again"),
                }
                let kind = if trouble.is_some() { "unhealthy" } else { "recovered" };
                health.add(now, kind, 1, trouble.clone().unwrap_or_default());
            }
            health.trouble = trouble;
        });
    }

    /// Counts `count` things of one `kind`, and keeps them as one of the part's recent events. The
    /// `detail` must hold no secret.
    pub fn record(&self, bridge: &'static str, part: &str, kind: &'static str, count: usize, detail: String) {
        self.update(bridge, part, |health, now| health.add(now, kind, count, detail));
    }

    fn update(&self, bridge: &'static str, part: &str, change: impl FnOnce(&mut Health, Time)) {
        let (now, (counts, recent)) = (self.store.now(), Default::default());
        let healthy = || Health { bridge, part: part.to_owned(), trouble: None, since: now, counts, recent };
        change(self.parts.lock().entry((bridge, part.to_owned())).or_insert_with(healthy), now);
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
