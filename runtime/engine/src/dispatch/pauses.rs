//! The pauses that upstreams ask for with `Retry-After`. They are stored, so they hold on every
//! node and through a restart.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use wharfie_model::{change::Change, name::Scope, state::Write, time::Time};
use wharfie_store::Store;

/// How soon a pause that another node has been told of is noticed.
const FRESH_FOR: Duration = Duration::from_millis(500);
/// A wildcard upstream has any number of targets, so at this many all are forgotten, to be read again.
const MOST_KNOWN: usize = 10_000;

/// Whose pause it is, when that tenant's namespace was made, and the target. A node may never see the time between
/// two namespaces of one name.
type Key = (Scope, Option<Time>, String);

pub(crate) struct Pauses {
    store: Store,
    known: Mutex<HashMap<Key, Known>>,
}

#[derive(Clone, Copy, Default)]
struct Known {
    until: Option<Time>,
    read_at: Option<Time>,
}

impl Pauses {
    pub fn new(store: Store) -> Self {
        Self { store, known: Mutex::default() }
    }

    /// When the pause of `target` ends for `scope`, if there is one.
    pub async fn until(&self, scope: &Scope, founded: Option<Time>, target: &str) -> Option<Time> {
        let (key, now) = ((scope.clone(), founded, target.to_owned()), self.store.now());
        let mut known = self.known.lock().get(&key).copied().unwrap_or_default();
        if known.read_at.is_none_or(|read_at| now.since(read_at) > FRESH_FOR) {
            // Without the store the call goes ahead, and at worst the upstream asks again.
            let (scope, name) = place(scope, target);
            let stored = self.store.state(&scope, &name).await.ok().flatten();
            known = self.note(key, Known { until: stored.and_then(|entry| entry.expires_at), read_at: Some(now) });
        }
        known.until.filter(|until| *until > now)
    }

    /// Pauses `target` for `length`, unless it is paused for longer already.
    pub async fn begin(&self, scope: &Scope, founded: Option<Time>, target: &str, length: Duration) -> Time {
        let until = self.store.now() + length;
        let known = self.note((scope.clone(), founded, target.to_owned()), Known { until: Some(until), read_at: None });
        if known.until == Some(until) && !length.is_zero() {
            let (scope, name) = place(scope, target);
            let note = Write::Set { value: bytes::Bytes::new(), expires_in: Some(length) };
            if let Err(error) = self.store.commit(Change::write(scope, name, note)).await {
                tracing::debug!("cannot tell other nodes of an upstream's pause: {error}");
            }
        }
        known.until.unwrap_or(until)
    }

    fn note(&self, key: Key, news: Known) -> Known {
        let mut all = self.known.lock();
        if all.len() >= MOST_KNOWN {
            all.clear();
        }
        let known = all.entry(key).or_default();
        *known = Known { until: known.until.max(news.until), read_at: known.read_at.max(news.read_at) };
        *known
    }
}

fn place(scope: &Scope, target: &str) -> (Scope, String) {
    let name = format!("{}/{target}", scope.connection.as_deref().unwrap_or_default());
    (Scope::reserved(scope.namespace.clone(), scope.worker.clone(), "pauses"), name)
}
