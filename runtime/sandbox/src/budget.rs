//! The node's one budget of memory, and who gives way when it is short.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};
use wharfie_model::{limits::show_bytes, name::Name};

/// Accounts are charged in steps of this size, so that most growth takes no lock.
const STEP: usize = 256 << 10;
/// How long a share stays out after an eviction, and between looks at a short budget.
const PAUSE: Duration = Duration::from_millis(100);
/// While memory is plentiful, the pool is measured once in this many charges.
const CHARGES_PER_MEASURE: u64 = 256;
/// The least time between two lines in the log about evictions.
const LOG_EVERY: Duration = Duration::from_secs(10);

/// What some shares take of the budget together. It changes only under the ledger's lock.
#[derive(Default)]
pub struct PartyUsage {
    bytes: AtomicUsize,
    /// How many of them have any bytes.
    shares: AtomicUsize,
}

/// What one share takes of the budget.
#[derive(Default)]
pub struct Usage {
    /// Changed only under the ledger's lock.
    bytes: AtomicUsize,
    party: Arc<PartyUsage>,
    was_evicted: AtomicBool,
    /// The age of its last evicted attempt, or 0. Its next attempt inherits that, and so comes to
    /// be the oldest in the end, however many long jobs others keep starting.
    inherited_since: AtomicU64,
}

impl Usage {
    pub fn within(party: Arc<PartyUsage>) -> Self {
        Self { party, ..Self::default() }
    }
}

/// Why an account cannot grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// The attempt must make room for others.
    Evicted,
    /// The attempt alone needs more than the whole budget, which is this many bytes.
    NeverFits(usize),
}

/// The memory of all guests, of what the host holds for them, and of the pool's idle pages and instances.
pub struct Budget {
    total: usize,
    /// Is told how much room there is, and first lets go of the idle instances that do not fit in it.
    measure_pool: Box<dyn Fn(usize) -> usize + Send + Sync>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// By number, which is the order in which they began. An evicted attempt is struck out at once.
    attempts: BTreeMap<u64, Row>,
    charges: u64,
    charged: usize,
    pool: usize,
    /// How many parties have any bytes.
    parties: usize,
    evictions: u64,
    logged_at: Option<Instant>,
}

struct Row {
    bytes: usize,
    usage: Arc<Usage>,
    /// Its number, or that of the evicted attempt which it follows. The least is the oldest.
    since: u64,
    /// None once the guest has ended, when an eviction would free nothing.
    eviction: Option<Arc<Notify>>,
}

impl Budget {
    pub fn new(total: usize, measure_pool: impl Fn(usize) -> usize + Send + Sync + 'static) -> Self {
        Self { total, measure_pool: Box::new(measure_pool), ledger: Mutex::default() }
    }

    /// Waits until a new attempt of this share would not just be evicted. A party that uses less
    /// than the average never waits, nor does such a share of a party, since room is made at a larger one's cost.
    pub async fn room_for(&self, usage: &Usage) {
        while !self.has_room_for(usage) {
            sleep(PAUSE).await;
            usage.was_evicted.store(false, Relaxed);
        }
    }

    pub fn has_room_for(&self, usage: &Usage) -> bool {
        !usage.was_evicted.load(Relaxed) && !self.is_short_for(usage)
    }

    fn is_short_for(&self, usage: &Usage) -> bool {
        let ledger = self.ledger.lock();
        let (own, of_party) = (usage.bytes.load(Relaxed), usage.party.bytes.load(Relaxed));
        ledger.charged + ledger.pool > self.total / 8 * 7
            && own > 0
            && of_party * ledger.parties >= ledger.charged
            && own * usage.party.shares.load(Relaxed) >= of_party
    }

    /// An empty account for one attempt.
    pub fn open(self: &Arc<Self>, usage: &Arc<Usage>) -> Account {
        Account { budget: self.clone(), usage: usage.clone(), eviction: Arc::default(), number: None, covered: 0 }
    }
}

