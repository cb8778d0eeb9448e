//! The jobs that a queue's feeder has claimed and its runners have yet to take.
//!
//! Short jobs end far faster than a claim returns, so the belt holds about as many spare jobs as
//! ended in the last moments. A queue of slow jobs gets none spare, and hoards nothing.
//!
//! A runner for each thread is enough for jobs that never pause. One whose job does pause is
//! replaced, so runners grow to the queue's concurrency only where that helps.
//!
//! A job leaves the belt only with a slot. A runner that finds none ends, and the feeder stands in
//! line for the queue, so jobs that are held back stay ready and are not claimed over and over.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use wharfie_model::time::Time;
use wharfie_sandbox::{Share, Slot};
use wharfie_store::Claimed;

use super::Consumer;

/// The moments over which ended jobs are counted.
const WINDOW: Duration = Duration::from_millis(40);
const MOST_SPARE: usize = 4_096;
/// Claiming waits while this many small outcomes are not yet committed.
const MOST_UNCOMMITTED: usize = 8_192;

pub(super) struct Belt {
    threads: usize,
    share: Share,
    state: Mutex<State>,
    hungry: Notify,
    held_back: Notify,
}

#[derive(Default)]
struct State {
    consumer: Option<Arc<Consumer>>,
    jobs: VecDeque<(Instant, Claimed)>,
    slots: usize,
    /// Whether a job has found no slot.
    is_held_back: bool,
    /// The slot that the feeder has waited for.
    admitted: Option<Slot>,
    runners: usize,
    /// Runners that have a job.
    busy: usize,
    /// Runners whose job has paused.
    paused: usize,
    uncommitted: usize,
    pace: Pace,
}

/// What a runner was doing before it asks for a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LastJob {
    None,
    RanThrough,
    Paused,
}

/// Counts the jobs that ended in this window and in the one before. Its clock stands still while
/// the belt has no work, so that a slow claim is not mistaken for slow jobs.
struct Pace {
    looked_at: Instant,
    age: Duration,
    current: usize,
    previous: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { looked_at: Instant::now(), age: Duration::ZERO, current: 0, previous: 0 }
    }
}

impl Pace {
    /// Must be called before the belt goes from having work to having none, or the reverse.
    fn advance(&mut self, has_work: bool) {
        let before = std::mem::replace(&mut self.looked_at, Instant::now());
        self.age += if has_work { self.looked_at - before } else { Duration::ZERO };
        if self.age >= WINDOW {
            self.previous = if self.age < 2 * WINDOW { self.current } else { 0 };
            (self.age, self.current) = (Duration::ZERO, 0);
        }
    }
}

impl State {
    fn concurrency(&self) -> usize {
        self.consumer
            .as_ref()
            .map_or(0, |consumer| consumer.assignment.queue.policy.concurrency as usize)
            .min(self.slots)
    }

    fn recruit(&mut self, threads: usize) -> usize {
        let useful = (self.busy + self.jobs.len()).min(self.paused + threads).min(self.concurrency());
        let missing = useful.saturating_sub(self.runners);
        self.runners += missing;
        missing
    }

    fn advance(&mut self) {
        self.pace.advance(self.busy > 0 || !self.jobs.is_empty());
    }

    fn demand(&self, share: &Share) -> usize {
        // With no room it asks for one job, which sends the feeder for a slot.
        let room = share.party().room().map_or(MOST_SPARE, |room| (room + usize::from(self.admitted.is_some())).max(1));
        let free = self.concurrency().saturating_sub(self.busy).min(room).min(MOST_SPARE);
        // Jobs that a rate has let through must start now, and not in a bunch later.
        let rate = self.consumer.as_ref().and_then(|consumer| consumer.assignment.queue.policy.rate);
        let most_spare = rate.map_or(MOST_SPARE, |rate| MOST_SPARE.min(rate.allowed(Time(0), Time(0)) - 1));
        let target = free + self.pace.current.max(self.pace.previous).min(most_spare);
        // Waiting until half is gone makes for fewer, larger claims.
        let is_low = self.jobs.len() < free || self.jobs.len() <= target / 2;
        if is_low && self.uncommitted < MOST_UNCOMMITTED { target - self.jobs.len() } else { 0 }
    }
}

impl Belt {
    /// No more than `slots` jobs are taken at once, whatever the queue's concurrency.
    pub fn new(threads: usize, slots: usize, share: Share) -> Self {
        let state = Mutex::new(State { slots, ..State::default() });
        Self { threads, share, state, hungry: Notify::new(), held_back: Notify::new() }
    }

