//! Dividing processor time among parties, and each party's among its shares.
//!
//! There is one turn for each thread, and work is polled only during a turn. The time that a turn
//! took goes on the tabs of its party, its share and its lane. While turns are wanted, the next goes
//! to the least tab at each of those levels, so it counts for nothing how much work stands in line.

use std::{
    collections::VecDeque,
    future::poll_fn,
    mem,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    task::yield_now,
};

use crate::{share::Share, stopwatch::Stopwatch};

/// A turn that has lasted this long is passed on at the next chance. A guest's slice is longer.
const TURN: Duration = Duration::from_micros(500);
/// How far behind the others a tab may fall, which is all that being idle can save up.
const CREDIT: Duration = Duration::from_millis(20);
/// Short turns are followed by a breath once they add up to this.
const BREATHE_EVERY: Duration = Duration::from_millis(2);

/// Processor time, in nanoseconds. It changes only under the lock of [`Turns`].
#[derive(Default)]
pub struct Tab {
    spent: AtomicU64,
    /// The most that any tab under this one had spent when it was given a turn.
    mark: AtomicU64,
}

/// Within a share, work that ends or waits within a turn gets as much time as work that does not.
#[derive(Clone, Copy)]
pub enum Lane {
    Brief,
    Long,
}

/// A node's turns.
pub struct Turns {
    state: Mutex<State>,
    hogged: Notify,
}

#[derive(Default)]
struct State {
    /// None are while anyone waits.
    free: usize,
    node: Tab,
    waiting: Line,
    since_breath: Duration,
}

/// A waiter is told whether to breathe: to let its runtime poll whatever else is ready, and look at
/// its timers. That is how work that is still unknown here gets in line.
type Waiter = oneshot::Sender<bool>;

/// Those who wait under one tab. Only a lane has waiters of its own, and it has no branches.
#[derive(Default)]
struct Line {
    branches: Vec<(Arc<Tab>, Line)>,
    waiters: VecDeque<Waiter>,
}

impl Tab {
    fn catch_up(&self, parent: &Self) {
        self.spent.fetch_max(parent.mark.load(Relaxed).saturating_sub(CREDIT.as_nanos() as u64), Relaxed);
    }

    fn note_turn(&self, parent: &Self) {
        parent.mark.fetch_max(self.spent.load(Relaxed), Relaxed);
    }
}

impl Line {
    fn push(&mut self, parent: &Tab, tabs: &[&Arc<Tab>], waiter: Waiter) {
        let Some((tab, below)) = tabs.split_first() else { return self.waiters.push_back(waiter) };
        let place = self.branches.iter().position(|(known, _)| Arc::ptr_eq(known, tab)).unwrap_or_else(|| {
            tab.catch_up(parent);
            self.branches.push((Arc::clone(tab), Self::default()));
            self.branches.len() - 1
        });
        self.branches[place].1.push(tab, below, waiter);
    }

    fn pop(&mut self, parent: &Tab) -> Option<Waiter> {
        let least = self.branches.iter_mut().enumerate().min_by_key(|(_, (tab, _))| tab.spent.load(Relaxed));
        let Some((place, (tab, line))) = least else { return self.waiters.pop_front() };
        tab.note_turn(parent);
        let waiter = line.pop(tab);
        if line.branches.is_empty() && line.waiters.is_empty() {
            self.branches.remove(place);
        }
        waiter
    }
}

impl State {
    /// Takes a turn if one is free, and says whether to breathe.
    fn take(&mut self, tabs: &[&Arc<Tab>]) -> Option<bool> {
        self.free = self.free.checked_sub(1)?;
        let mut parent = &self.node;
        for tab in tabs {
            tab.catch_up(parent);
            tab.note_turn(parent);
            parent = tab;
        }
        Some(self.is_breath_due())
    }

    fn join(&mut self, tabs: &[&Arc<Tab>]) -> oneshot::Receiver<bool> {
        let (waiter, granted) = oneshot::channel();
        self.waiting.push(&self.node, tabs, waiter);
        granted
    }

