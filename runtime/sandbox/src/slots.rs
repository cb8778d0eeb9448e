//! Dividing the pool's slots among parties, and each party's among its shares.
//!
//! A slot is never taken away, so a party leaves as many free as it holds: busy ones settle on equal
//! parts, and a newcomer finds room. One that comes back goes to whoever waits and holds the fewest.

use std::{
    collections::{BTreeMap, VecDeque},
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use crate::{
    budget::Account,
    share::{Party, Share},
    stopwatch::Stopwatch,
};

/// The right to run one attempt at a time. Dropping it gives it back.
pub struct Slot {
    slots: Arc<Slots>,
    share: Share,
    /// The charge for what its last run gave, which is in memory until it has been committed.
    pub(crate) last_run: Mutex<Option<Account>>,
    cpu_nanos: AtomicU64,
    peak_memory: AtomicUsize,
}

/// What runs have taken of the node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Time on a processor, which includes making and wiping instances but no waiting.
    pub cpu: Duration,
    /// The most bytes in a guest's memories and tables. A run that was dropped does not tell.
    pub peak_memory: usize,
}

impl Slot {
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.share.party().0.namespace.as_deref()
    }

    /// What its runs have cost since this was last asked, be they ended or dropped.
    pub fn take_cost(&self) -> Cost {
        let cpu = Duration::from_nanos(self.cpu_nanos.swap(0, Relaxed));
        Cost { cpu, peak_memory: self.peak_memory.swap(0, Relaxed) }
    }

    pub(crate) fn share(&self) -> &Share {
        &self.share
    }

    pub(crate) fn note_memory(&self, bytes: usize) {
        self.peak_memory.fetch_max(bytes, Relaxed);
    }

    /// Drives `run`, and adds the processor time of its polls to the slot's cost.
    pub(crate) fn timed<F: Future>(&self, mut run: Pin<&mut F>) -> impl Future<Output = F::Output> {
        poll_fn(move |cx| {
            let watch = Stopwatch::start();
            let polled = run.as_mut().poll(cx);
            self.cpu_nanos.fetch_add(watch.stop().as_nanos() as u64, Relaxed);
            polled
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut stock = self.slots.stock.lock();
        stock.free += 1;
        self.share.0.slots.fetch_sub(1, Relaxed);
        self.share.party().0.slots.fetch_sub(1, Relaxed);
        if !stock.waiting.is_empty() {
            self.slots.hand_out(stock, self.share.party());
        }
    }
}

/// All of a node's slots.
pub struct Slots {
    /// These go only to parties that hold none.
    reserved: usize,
    count: usize,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    free: usize,
    /// By the addresses of party and share. None of them could have a slot now.
    waiting: BTreeMap<(usize, usize), Waiters>,
    arrivals: u64,
    /// Whether someone may be waiting for more than its own party's ceiling.
    is_short: bool,
}

struct Waiters {
    share: Share,
    /// Each with the number of its arrival.
    line: VecDeque<(u64, oneshot::Sender<Slot>)>,
}

/// Why a share cannot have a slot.
#[derive(PartialEq, Eq)]
enum Lack {
    Ceiling,
    Node,
}

fn address_of(party: &Party) -> usize {
    Arc::as_ptr(&party.0).addr()
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { reserved: count / 16, count, stock: Mutex::new(Stock { free: count, ..Stock::default() }) }
    }

    /// How many go to a share that has the node to itself, and no ceiling.
    pub fn most_per_share(&self) -> usize {
        (self.count - self.reserved).div_ceil(2)
    }

    pub fn try_take(self: &Arc<Self>, share: &Share) -> Option<Slot> {
        let mut stock = self.stock.lock();
        self.lack(stock.free, share).is_none().then(|| self.issue(&mut stock, share))
    }

    /// Waits for a slot. Cancel-safe.
    pub async fn take(self: &Arc<Self>, share: &Share) -> Slot {
        loop {
            let granted = {
                let mut stock = self.stock.lock();
                let Some(lack) = self.lack(stock.free, share) else { return self.issue(&mut stock, share) };
                stock.is_short |= lack == Lack::Node;
                stock.join(share)
            };
            if let Ok(slot) = granted.await {
                return slot;
            }
        }
    }

    /// Attempts that are running past a lowered ceiling go on.
    pub fn set_ceiling(self: &Arc<Self>, party: &Party, ceiling: usize) {
        let stock = self.stock.lock();
        party.0.ceiling.store(ceiling, Relaxed);
        self.hand_out(stock, party);
    }

    fn lack(&self, free: usize, share: &Share) -> Option<Lack> {
        let (of_party, own) = (share.party().0.slots.load(Relaxed), share.0.slots.load(Relaxed));
        let as_many_as = |held| if held == 0 { 0 } else { held + self.reserved };
        let must_leave = match share.party().ceiling() {
            Some(ceiling) if of_party >= ceiling => return Some(Lack::Ceiling),
            // The operator's workers need leave room only for each other while no tenant runs,
            None if of_party + free == self.count => as_many_as(own),
            // and even then one of them does not shut out the rest.
            None if own == 0 && of_party > 0 => self.reserved,
            _ => as_many_as(of_party),
        };
        (free <= must_leave).then_some(Lack::Node)
    }

    fn issue(self: &Arc<Self>, stock: &mut Stock, share: &Share) -> Slot {
        stock.free -= 1;
        share.0.slots.fetch_add(1, Relaxed);
        share.party().0.slots.fetch_add(1, Relaxed);
        let (last_run, cpu_nanos, peak_memory) = Default::default();
        Slot { slots: self.clone(), share: share.clone(), last_run, cpu_nanos, peak_memory }
    }

    /// Serves the waiters who may have a slot, now that `party` has more room.
    fn hand_out(self: &Arc<Self>, mut stock: MutexGuard<'_, Stock>, party: &Party) {
        let party = address_of(party);
        let (first, last) = if std::mem::take(&mut stock.is_short) { (0, usize::MAX) } else { (party, party) };
        let mut granted = Vec::new();
        loop {
            let Stock { free, waiting, is_short, .. } = &mut *stock;
            let able = waiting.range_mut((first, 0)..=(last, usize::MAX)).filter(|(_, waiters)| {
                self.lack(*free, &waiters.share).inspect(|lack| *is_short |= *lack == Lack::Node).is_none()
            });
            let Some((&key, waiters)) = able.min_by_key(|(_, waiters)| waiters.rank()) else { break };
            let (share, next) = (waiters.share.clone(), waiters.line.pop_front());
            if waiters.line.is_empty() {
                waiting.remove(&key);
            }
            if let Some((_, waiter)) = next.filter(|(_, waiter)| !waiter.is_closed()) {
                granted.push((waiter, self.issue(&mut stock, &share)));
            }
        }
        // A slot whose waiter has just left comes back through the lock.
        drop(stock);
        granted.into_iter().for_each(|(waiter, slot)| _ = waiter.send(slot));
    }
}