impl Ledger {
    /// Adds to an attempt's charge, unless it has been evicted.
    fn charge(&mut self, number: u64, bytes: usize) -> Option<()> {
        let row = self.attempts.get_mut(&number)?;
        row.bytes += bytes;
        self.charged += bytes;
        let Usage { bytes: own, party, .. } = &*row.usage;
        party.shares.fetch_add(usize::from(own.fetch_add(bytes, Relaxed) == 0), Relaxed);
        self.parties += usize::from(party.bytes.fetch_add(bytes, Relaxed) == 0);
        Some(())
    }

    fn strike_out(&mut self, number: u64) -> Option<Row> {
        let row = self.attempts.remove(&number)?;
        self.charged -= row.bytes;
        let Usage { bytes: own, party, .. } = &*row.usage;
        party.shares.fetch_sub(usize::from(own.fetch_sub(row.bytes, Relaxed) == row.bytes), Relaxed);
        self.parties -= usize::from(party.bytes.fetch_sub(row.bytes, Relaxed) == row.bytes);
        Some(row)
    }

    /// Ends the youngest running attempt of the largest party's largest share, and says whether there was one.
    ///
    /// The oldest attempt is spared, or two that do not fit together would evict each other for ever.
    fn evict(&mut self) -> bool {
        let oldest = self.attempts.values().map(|row| row.since).min();
        let candidates = self.attempts.iter().filter(|(_, row)| row.eviction.is_some() && Some(row.since) != oldest);
        let size = |usage: &Usage| (usage.party.bytes.load(Relaxed), usage.bytes.load(Relaxed));
        let victim = candidates.map(|(number, row)| (size(&row.usage), *number)).max();
        let Some(Row { usage, since, eviction: Some(eviction), .. }) =
            victim.and_then(|(_, number)| self.strike_out(number))
        else {
            return false;
        };
        self.evictions += 1;
        usage.was_evicted.store(true, Relaxed);
        usage.inherited_since.store(since, Relaxed);
        eviction.notify_one();
        true
    }
}

/// One attempt's charge, which lasts until this is dropped.
pub struct Account {
    budget: Arc<Budget>,
    usage: Arc<Usage>,
    eviction: Arc<Notify>,
    number: Option<u64>,
    covered: usize,
}

impl Account {
    /// An empty account of the same share.
    pub fn another(&self) -> Self {
        self.budget.open(&self.usage)
    }

    /// Is notified if the attempt must make room.
    pub fn eviction(&self) -> Arc<Notify> {
        self.eviction.clone()
    }

    /// Raises the charge to at least `bytes`, evicting attempts if it must, perhaps this one.
    pub fn cover(&mut self, bytes: usize) -> Result<(), Shortage> {
        let Budget { total, measure_pool, ledger } = &*self.budget;
        if bytes <= self.covered {
            return Ok(());
        } else if bytes > *total {
            return Err(Shortage::NeverFits(*total));
        }
        let more = bytes.next_multiple_of(STEP).min(*total) - self.covered;

        let ledger = &mut *ledger.lock();
        ledger.charges += 1;
        let number = *self.number.get_or_insert_with(|| {
            let inherited = self.usage.inherited_since.swap(0, Relaxed);
            let since = if inherited == 0 { ledger.charges } else { inherited };
            let row = Row { bytes: 0, usage: self.usage.clone(), since, eviction: Some(self.eviction.clone()) };
            ledger.attempts.insert(ledger.charges, row);
            ledger.charges
        });
        ledger.charge(number, more).ok_or(Shortage::Evicted)?;
        self.covered += more;

        if ledger.charges.is_multiple_of(CHARGES_PER_MEASURE) || ledger.charged > total / 4 {
            ledger.pool = measure_pool((total / 8 * 7).saturating_sub(ledger.charged));
        }
        while ledger.charged + ledger.pool > *total && ledger.evict() {}
        if ledger.attempts.contains_key(&number) { Ok(()) } else { Err(Shortage::Evicted) }
    }