    fn charge(&mut self, tabs: &[&Arc<Tab>], time: Duration) {
        self.since_breath += time;
        tabs.iter().for_each(|tab| _ = tab.spent.fetch_add(time.as_nanos() as u64, Relaxed));
    }

    /// Passes on a turn that has ended.
    fn hand_on(&mut self) {
        while let Some(waiter) = self.waiting.pop(&self.node) {
            if !waiter.is_closed() && waiter.send(self.is_breath_due()).is_ok() {
                return;
            }
        }
        self.free += 1;
    }

    fn is_breath_due(&mut self) -> bool {
        self.since_breath >= BREATHE_EVERY && !mem::take(&mut self.since_breath).is_zero()
    }
}

impl Turns {
    pub fn new(threads: usize) -> Self {
        Self { state: Mutex::new(State { free: threads, ..State::default() }), hogged: Notify::new() }
    }

    /// Ends once a guest has used up two slices in a row, since this last ended. It is for one caller.
    pub async fn hogged(&self) {
        self.hogged.notified().await;
    }
}

/// A place in line. Dropping it gives up the place, or the turn that has come to it.
struct Place<'a>(&'a Turns, oneshot::Receiver<bool>);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        self.1.close();
        if self.1.try_recv().is_ok() {
            state.hand_on();
        }
    }
}

/// One task's turns at the processor.
///
/// A turn outlasts work that ends within it, so that short jobs share one. Before the task awaits
/// anything but through [`Self::run`], it must therefore end the turn or drop this.
pub struct Pace<'a> {
    turns: &'a Turns,
    share: &'a Share,
    /// The lane of the turn that it holds.
    held: Option<Lane>,
    /// Present once that turn is in use.
    watch: Option<Stopwatch>,
}

impl<'a> Pace<'a> {
    pub(crate) fn new(turns: &'a Turns, share: &'a Share) -> Self {
        Self { turns, share, held: None, watch: None }
    }

    /// Waits until the task has a turn with time left in it.
    pub async fn turn(&mut self) {
        if self.watch.as_ref().is_none_or(|watch| watch.age() >= TURN) {
            self.next_turn(Lane::Brief).await;
        }
    }

    /// Drives `work` to its end, polling it only during turns.
    pub async fn run<F: Future>(&mut self, mut work: Pin<&mut F>) -> F::Output {
        loop {
            if self.watch.is_none() {
                self.next_turn(Lane::Brief).await;
            }
            if let Poll::Ready(output) = poll_fn(|cx| Poll::Ready(work.as_mut().poll(cx))).await {
                return output;
            }
            if self.watch.as_ref().is_some_and(|watch| watch.age() >= TURN) {
                // It has most likely used up a slice, and must be in line before the next turn is given.
                self.next_turn(Lane::Long).await;
            } else {
                self.end_turn();
                woken().await;
            }
        }
    }

    fn tabs(&self, lane: Lane) -> [&'a Arc<Tab>; 3] {
        [&self.share.party().0.tab, &self.share.0.tab, &self.share.0.lanes[lane as usize]]
    }

    async fn next_turn(&mut self, lane: Lane) {
        let must_breathe = match self.ask(lane) {
            Ok(must_breathe) => must_breathe,
            Err(mut place) => (&mut place.1).await.unwrap_or_default(),
        };
        self.held = Some(lane);
        if matches!(lane, Lane::Long) {
            // A guest wakes its own task when its slice ends, which would cut the breath short.
            yield_now().await;
        }
        if must_breathe {
            yield_now().await;
        }
        self.watch = Some(Stopwatch::start());
    }

