//! The node's one budget of memory, and who gives way when it is short.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

/// Accounts are charged in steps of this size, so that most growth takes no lock.
const STEP: usize = 256 << 10;
/// How long a share stays out after an eviction, and between looks at a short budget.
const PAUSE: Duration = Duration::from_millis(100);
/// While memory is plentiful, the pool is measured once in this many charges.
const CHARGES_PER_MEASURE: u64 = 256;

/// What one share takes of the budget.
#[derive(Default)]
pub struct Usage {
    /// Changed only under the ledger's lock.
    bytes: AtomicUsize,
    was_evicted: AtomicBool,
}

/// Why an account cannot grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// The attempt must make room for others.
    Evicted,
    /// The attempt alone needs more than the whole budget, which is this many bytes.
    NeverFits(usize),
}

/// The memory of all guests, of what the host holds for them, and of the pool's idle pages.
pub struct Budget {
    total: usize,
    measure_pool: Box<dyn Fn() -> usize + Send + Sync>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// By number, which is also by age. An evicted attempt is struck out at once.
    attempts: BTreeMap<u64, Row>,
    charges: u64,
    charged: usize,
    pool: usize,
    /// How many shares have any bytes.
    shares: usize,
}

struct Row {
    bytes: usize,
    usage: Arc<Usage>,
    eviction: Arc<Notify>,
}

impl Budget {
    pub fn new(total: usize, measure_pool: impl Fn() -> usize + Send + Sync + 'static) -> Self {
        Self { total, measure_pool: Box::new(measure_pool), ledger: Mutex::default() }
    }

    /// Waits until a new attempt of this share would not just be evicted. A share that uses less
    /// than the average never waits, since room is made at a larger one's cost.
    pub async fn room_for(&self, usage: &Usage) {
        while usage.was_evicted.load(Relaxed) || self.is_short_for(usage) {
            sleep(PAUSE).await;
            usage.was_evicted.store(false, Relaxed);
        }
    }

    fn is_short_for(&self, usage: &Usage) -> bool {
        let ledger = self.ledger.lock();
        let own = usage.bytes.load(Relaxed);
        ledger.charged + ledger.pool > self.total / 8 * 7 && own > 0 && own * ledger.shares >= ledger.charged
    }

    /// An empty account for one attempt.
    pub fn open(self: &Arc<Self>, usage: &Arc<Usage>) -> Account {
        Account { budget: self.clone(), usage: usage.clone(), eviction: Arc::default(), number: None, covered: 0 }
    }
}

impl Ledger {
    fn strike_out(&mut self, number: u64) -> Option<Row> {
        let row = self.attempts.remove(&number)?;
        self.charged -= row.bytes;
        self.shares -= usize::from(row.usage.bytes.fetch_sub(row.bytes, Relaxed) == row.bytes);
        Some(row)
    }

    /// Ends the youngest attempt of the largest share.
    fn evict(&mut self) {
        let youngest: HashMap<_, _> =
            self.attempts.iter().map(|(number, row)| (Arc::as_ptr(&row.usage), (row, *number))).collect();
        let victim = youngest.into_values().map(|(row, number)| (row.usage.bytes.load(Relaxed), number)).max();
        if let Some(row) = victim.and_then(|(_, number)| self.strike_out(number)) {
            row.usage.was_evicted.store(true, Relaxed);
            row.eviction.notify_one();
        }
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
            let row = Row { bytes: 0, usage: self.usage.clone(), eviction: self.eviction.clone() };
            ledger.attempts.insert(ledger.charges, row);
            ledger.charges
        });
        ledger.attempts.get_mut(&number).ok_or(Shortage::Evicted)?.bytes += more;
        ledger.charged += more;
        ledger.shares += usize::from(self.usage.bytes.fetch_add(more, Relaxed) == 0);
        self.covered += more;

        if ledger.charges.is_multiple_of(CHARGES_PER_MEASURE) || ledger.charged > total / 4 {
            ledger.pool = measure_pool();
        }
        // The last attempt stays: no eviction would free the pool's pages for its next try.
        while ledger.charged + ledger.pool > *total && ledger.attempts.len() > 1 {
            ledger.evict();
        }
        if ledger.attempts.contains_key(&number) { Ok(()) } else { Err(Shortage::Evicted) }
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
        let (budget, usage) = (Arc::new(Budget::new(10 * MIB, || 4 * MIB)), Arc::default());
        let mut first = account(&budget, &usage, 4 * MIB);
        assert_eq!(budget.open(&usage).cover(3 * MIB), Err(Shortage::Evicted));
        assert_eq!(first.cover(10 * MIB), Ok(()));
        assert_eq!(first.cover(10 * MIB + 1), Err(Shortage::NeverFits(10 * MIB)));
    }

    #[test]
    fn a_short_budget_holds_back_only_the_larger_shares() {
        let budget = Arc::new(Budget::new(10 * MIB, || 0));
        let [large, small, idle] = [(); 3].map(|()| Arc::<Usage>::default());
        let _large = account(&budget, &large, 8 * MIB);
        let last_straw = account(&budget, &small, MIB);
        assert_eq!([&large, &small, &idle].map(|usage| budget.is_short_for(usage)), [true, false, false]);
        drop(last_straw);
        assert!(!budget.is_short_for(&large));
    }
}
