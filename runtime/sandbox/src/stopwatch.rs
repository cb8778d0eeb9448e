//! Measuring the processor time that a stretch of work takes on one thread.
//!
//! The thread's own clock costs a system call, which a job of a few microseconds would feel. So short
//! stretches go by the wall clock, and only one that is long enough for the kernel to have run
//! something else meanwhile is checked against the thread's.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

const SHORT_STRETCH: Duration = Duration::from_micros(50);
/// A stretch starts from a reading no older than this, which bounds the error of one that was interrupted.
const READING_LASTS: Duration = Duration::from_micros(200);

thread_local! {
    /// When the thread's clock was last read, and what it said.
    static READING: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

/// Must be stopped on the thread that started it, so none may be kept across a pending await.
pub struct Stopwatch {
    began: Instant,
    thread_time: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        let began = Instant::now();
        let recent = READING.get().filter(|(at, _)| began - *at < READING_LASTS);
        Self { began, thread_time: recent.map_or_else(|| read_thread_time(began), |(_, time)| time) }
    }

    /// The time on the wall since it was started.
    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn stop(self) -> Duration {
        let now = Instant::now();
        let passed = now - self.began;
        if passed < SHORT_STRETCH { passed } else { passed.min(read_thread_time(now).saturating_sub(self.thread_time)) }
    }
}

fn read_thread_time(now: Instant) -> Duration {
    let time = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    READING.set(Some((now, time)));
    time
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_off_the_processor_does_not_count() {
        let nap = Duration::from_millis(200);
        let watch = Stopwatch::start();
        std::thread::sleep(nap);
        assert!(watch.stop() < nap / 2);
    }
}