    /// Charges just the `bytes` that an attempt leaves when its guest ends. They cannot be evicted.
    pub fn settle(self, bytes: usize) -> Self {
        if let Some(number) = self.number {
            let mut ledger = self.budget.ledger.lock();
            // A guest may end before it learns of its eviction, and what it gave takes room all the same.
            let since = ledger.strike_out(number).map_or(number, |row| row.since);
            ledger.attempts.insert(number, Row { bytes: 0, usage: self.usage.clone(), since, eviction: None });
            ledger.charge(number, bytes);
        }
        self
    }

    /// Tells the operator if this attempt was evicted, unless the log has said so lately.
    pub fn log_any_eviction(&self, namespace: Option<&str>, queue: &Name) {
        let mut ledger = self.budget.ledger.lock();
        let was_evicted = self.number.is_some_and(|number| !ledger.attempts.contains_key(&number));
        if !was_evicted || ledger.logged_at.is_some_and(|at| at.elapsed() < LOG_EVERY) {
            return;
        }
        ledger.logged_at = Some(Instant::now());
        let evictions = ledger.evictions;
        drop(ledger);
        tracing::warn!(
            namespace,
            %queue,
            evictions,
            "stopped an attempt because the memory budget of {} is short; its job runs again with no attempt spent; \
             raise --memory-budget, or lower the queue's concurrency",
            show_bytes(self.budget.total)
        );
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.budget.ledger.lock().strike_out(number);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn account(budget: &Arc<Budget>, usage: &Arc<Usage>, bytes: usize) -> Account {
        let mut account = budget.open(usage);
        account.cover(bytes).unwrap();
        account
    }

    #[test]
    fn the_pools_idle_pages_count_but_never_evict_a_lone_attempt() {
        let (budget, usage) = (Arc::new(Budget::new(10 * MIB, |_| 4 * MIB)), Arc::default());
        let mut first = account(&budget, &usage, 4 * MIB);
        assert_eq!(budget.open(&usage).cover(3 * MIB), Err(Shortage::Evicted));
        assert_eq!(first.cover(10 * MIB), Ok(()));
        assert_eq!(first.cover(10 * MIB + 1), Err(Shortage::NeverFits(10 * MIB)));
    }

    #[test]
    fn an_evicted_share_comes_to_be_the_oldest_though_long_jobs_keep_starting() {
        let budget = Arc::new(Budget::new(10 * MIB, |_| 0));
        let [sleepers, first, second] = [(); 3].map(|()| Arc::<Usage>::default());
        let early_sleeper = account(&budget, &sleepers, MIB);
        let mut evicted = account(&budget, &first, 6 * MIB);
        let _late_sleeper = account(&budget, &sleepers, MIB);
        let mut rival = account(&budget, &second, 4 * MIB);
        assert_eq!(evicted.cover(7 * MIB), Err(Shortage::Evicted));

        drop((early_sleeper, evicted));
        let _rerun = account(&budget, &first, 7 * MIB);
        assert_eq!(rival.cover(5 * MIB), Err(Shortage::Evicted));
    }

    #[test]
    fn the_largest_party_pays_though_each_of_its_shares_is_small() {
        let (budget, crowd) = (Arc::new(Budget::new(10 * MIB, |_| 0)), Arc::<PartyUsage>::default());
        let mut small = [(); 7].map(|()| account(&budget, &Arc::new(Usage::within(crowd.clone())), MIB));
        let lone = Arc::default();
        let _larger_than_any = account(&budget, &lone, 4 * MIB);
        assert!(budget.has_room_for(&lone));
        assert_eq!(small[6].cover(2 * MIB), Err(Shortage::Evicted));
    }

    #[test]
    fn a_short_budget_holds_back_only_the_larger_shares() {
        let budget = Arc::new(Budget::new(10 * MIB, |_| 0));
        let [large, small, idle] = [(); 3].map(|()| Arc::<Usage>::default());
        let _large = account(&budget, &large, 8 * MIB);
        let last_straw = account(&budget, &small, MIB);
        assert_eq!([&large, &small, &idle].map(|usage| budget.is_short_for(usage)), [true, false, false]);
        drop(last_straw);
        assert!(!budget.is_short_for(&large));
    }
}
