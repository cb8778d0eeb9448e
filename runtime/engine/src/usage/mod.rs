//! Counting what jobs do and use: for bills, charts, rollouts and metrics.
//!
//! Runs are counted where they end, and jobs by the commits that add and end them. Both are gathered each second
//! into books, which are saved every few seconds if they have changed.

mod activity;
mod billing;
mod book;
mod owners;
mod shards;
mod totals;

use std::{ops::Deref, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use wharfie_model::{
    definition::WorkerVersion,
    id::QueueId,
    name::Name,
    shared::Shared,
    time::Time,
    usage::{Consumption, Point, Runs, Step, Sum, Traffic, VersionFigures, Window},
};
use wharfie_store::{Moves, Store};

pub use self::{
    activity::Subject,
    billing::{UsagePart, UsageQuery, UsageReport},
    owners::Owner,
    shards::Spent,
    totals::{Totals, WorkerTotals},
};
use self::{
    book::{Book, Terms},
    owners::Owners,
    shards::{Shards, Tally},
    totals::AllTotals,
};
use crate::{Loan, Queue, Result, definitions::Definitions};

const GATHER_EVERY: Duration = Duration::from_secs(1);
/// It is the shortest window's step, so that each of its points has a look at the backlog.
const SAVE_EVERY: Step = Window::Minutes.step();
/// So many small sums hold up the commit that they join by a few milliseconds.
const SUMS_PER_COMMIT: usize = 256;
/// How long the last save may hold up a shutdown.
const LAST_SAVE_TIME: Duration = Duration::from_secs(3);
const VERSIONS: Terms = Terms { step: Step::DAY, kept_for: Duration::from_hours(90 * 24), lag: Duration::ZERO };

/// Counts usage and activity, and reads them back over all nodes.
#[derive(Clone)]
pub struct Usage(Shared<Meter>);

impl Deref for Usage {
    type Target = Meter;

    fn deref(&self) -> &Meter {
        &self.0
    }
}

/// What a [`Usage`] is made of.
pub struct Meter {
    store: Store,
    definitions: Definitions,
    shards: Shards,
    /// The waits and payloads of the jobs that were lent. Their attempts are counted by the commits that end them.
    loans: Mutex<HashMap<QueueId, Runs>>,
    gathered: Mutex<(Owners, AllTotals)>,
    billing: Book<Consumption>,
    activity: Book<Point>,
    versions: Book<VersionFigures>,
    saving: tokio::sync::Mutex<()>,
}

/// Some figures, and whose they are.
struct Entry<'a> {
    owner: Owner,
    worker: Option<&'a Name>,
    queue: Option<&'a Queue>,
    traffic: &'a Traffic,
    runs: &'a Runs,
}

impl Usage {
    pub(crate) fn start(store: Store, definitions: Definitions, stopping: &CancellationToken) -> Self {
        let usage = Self(Shared::new(Meter {
            shards: Shards::default(),
            loans: Mutex::default(),
            gathered: Mutex::default(),
            billing: Book::new(store.clone(), "usage"),
            activity: Book::new(store.clone(), "activity"),
            versions: Book::new(store.clone(), "versions"),
            saving: tokio::sync::Mutex::default(),
            store,
            definitions,
        }));
        tokio::spawn(stopping.clone().run_until_cancelled_owned(usage.clone().keep_gathering()));
        tokio::spawn(usage.clone().keep_saving());
        usage
    }

    /// Counts a run of a guest. It takes no lock that another run wants.
    pub fn record(&self, spent: Spent<'_>) {
        self.shards.record(spent);
    }

    pub(crate) fn record_loans(&self, queue: &Queue, loans: &[Loan]) {
        let (mut by_queue, now) = (self.loans.lock(), self.store.now());
        for loan in loans {
            let runs = by_queue.entry(queue.id()).or_default();
            runs.bytes_in += loan.job.job.payload.bytes.len() as u64;
            runs.waits.note(loan.job.fate.standing().map_or(Duration::ZERO, |job| now.since(job.due_at)));
        }
    }

    /// The attempts of one version on all nodes: during the rollout that began at that time, or else in 90 days.
    pub async fn of_version(
        &self,
        namespace: &Name,
        worker: &Name,
        version: &WorkerVersion,
        rollout: Option<Time>,
    ) -> Result<VersionFigures> {
        self.gather();
        let start = version_key(namespace, worker, version) + &rollout.map(rollout_key).unwrap_or_default();
        let mut figures = VersionFigures::default();
        let take = |_: &str, more: &VersionFigures| {
            figures.add(more);
            Ok(())
        };
        self.versions.read(start.clone()..start + "~", take).await?;
        Ok(figures)
    }

