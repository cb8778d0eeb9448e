//! What each hook has lately refused, failed at and logged.
//!
//! A node keeps its own part in memory, and saves it under a key of its own when it has changed.
//! So a flood of strangers' requests costs one write a second, and any node can show the whole.

use std::{
    cmp::Reverse,
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use wharfie_model::{
    change::Change,
    hook::{HookEvent, HookEventKind},
    limits::{ERROR_BYTES, PAGE_ENTRIES},
    name::{Name, Scope},
    state::Write,
    time::Time,
};
use wharfie_store::Store;

use super::{Endpoint, Hooks};
use crate::{Result, definitions::Definitions, status::HookCounts};

const EVENTS_OF_A_KIND: usize = 100;
const BYTES_OF_A_KIND: usize = 128 << 10;
/// How long a journal outlives its last event.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// How often one hook's refusals, or its failures, may get a line in the server's log.
const WARN_EVERY: Duration = Duration::from_secs(10);

/// What the nodes remember of a hook.
#[derive(Debug, Default)]
pub struct HookHistory {
    /// The latest events, newest first.
    pub events: Vec<HookEvent>,
    /// How many requests were refused, whether or not their events are still here.
    pub refused: u64,
    /// How many failed.
    pub failed: u64,
}

pub(super) struct Journals {
    store: Store,
    definitions: Definitions,
    /// Tells this process's keys from other nodes', and from its own before a restart.
    writer: i64,
    by_hook: Mutex<HashMap<(Scope, Name), Journal>>,
    /// Keeps an older copy from being written over a newer one.
    saving: tokio::sync::Mutex<()>,
}

/// Each kind of event has its own room, so that strangers cannot push failures out with refusals.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Journal {
    by_kind: [Recent; 3],
    #[serde(skip)]
    is_unsaved: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Recent {
    total: u64,
    events: VecDeque<Arc<HookEvent>>,
    #[serde(skip)]
    bytes: usize,
    #[serde(skip)]
    warned_at: Option<Instant>,
}

impl Recent {
    fn push(&mut self, event: Arc<HookEvent>) {
        let weight = |event: &HookEvent| {
            event.reason.as_ref().map_or(0, String::len)
                + event.logs.iter().map(|line| 64 + line.message.len()).sum::<usize>()
        };
        self.bytes += weight(&event);
        while (self.events.len() >= EVENTS_OF_A_KIND || self.bytes > BYTES_OF_A_KIND)
            && let Some(oldest) = self.events.pop_front()
        {
            self.bytes -= weight(&oldest);
        }
        self.events.push_back(event);
        self.total += 1;
    }

    fn take_turn_to_warn(&mut self) -> bool {
        self.warned_at.take_if(|at| at.elapsed() >= WARN_EVERY);
        self.warned_at.is_none() && self.warned_at.replace(Instant::now()).is_none()
    }
}

impl Journal {
    fn events(&self) -> impl DoubleEndedIterator<Item = &HookEvent> {
        self.by_kind.iter().flat_map(|recent| &recent.events).map(|event| &**event)
    }

    fn has_event_since(&self, time: Time) -> bool {
        self.by_kind.iter().filter_map(|recent| recent.events.back()).any(|event| event.at >= time)
    }
}

impl Journals {
    pub fn new(store: Store, definitions: Definitions) -> Self {
        Self {
            writer: store.mint(store.now()),
            store,
            definitions,
            by_hook: Mutex::default(),
            saving: Default::default(),
        }
    }

    pub fn note(&self, endpoint: &Endpoint, mut event: HookEvent) {
        if let Some(reason) = &mut event.reason {
            reason.truncate(reason.floor_char_boundary(ERROR_BYTES));
        }
        let (subject, event) = (subject(endpoint), Arc::new(event));
        let (should_warn, so_far) = {
            let mut by_hook = self.by_hook.lock();
            let journal = by_hook.entry(subject).or_default();
            journal.is_unsaved = true;
            let recent = &mut journal.by_kind[event.kind as usize];
            recent.push(event.clone());
            (event.kind != HookEventKind::Logged && recent.take_turn_to_warn(), recent.total)
        };
        if should_warn {
            let (namespace, worker) = (&endpoint.worker.namespace, &endpoint.worker.manifest.name);
            let verb = if event.kind == HookEventKind::Refused { "refused" } else { "failed" };
            // A trap's backtrace is left to the journal.
            let reason = event.reason.as_deref().and_then(|reason| reason.lines().next());
            tracing::warn!(
                %namespace, status = event.status, reason, so_far,
                "a hook {verb} a request; `wharfie hooks events {worker} {}` shows more", endpoint.name
            );
        }
    }

    pub async fn read(&self, endpoint: &Endpoint) -> Result<HookHistory> {
        let subject = subject(endpoint);
        let mut journals = Vec::from_iter(self.by_hook.lock().get(&subject).cloned());
        let (scope, hook) = &subject;
        let keys = self.store.state_keys(scope, &format!("{hook}/"), None, PAGE_ENTRIES).await?.keys;
        for key in keys.iter().filter(|key| **key != self.key(hook)) {
            let entry = self.store.state(scope, key).await?;
            // One that another release wrote, and this cannot read, should not hide the rest.
            journals.extend(entry.and_then(|entry| serde_json::from_slice::<Journal>(&entry.value).ok()));
        }
        let total = |kind: HookEventKind| journals.iter().map(|journal| journal.by_kind[kind as usize].total).sum();
        let mut events: Vec<_> = journals.iter().flat_map(Journal::events).rev().cloned().collect();
        events.sort_by_key(|event| Reverse(event.at));
        Ok(HookHistory { events, refused: total(HookEventKind::Refused), failed: total(HookEventKind::Failed) })
    }

    pub async fn keep_saved(self: Arc<Self>, stopping: CancellationToken) {
        while stopping.run_until_cancelled(tokio::time::sleep(SAVE_EVERY)).await.is_some() {
            self.save_changes().await;
        }
    }

    pub async fn save_changes(&self) {
        let _turn = self.saving.lock().await;
        futures_util::future::join_all(self.take_unsaved().into_iter().map(|unsaved| self.save(unsaved))).await;
    }

    /// Also forgets the journals that have expired, or whose hook is gone.
    fn take_unsaved(&self) -> Vec<((Scope, Name), Journal)> {
        let (mut unsaved, cutoff) = (Vec::new(), self.store.now().before(KEPT_FOR));
        self.by_hook.lock().retain(|subject @ (scope, hook), journal| {
            let is_declared = self.definitions.known(&scope.namespace).is_ok_and(|known| {
                known.workers.get(&scope.worker).is_some_and(|worker| worker.manifest.hooks.contains_key(hook))
            });
            if is_declared && std::mem::take(&mut journal.is_unsaved) {
                unsaved.push((subject.clone(), journal.clone()));
            }
            is_declared && journal.has_event_since(cutoff)
        });
        unsaved
    }

    async fn save(&self, (subject, journal): ((Scope, Name), Journal)) {
        let Ok(value) = serde_json::to_vec(&journal) else { return };
        let write = Write::Set { value: value.into(), expires_in: Some(KEPT_FOR) };
        let change = Change::write(subject.0.clone(), self.key(&subject.1), write);
        if self.store.commit(change).await.is_err() {
            self.by_hook.lock().entry(subject).and_modify(|journal| journal.is_unsaved = true);
        }
    }

    fn key(&self, hook: &Name) -> String {
        format!("{hook}/{}", self.writer)
    }
}

impl Hooks {
    /// What this node has counted, by namespace.
    pub(crate) fn counts(&self) -> HashMap<Name, Vec<HookCounts>> {
        let mut all = HashMap::<_, Vec<_>>::default();
        for ((scope, hook), journal) in &*self.journals.by_hook.lock() {
            let [refused, failed] =
                [HookEventKind::Refused, HookEventKind::Failed].map(|it| journal.by_kind[it as usize].total);
            let counts = HookCounts { worker: scope.worker.clone(), hook: hook.clone(), refused, failed };
            all.entry(scope.namespace.clone()).or_default().push(counts);
        }
        all
    }
}

fn subject(Endpoint { worker, name, .. }: &Endpoint) -> (Scope, Name) {
    (Scope::reserved(worker.namespace.clone(), worker.manifest.name.clone(), "hooks"), name.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(at: i64, reason_bytes: usize) -> Arc<HookEvent> {
        let reason = Some("x".repeat(reason_bytes));
        Arc::new(HookEvent { at: Time(at), kind: HookEventKind::Refused, status: 401, reason, logs: Vec::new() })
    }

    #[test]
    fn a_flood_keeps_only_its_latest_events_but_is_counted_in_full() {
        for (reason_bytes, kept) in [(10, EVENTS_OF_A_KIND), (BYTES_OF_A_KIND / 4, 4), (2 * BYTES_OF_A_KIND, 1)] {
            let mut recent = Recent::default();
            (0..500).for_each(|at| recent.push(event(at, reason_bytes)));
            assert_eq!((recent.total, recent.events.len(), recent.events[kept - 1].at), (500, kept, Time(499)));
        }
    }
}
