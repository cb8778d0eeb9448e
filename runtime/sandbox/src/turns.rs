//! Dividing processor time among shares.
//!
//! An attempt runs freely until it has used up a slice. From then on it is a hog, and needs one of
//! its share's few turns for each poll. So however many hogs a worker has, only a few stand in the
//! run queue, and those stand behind everything else that is ready.

use std::{
    future::poll_fn,
    mem,
    pin::Pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::Poll,
};

use tokio::{sync::Semaphore, task::yield_now};

use crate::ticker::{SLICE_TICKS, Ticker};

/// One share's turns.
pub struct Turns {
    count: usize,
    free: Semaphore,
    /// Hogs that hold a turn or wait for one.
    hogs: AtomicUsize,
}

impl Turns {
    pub fn new(count: usize) -> Self {
        Self { count, free: Semaphore::new(count), hogs: AtomicUsize::new(0) }
    }

    /// While hogs are queueing, their share's new attempts queue too: a thousand free first slices
    /// would hold everyone up for seconds.
    fn are_crowded(&self) -> bool {
        self.hogs.load(Relaxed) > self.count
    }
}

/// Counts one hog for as long as it lives.
struct Hog<'a>(&'a Turns);

impl<'a> Hog<'a> {
    fn new(turns: &'a Turns) -> Self {
        turns.hogs.fetch_add(1, Relaxed);
        Self(turns)
    }
}

impl Drop for Hog<'_> {
    fn drop(&mut self) {
        self.0.hogs.fetch_sub(1, Relaxed);
    }
}

/// Polls one attempt, fairly.
pub struct Pace<'a> {
    ticker: &'a Ticker,
    turns: &'a Turns,
    ticks_spent: u64,
}

impl<'a> Pace<'a> {
    pub fn new(ticker: &'a Ticker, turns: &'a Turns) -> Self {
        Self { ticker, turns, ticks_spent: 0 }
    }

    /// Gives a new attempt its free first poll, which is all that most need.
    pub async fn start<F: Future>(&mut self, guest: Pin<&mut F>) -> Poll<F::Output> {
        if self.turns.are_crowded() { Poll::Pending } else { self.poll(guest).await }
    }

    /// Drives to its end an attempt that [`Self::start`] left pending.
    pub async fn finish<F: Future>(&mut self, mut guest: Pin<&mut F>) -> F::Output {
        loop {
            let hog = (self.ticks_spent >= SLICE_TICKS).then(|| Hog::new(self.turns));
            let mut turn = None;
            if hog.is_some() || self.turns.are_crowded() {
                turn = self.turns.free.acquire().await.ok();
                // Tokio resumes this only once it has run what else is ready, and looked at its timers.
                yield_now().await;
                // The kernel likewise lets the API's threads in, rather than at the end of our time slice.
                std::thread::yield_now();
            }
            if let Poll::Ready(output) = self.poll(guest.as_mut()).await {
                return output;
            }
            drop((turn, hog));
            woken().await;
        }
    }

    async fn poll<F: Future>(&mut self, mut guest: Pin<&mut F>) -> Poll<F::Output> {
        poll_fn(|cx| Poll::Ready(self.ticker.time(&mut self.ticks_spent, || guest.as_mut().poll(cx)))).await
    }
}

/// Waits for the wake-up that a pending guest has arranged.
async fn woken() {
    let mut waited = false;
    poll_fn(|_| if mem::replace(&mut waited, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}