    /// Takes a free turn, or gets in line and only then gives up any that it holds.
    fn ask(&mut self, lane: Lane) -> Result<bool, Place<'a>> {
        let time = self.watch.take().map(Stopwatch::stop).unwrap_or_default();
        if matches!(lane, Lane::Long) {
            if matches!(self.held, Some(Lane::Long)) && time >= TURN {
                self.turns.hogged.notify_one();
            }
            // The kernel then lets the API's threads in, rather than at the end of this one's time slice.
            std::thread::yield_now();
        }
        let (tabs, mut state) = (self.tabs(lane), self.turns.state.lock());
        let Some(held) = self.held.take() else {
            return state.take(&tabs).ok_or_else(|| Place(self.turns, state.join(&tabs)));
        };
        state.charge(&self.tabs(held), time);
        state.since_breath = BREATHE_EVERY;
        let place = Place(self.turns, state.join(&tabs));
        state.hand_on();
        Err(place)
    }

    /// Gives up any turn that it holds.
    pub fn end_turn(&mut self) {
        let time = self.watch.take().map(Stopwatch::stop).unwrap_or_default();
        if let Some(held) = self.held.take() {
            let mut state = self.turns.state.lock();
            state.charge(&self.tabs(held), time);
            state.hand_on();
        }
    }
}

impl Drop for Pace<'_> {
    fn drop(&mut self) {
        self.end_turn();
    }
}

/// Waits for the wake-up that pending work has arranged.
async fn woken() {
    let mut waited = false;
    poll_fn(|_| if mem::replace(&mut waited, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::share::Party;

    /// Gives out one thread's turns to tasks that always want another, each a share and the
    /// microseconds of its turns. Says how many milliseconds of a second each one got.
    fn contend(turns: &Turns, tasks: &[(Share, u64)]) -> Vec<u64> {
        let tabs = Vec::from_iter(tasks.iter().map(|(share, _)| Pace::new(turns, share).tabs(Lane::Long)));
        let mut state = turns.state.lock();
        let mut places = Vec::from_iter(tabs.iter().map(|tabs| state.join(tabs)));
        let mut got = vec![0; tasks.len()];
        while got.iter().sum::<u64>() < 1_000_000 {
            state.hand_on();
            let task = places.iter_mut().position(|place| place.try_recv().is_ok()).unwrap();
            got[task] += tasks[task].1;
            state.charge(&tabs[task], Duration::from_micros(tasks[task].1));
            places[task] = state.join(&tabs[task]);
        }
        got.into_iter().map(|micros| micros / 1_000).collect()
    }

    #[test]
    fn parties_get_equal_time_whatever_their_shares_and_the_length_of_their_turns() {
        let (crowd, lone) = (Party::new(None), Party::new(None));
        let mut tasks = vec![(lone.share(), 500)];
        tasks.extend((0..50).map(|_| (crowd.share(), 2_000)));
        let got = contend(&Turns::new(0), &tasks);
        assert!((495..=505).contains(&got[0]), "{got:?}");
        assert!(got[1..].iter().all(|time| (8..=12).contains(time)), "{got:?}");
    }

    #[test]
    fn a_partys_shares_get_equal_time_whatever_their_tasks() {
        let party = Party::new(None);
        let mut tasks = vec![(party.share(), 2_000); 64];
        tasks.push((party.share(), 2_000));
        assert!((495..=505).contains(&contend(&Turns::new(0), &tasks)[64]));
    }

    #[test]
    fn a_party_that_had_the_node_to_itself_owes_next_to_nothing() {
        let (turns, [early, late]) = (Turns::new(0), [(); 2].map(|()| (Party::new(None).share(), 2_000)));
        assert_eq!(contend(&turns, std::slice::from_ref(&early)), [1_000]);
        let got = contend(&turns, &[early, late]);
        assert!((480..=500).contains(&got[0]), "{got:?}");
    }

    #[test]
    fn a_waiter_that_leaves_passes_on_the_turn_that_came_to_it() {
        let (turns, share) = (Turns::new(1), Party::new(None).share());
        let [mut first, mut second, mut third] = [(); 3].map(|()| Pace::new(&turns, &share));
        assert!(first.turn().now_or_never().is_some());
        let mut waiting = Box::pin(second.turn());
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(first);
        drop(waiting);
        assert!(third.ask(Lane::Brief).is_ok());
    }
}