    /// What this node has counted for `owner` since it started, up to the last [`Self::gather`].
    pub(crate) fn totals(&self, owner: &Owner) -> Totals {
        self.gathered.lock().1.0.get(owner).cloned().unwrap_or_default()
    }

    /// Enters all that has been counted since the last call.
    pub(crate) fn gather(&self) {
        let (owners, totals) = &mut *self.gathered.lock();
        let (mut moves, tallies) = (self.store.take_moves(), Vec::from_iter(self.shards.take()));
        for (queue, runs) in std::mem::take(&mut *self.loans.lock()) {
            moves.entry(queue).or_default().unversioned.add(&runs);
        }
        // Read last, so that it has every queue that the figures name.
        let (catalog, now) = (self.definitions.catalog(), self.store.now());
        let is_changed = owners.follow(&catalog);
        let mut enter = |entry: Entry<'_>| {
            self.enter_work(&entry, now);
            self.enter_activity(&entry, now);
            totals.add(&entry, now);
        };
        for (id, Moves { traffic, unversioned }) in moves {
            let Some((owner, queue)) = owners.of_queue(id) else { continue };
            // A guest's attempts are counted as they run, also those that are cut off with no version on record.
            let runs = if queue.guest().is_some() { Runs::default() } else { unversioned };
            let worker = queue.worker.as_ref().map(|worker| &worker.manifest.name);
            enter(Entry { owner, worker, queue: Some(queue), traffic: &traffic, runs: &runs });
        }
        for Tally { worker, queue, rollout, runs, replies } in tallies {
            let Some(owner) = owners.of_worker(&worker) else { continue };
            let name = &worker.manifest.name;
            enter(Entry { owner, worker: Some(name), queue: queue.as_deref(), traffic: &replies, runs: &runs });
            let start =
                version_key(&worker.namespace, name, &worker.version) + &rollout_key(rollout.unwrap_or(Time(0)));
            self.versions.add(VERSIONS, now, &runs, |stamp| start + stamp);
        }
        if is_changed {
            totals.keep_those_of(&catalog);
        }
    }

    async fn keep_gathering(self) {
        let mut catalogs = self.definitions.subscribe();
        loop {
            self.gather();
            _ = timeout(GATHER_EVERY, catalogs.changed()).await;
        }
    }

    /// It goes on while the node drains, and ends with the store.
    async fn keep_saving(self) {
        let (mut is_failing, mut peaks) = (false, HashMap::default());
        loop {
            let now = self.store.now();
            // Early in a step, so that the one before it is saved whole and only once.
            sleep((SAVE_EVERY.start_of(now) + SAVE_EVERY.0).since(now) + Duration::from_millis(10)).await;
            if self.store.is_closed() {
                return;
            }
            let saved = self.save(self.store.now()).await;
            if let (Err(error), false) = (&saved, is_failing) {
                tracing::warn!(%error, "cannot save usage; it is kept in memory until that works");
            }
            is_failing = saved.is_err();
            if let Err(error) = self.look_at_backlogs().await.and(self.look_at_storage(&mut peaks).await) {
                tracing::debug!(%error, "cannot look at backlogs and stored bytes");
            }
        }
    }

    async fn save(&self, by: Time) -> Result<()> {
        let _one_at_a_time = self.saving.lock().await;
        self.gather();
        let by = by.max(self.store.now());
        // In one commit, so that a day always equals its hours.
        self.billing.save(by, usize::MAX).await?;
        self.versions.save(by, SUMS_PER_COMMIT).await?;
        self.activity.save(by, SUMS_PER_COMMIT).await
    }

    /// Saves all that has been counted, ahead of a shutdown.
    pub async fn finish(&self) {
        if !matches!(timeout(LAST_SAVE_TIME, self.save(Time::LATEST)).await, Ok(Ok(()))) {
            tracing::warn!("the usage that was counted since its last save is lost");
        }
    }
}

/// The time of its upload tells a version from one of that number that was deleted with its worker or namespace.
fn version_key(namespace: &Name, worker: &Name, version: &WorkerVersion) -> String {
    format!("{namespace}/{worker}/{}/{}/", version.number, version.created_at.0)
}

fn rollout_key(began_at: Time) -> String {
    format!("{}/", began_at.0)
}
