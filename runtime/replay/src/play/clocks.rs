//! A replay's time: the recorded readings and then their continuation, with no real sleep.

use std::{
    collections::VecDeque,
    future,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{sync::Notify, task::yield_now};
use wharfie_model::time::Time;
use wharfie_sandbox::{Ambient, Clock};

/// A timer lets other tasks run this often for each binary digit of its length. So an answer that is
/// on the tape comes before the time-out that a guest races it against, and short timers before long.
const TURNS_PER_DIGIT: u32 = 4;

pub struct Clocks {
    seed: [u8; 32],
    started_at: Time,
    began: Instant,
    limit: Duration,
    state: Mutex<State>,
    pub up: Notify,
}

struct State {
    slept: Duration,
    dials: [Dial; 2],
}

struct Dial {
    readings: VecDeque<(u64, u32)>,
    /// The last recorded reading that was given, and the replay's age at the time.
    last: (u64, Duration),
}

impl Clocks {
    pub fn new(seed: [u8; 32], readings: [Vec<(u64, u32)>; 2], started_at: Time, limit: Duration) -> Self {
        let dial = |readings: Vec<_>, start| Dial { readings: readings.into(), last: (start, Duration::ZERO) };
        let [wall, monotonic] = readings;
        let dials = [dial(wall, nanoseconds(started_at.since(Time(0)))), dial(monotonic, 0)];
        let state = Mutex::new(State { slept: Duration::ZERO, dials });
        Self { seed, started_at, began: Instant::now(), limit, state, up: Notify::new() }
    }

    pub fn now(&self) -> Time {
        self.started_at + self.began.elapsed() + self.state.lock().slept
    }
}

fn nanoseconds(length: Duration) -> u64 {
    length.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Ambient for Clocks {
    fn seed(&self) -> [u8; 32] {
        self.seed
    }

    fn read(&self, clock: Clock) -> u64 {
        let State { slept, dials } = &mut *self.state.lock();
        let (Dial { readings, last }, age) = (&mut dials[clock as usize], self.began.elapsed() + *slept);
        if let Some((reading, times)) = readings.front_mut() {
            (*last, *times) = ((*reading, age), times.saturating_sub(1));
            readings.pop_front_if(|(_, times)| *times == 0);
        }
        last.0.saturating_add(nanoseconds(age - last.1))
    }

    fn sleep(self: Arc<Self>, length: Duration) -> Option<BoxFuture<'static, ()>> {
        let until = self.state.lock().slept + length;
        Some(Box::pin(async move {
            for _ in 0..=TURNS_PER_DIGIT * (u128::BITS - length.as_micros().leading_zeros()) {
                yield_now().await;
            }
            if until >= self.limit {
                self.up.notify_one();
                return future::pending().await;
            }
            let slept = &mut self.state.lock().slept;
            *slept = until.max(*slept);
        }))
    }

    fn time_is_up(&self) -> BoxFuture<'_, ()> {
        self.up.notified().boxed()
    }
}