    /// The share that its jobs run in.
    pub fn share(&self) -> &Share {
        &self.share
    }

    /// Sets who runs the jobs that are taken from now on.
    pub fn assign(&self, consumer: Arc<Consumer>) {
        self.state.lock().consumer = Some(consumer);
    }

    /// Lets go of the consumer and of the room for jobs, while there are none. Running jobs go on.
    pub fn unassign(&self) {
        let mut state = self.state.lock();
        state.consumer = None;
        state.jobs.shrink_to_fit();
    }

    /// How many jobs to claim now.
    pub fn demand(&self) -> usize {
        let mut state = self.state.lock();
        state.advance();
        state.demand(&self.share)
    }

    /// Waits until there may be demand.
    pub async fn hungry(&self) {
        self.hungry.notified().await;
    }

    /// Waits until a job may have found no slot.
    pub async fn held_back(&self) {
        self.held_back.notified().await;
    }

    /// Whether a job has found no slot, or else whether one that `is_wanted` now would find none.
    pub fn lacks_slot(&self, is_wanted: bool) -> bool {
        let state = self.state.lock();
        let is_next = is_wanted && state.jobs.is_empty() && state.admitted.is_none();
        state.is_held_back || (is_next && self.share.party().room() == Some(0))
    }

    /// Adds a slot for the next job, and gives the number of runners that the caller must start.
    pub fn admit(&self, slot: Slot) -> usize {
        let mut state = self.state.lock();
        (state.admitted, state.is_held_back) = (Some(slot), false);
        state.recruit(self.threads)
    }

    /// Gives back that slot, if there is no job for it.
    pub fn free_idle_slot(&self) {
        let mut state = self.state.lock();
        if state.jobs.is_empty() {
            state.admitted = None;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().jobs.is_empty()
    }

    /// Adds jobs, and gives the number of runners that the caller must start.
    pub fn load(&self, jobs: Vec<Claimed>) -> usize {
        let now = Instant::now();
        let mut state = self.state.lock();
        state.advance();
        state.jobs.extend(jobs.into_iter().map(|job| (now, job)));
        state.recruit(self.threads)
    }

    /// Notes that a runner's job has paused, and gives the number of runners that it must start.
    pub fn pause(&self) -> usize {
        let mut state = self.state.lock();
        state.paused += 1;
        state.recruit(self.threads)
    }

    /// Takes every job off, if the first has waited for `age`. Leaving any would change their order.
    pub fn clear_if_older_than(&self, age: Duration) -> Vec<Claimed> {
        let mut state = self.state.lock();
        state.advance();
        let is_stale = state.jobs.front().is_some_and(|(loaded_at, _)| loaded_at.elapsed() >= age);
        if is_stale { state.jobs.drain(..).map(|(_, job)| job).collect() } else { Vec::new() }
    }

    /// Gives a runner its next job, in `slot` if it has got one. A runner that gets none must end.
    pub fn next(&self, last: LastJob, mut slot: Option<Slot>) -> Option<(Arc<Consumer>, Claimed, Slot)> {
        let mut state = self.state.lock();
        state.advance();
        state.busy -= usize::from(last != LastJob::None);
        state.pace.current += usize::from(last != LastJob::None);
        state.paused -= usize::from(last == LastJob::Paused);
        let is_needed = state.runners <= state.concurrency().min(state.paused + self.threads);
        let next = state.consumer.clone().filter(|_| is_needed && !state.jobs.is_empty()).and_then(|consumer| {
            let Some(slot) = state.admitted.take().or_else(|| slot.take()) else {
                state.is_held_back = true;
                self.held_back.notify_one();
                return None;
            };
            Some((consumer, state.jobs.pop_front()?.1, slot))
        });
        match next {
            Some(_) => state.busy += 1,
            None => state.runners -= 1,
        }
        self.tell_feeder(state);
        next
    }

    /// Counts an outcome that its runner did not wait for, until the guard is dropped.
    pub fn uncommitted(self: &Arc<Self>) -> Uncommitted {
        self.state.lock().uncommitted += 1;
        Uncommitted(self.clone())
    }

    fn tell_feeder(&self, state: parking_lot::MutexGuard<'_, State>) {
        let is_hungry = state.demand(&self.share) > 0;
        drop(state);
        if is_hungry {
            self.hungry.notify_one();
        }
    }
}

pub(super) struct Uncommitted(Arc<Belt>);

impl Drop for Uncommitted {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.uncommitted -= 1;
        if state.uncommitted + 1 == MOST_UNCOMMITTED {
            self.0.tell_feeder(state);
        }
    }
}
