//! The clock that interrupts guests. It sleeps while none runs.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread::{self, Thread},
    time::Duration,
};

use wasmtime::Engine;

use crate::scheduling::{TICKER_THREAD, wake_on_time};

const TICK: Duration = Duration::from_millis(1);
/// The ticks in a slice, after which a guest must yield. The first may come at once.
pub const SLICE_TICKS: u64 = 2;
/// Ticking on for a while spares a steady stream of jobs the system call that wakes the thread.
const IDLE_TICKS: u32 = 100;

/// Advances the engine's epoch from a thread of its own, which ends when this is dropped.
pub struct Ticker {
    state: Arc<State>,
    thread: Thread,
}

#[derive(Default)]
struct State {
    polls_begun: AtomicU64,
    polls_ended: AtomicU64,
    asleep: AtomicBool,
    stopped: AtomicBool,
}

impl Ticker {
    pub fn start(engine: Engine) -> io::Result<Self> {
        let state = Arc::<State>::default();
        let shared = state.clone();
        let thread = thread::Builder::new().name(TICKER_THREAD.into()).spawn(move || shared.tick(&engine))?;
        Ok(Self { state, thread: thread.thread().clone() })
    }

    /// Keeps the clock going during `poll`.
    pub fn keep_going<T>(&self, poll: impl FnOnce() -> T) -> T {
        self.state.polls_begun.fetch_add(1, SeqCst);
        if self.state.asleep.load(SeqCst) {
            self.thread.unpark();
        }
        let result = poll();
        self.state.polls_ended.fetch_add(1, SeqCst);
        result
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}

impl State {
    fn tick(&self, engine: &Engine) {
        wake_on_time();
        let mut idle = 0;
        while !self.stopped.load(SeqCst) {
            let ended = self.polls_ended.load(SeqCst);
            let nothing_ran = || self.polls_begun.load(SeqCst) == ended;
            thread::sleep(TICK);
            engine.increment_epoch();
            idle = if nothing_ran() { idle + 1 } else { 0 };
            if idle >= IDLE_TICKS {
                // Either a new poll sees the flag, or this sees the poll.
                self.asleep.store(true, SeqCst);
                if nothing_ran() {
                    thread::park();
                }
                self.asleep.store(false, SeqCst);
                idle = 0;
            }
        }
    }
}
