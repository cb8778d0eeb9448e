//! Instances that are kept from one job to the next, for workers that opt in.
//!
//! Only the guest's own memory passes on. The host's side is made anew for each job: see [`Guest::vacate`].

use std::{
    collections::VecDeque,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use wasmtime::Store;
use wharfie_model::id::JobId;

use crate::{capability::TaskWorker, guest::Guest};

/// An instance that has had no job for this long is dropped, at the next sweep.
const MOST_IDLE: Duration = Duration::from_secs(30);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
/// How many jobs are remembered as needing a fresh instance.
const MOST_DEMANDING: usize = 1024;

/// A set of jobs that may share instances. Each must run the same program, with the same grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Circle(u64);

impl Circle {
    /// One that differs from all others.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// An instance between two jobs.
pub(crate) struct Used {
    pub store: Store<Guest>,
    pub exports: TaskWorker,
    pub circle: Circle,
    /// How many jobs it has run.
    pub jobs: u32,
}

/// An instance whose job is done. It is dropped with this, unless it is kept.
pub struct Reusable(Box<Used>, Unshelved);

/// Counts an instance's bytes while its outcome commits.
struct Unshelved(Arc<Shelf>, usize);

impl Drop for Unshelved {
    fn drop(&mut self) {
        self.0.unshelved_bytes.fetch_sub(self.1, Relaxed);
    }
}

impl Reusable {
    pub(crate) fn new(used: Used, shelf: &Arc<Shelf>) -> Self {
        let bytes = used.store.data().meter.bytes();
        shelf.unshelved_bytes.fetch_add(bytes, Relaxed);
        Self(Box::new(used), Unshelved(shelf.clone(), bytes))
    }

    /// Lets a later job have it. Call this once the outcome is sure to stand, since the guest may
    /// remember what it wrote.
    pub fn keep(self) {
        let Self(used, unshelved) = self;
        unshelved.0.put(used, unshelved.1);
    }
}

impl fmt::Debug for Reusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reusable").field("jobs", &self.0.jobs).finish_non_exhaustive()
    }
}

/// A node's idle instances. When it is full, those that have waited longest give way.
pub(crate) struct Shelf {
    most_instances: usize,
    most_bytes: usize,
    unshelved_bytes: AtomicUsize,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    /// The oldest comes first.
    idle: VecDeque<Idle>,
    bytes: usize,
    demanding: VecDeque<JobId>,
}

struct Idle {
    circle: Circle,
    since: Instant,
    bytes: usize,
    used: Box<Used>,
}

impl Stock {
    /// The caller drops them, outside the lock.
    fn remove_oldest_while(&mut self, must_go: impl Fn(&Self, &Idle) -> bool) -> Vec<Idle> {
        let mut removed = Vec::new();
        while self.idle.front().is_some_and(|oldest| must_go(self, oldest)) {
            removed.extend(self.idle.pop_front().inspect(|oldest| self.bytes -= oldest.bytes));
        }
        removed
    }
}

impl Shelf {
    pub fn new(most_instances: usize, most_bytes: usize) -> Self {
        Self { most_instances, most_bytes, unshelved_bytes: AtomicUsize::new(0), stock: Mutex::default() }
    }

    /// Takes the circle's latest instance, so that those which are not needed come to expire.
    pub fn take(&self, circle: Circle, job: JobId) -> Option<Used> {
        let mut stock = self.stock.lock();
        if let Some(place) = stock.demanding.iter().position(|demanding| *demanding == job) {
            stock.demanding.remove(place);
            return None;
        }
        let place = stock.idle.iter().rposition(|idle| idle.circle == circle)?;
        let idle = stock.idle.remove(place)?;
        stock.bytes -= idle.bytes;
        Some(*idle.used)
    }

    /// Has the next run of `job` on this node get a fresh instance.
    pub fn demand_fresh(&self, job: JobId) {
        let demanding = &mut self.stock.lock().demanding;
        demanding.truncate(MOST_DEMANDING - 1);
        demanding.push_front(job);
    }

    fn put(&self, used: Box<Used>, bytes: usize) {
        if bytes > self.most_bytes {
            return;
        }
        let mut stock = self.stock.lock();
        stock.bytes += bytes;
        stock.idle.push_back(Idle { circle: used.circle, since: Instant::now(), bytes, used });
        let _removed = stock
            .remove_oldest_while(|stock, _| stock.idle.len() > self.most_instances || stock.bytes > self.most_bytes);
        drop(stock);
    }

    /// Drops instances until the rest fit in `room`, and says how many bytes those take.
    pub fn fit_in(&self, room: usize) -> usize {
        let unshelved = self.unshelved_bytes.load(Relaxed);
        let mut stock = self.stock.lock();
        let (_removed, bytes) = (stock.remove_oldest_while(|stock, _| stock.bytes + unshelved > room), stock.bytes);
        drop(stock);
        bytes + unshelved
    }

    /// Drops the instances that have waited too long, until the future is dropped.
    pub async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let _removed = self.stock.lock().remove_oldest_while(|_, oldest| oldest.since.elapsed() > MOST_IDLE);
        }
    }
}