impl Stock {
    fn join(&mut self, share: &Share) -> oneshot::Receiver<Slot> {
        let key = (address_of(share.party()), Arc::as_ptr(&share.0).addr());
        let waiters =
            self.waiting.entry(key).or_insert_with(|| Waiters { share: share.clone(), line: VecDeque::new() });
        if waiters.line.len() == waiters.line.capacity() {
            waiters.line.retain(|(_, waiter)| !waiter.is_closed());
        }
        let (sender, receiver) = oneshot::channel();
        self.arrivals += 1;
        waiters.line.push_back((self.arrivals, sender));
        receiver
    }
}

impl Waiters {
    /// The least goes first.
    fn rank(&self) -> (usize, usize, Option<u64>) {
        let arrival = self.line.front().map(|(arrival, _)| *arrival);
        (self.share.party().0.slots.load(Relaxed), self.share.0.slots.load(Relaxed), arrival)
    }
}

#[cfg(test)]
mod tests {
    use std::{iter::from_fn, pin::pin};

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn many_shares_get_a_party_no_more_slots_than_one() {
        let slots = Arc::new(Slots::new(160));
        let party = Party::new(Some(1_000));
        let held = Vec::from_iter(from_fn(|| slots.try_take(&party.share())));
        assert_eq!(held.len(), slots.most_per_share());
        assert!(slots.try_take(&Party::new(Some(1)).share()).is_some());
    }

    #[test]
    fn a_slot_that_comes_back_goes_to_the_share_that_holds_fewest() {
        let slots = Arc::new(Slots::new(160));
        let party = Party::new(Some(3));
        let (greedy, modest) = (party.share(), party.share());
        let mut held = Vec::from_iter(from_fn(|| slots.try_take(&greedy)));
        assert_eq!(held.len(), 3);
        let (mut earlier, mut later) = (pin!(slots.take(&greedy)), pin!(slots.take(&modest)));
        assert!(earlier.as_mut().now_or_never().is_none() && later.as_mut().now_or_never().is_none());

        held.pop();
        held.push(later.now_or_never().unwrap());
        assert!(earlier.as_mut().now_or_never().is_none());
        slots.set_ceiling(&party, 4);
        assert!(earlier.now_or_never().is_some());
    }

    #[test]
    fn a_party_that_waits_for_the_node_gets_what_another_gives_back() {
        let slots = Arc::new(Slots::new(160));
        let [first, second] = [(); 2].map(|()| Party::new(Some(1_000)).share());
        let early = Vec::from_iter(from_fn(|| slots.try_take(&first)));
        let _late = Vec::from_iter(from_fn(|| slots.try_take(&second)));
        assert!(slots.take(&second).now_or_never().is_none(), "one who gives up must not keep a slot");
        let mut waiting = pin!(slots.take(&second));
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(early);
        assert!(waiting.now_or_never().is_some());
    }
}
