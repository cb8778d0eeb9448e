//! Makes attempts take turns at state keys that have caused conflicts.
//!
//! Turns only spare reruns; the commit is what keeps updates from being lost. An attempt waits for
//! a key only while it holds none that sorts after it, so turns cannot deadlock.

use std::{
    collections::BTreeSet,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{sync::OwnedMutexGuard, time::timeout};
use wharfie_model::{name::Scope, state::StateChange};
use wharfie_store::{SharedTurn, Store};

/// A key stays hot for this long after attempts last met at it.
const HOT_FOR: Duration = Duration::from_secs(10);
/// A running guest stops waiting for a key that nobody has passed on for this long.
const STUCK_AFTER: Duration = Duration::from_secs(1);
/// A rerun stops waiting for other nodes after this long, since its connection may have died.
const OTHER_NODES_STUCK_AFTER: Duration = Duration::from_secs(60);
/// How many of one conflict's keys turn hot. Holding a few is enough to keep rivals apart.
const KEYS_PER_CONFLICT: usize = 16;

pub(super) struct Turns {
    store: Store,
    table: Mutex<Table>,
}

struct Table {
    hot: HashMap<Scope, HashMap<String, Arc<HotKey>>>,
    swept_at: Instant,
}

struct HotKey {
    turn: Arc<tokio::sync::Mutex<()>>,
    handovers: AtomicU64,
    /// Whether its last holder wrote it. If not, readers have no cause to line up.
    is_being_written: AtomicBool,
    contended_at: Mutex<Instant>,
}

impl HotKey {
    fn is_hot(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1 || self.contended_at.lock().elapsed() < HOT_FOR
    }

    fn try_take(&self) -> Option<OwnedMutexGuard<()>> {
        let taken = self.turn.clone().try_lock_owned().ok();
        if taken.is_none() {
            *self.contended_at.lock() = Instant::now();
        }
        taken
    }
}

type LocalTurn = (String, Arc<HotKey>, OwnedMutexGuard<()>);

/// The turns of one run, which end when this is dropped.
#[derive(Default)]
pub(super) struct HeldTurns {
    // Declared first so that other nodes are let in before this node's next in line asks again.
    shared: tokio::sync::Mutex<SharedTurn>,
    local: Mutex<Vec<LocalTurn>>,
}

impl HeldTurns {
    fn add(&self, key: &str, hot: Arc<HotKey>, turn: OwnedMutexGuard<()>) {
        hot.handovers.fetch_add(1, Relaxed);
        self.local.lock().push((key.to_owned(), hot, turn));
    }

    fn holds(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.local.lock().iter().any(|(key, ..)| is_wanted(key))
    }
}

impl Turns {
    pub fn new(store: Store) -> Self {
        Self { store, table: Mutex::new(Table { hot: HashMap::default(), swept_at: Instant::now() }) }
    }

    fn hot_key(&self, scope: &Scope, key: &str) -> Option<Arc<HotKey>> {
        self.table.lock().hot.get(scope)?.get(key).filter(|hot| hot.is_hot()).cloned()
    }

    pub fn note_conflict(&self, scope: &Scope, keys: &[String]) {
        let mut table = self.table.lock();
        if table.swept_at.elapsed() > HOT_FOR {
            table.swept_at = Instant::now();
            table.hot.retain(|_, keys| {
                keys.retain(|_, hot| hot.is_hot());
                !keys.is_empty()
            });
        }
        let hot_keys = table.hot.entry(scope.clone()).or_default();
        for key in keys.iter().take(KEYS_PER_CONFLICT) {
            let hot = hot_keys.entry(key.clone()).or_insert_with(|| {
                let contended_at = Instant::now().into();
                Arc::new(HotKey {
                    turn: Arc::default(),
                    handovers: 0.into(),
                    is_being_written: true.into(),
                    contended_at,
                })
            });
            hot.is_being_written.store(true, Relaxed);
            *hot.contended_at.lock() = Instant::now();
        }
    }

    /// Waits for each key that an earlier run conflicted on. No time-out is running yet.
    pub async fn take_before_run(&self, scope: &Scope, keys: &[String], held: &HeldTurns) {
        for key in BTreeSet::from_iter(keys) {
            let Some(hot) = self.hot_key(scope, key) else { continue };
            let turn = match hot.try_take() {
                Some(turn) => turn,
                None => hot.turn.clone().lock_owned().await,
            };
            held.add(key, hot, turn);
            _ = timeout(OTHER_NODES_STUCK_AFTER, self.store.take_turn(scope, key, &mut *held.shared.lock().await))
                .await;
        }
    }

    /// Waits for a hot key that the guest is about to read, for as long as the line moves and
    /// `patience` lasts. Without the turn the read goes ahead, at the risk of a rerun.
    pub async fn take_before_read(&self, scope: &Scope, key: &str, held: &HeldTurns, patience: Duration) {
        let Some(hot) = self.hot_key(scope, key).filter(|hot| hot.is_being_written.load(Relaxed)) else { return };
        if held.holds(|other| other >= key) {
            return;
        }
        let line_up = async {
            let mut waiting = pin!(hot.turn.clone().lock_owned());
            loop {
                let seen = hot.handovers.load(Relaxed);
                match timeout(STUCK_AFTER, &mut waiting).await {
                    Ok(turn) => return Some(turn),
                    Err(_) if hot.handovers.load(Relaxed) == seen => return None,
                    Err(_) => {}
                }
            }
        };
        let turn = match hot.try_take() {
            Some(turn) => Some(turn),
            None => timeout(patience, line_up).await.ok().flatten(),
        };
        if let Some(turn) = turn {
            held.add(key, hot.clone(), turn);
            let mut shared = held.shared.lock().await;
            _ = timeout(STUCK_AFTER.min(patience), self.store.take_turn(scope, key, &mut shared)).await;
        }
    }

    /// Takes the hot keys that `change` reads and writes. If it is another attempt's turn at one,
    /// names it: committing now would spoil that attempt, again and again if it is a slow one.
    pub fn take_before_commit(&self, change: Option<&StateChange>, held: &HeldTurns) -> Option<String> {
        let writes = change.map_or(&[][..], |change| &change.writes);
        let is_written = |key: &String| writes.binary_search_by(|(written, _)| written.cmp(key)).is_ok();
        for (key, hot, _) in held.local.lock().iter() {
            hot.is_being_written.store(is_written(key), Relaxed);
        }
        let StateChange { scope, reads, .. } = change?;
        for key in reads.iter().map(|(key, _)| key).filter(|key| is_written(key)) {
            let Some(hot) = self.hot_key(scope, key).filter(|_| !held.holds(|other| other == key)) else { continue };
            match hot.try_take() {
                Some(turn) => held.add(key, hot, turn),
                None => return Some(key.clone()),
            }
        }
        None
    }
}
