//! The one clock that jobs, leases and state are timed by.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use wharfie_model::time::Time;

/// A source of the time.
#[derive(Clone, Debug, Default)]
pub struct Clock(Source);

#[derive(Clone, Debug, Default)]
enum Source {
    #[default]
    System,
    /// Another machine's clock: what it read at `origin`, carried forward by our monotonic clock.
    Remote {
        origin: Instant,
        at_origin: Arc<AtomicI64>,
    },
    Manual(Arc<AtomicI64>),
}

impl Clock {
    /// A clock for tests, which stands at `time` until it is advanced.
    pub fn manual(time: Time) -> Self {
        Self(Source::Manual(Arc::new(AtomicI64::new(time.0))))
    }

    /// Moves a manual clock on. Any other clock ignores this.
    pub fn advance(&self, length: Duration) {
        if let Source::Manual(time) = &self.0 {
            time.update(Relaxed, Relaxed, |time| (Time(time) + length).0);
        }
    }

    /// The time.
    pub fn now(&self) -> Time {
        match &self.0 {
            Source::System => jiff::Timestamp::now().into(),
            Source::Remote { origin, at_origin } => Time(at_origin.load(Relaxed)) + origin.elapsed(),
            Source::Manual(time) => Time(time.load(Relaxed)),
        }
    }

    /// Gives up this machine's clock for another's, which has just read `time`.
    pub(crate) fn following(self, time: Time) -> Self {
        match self.0 {
            Source::System => {
                Self(Source::Remote { origin: Instant::now(), at_origin: Arc::new(AtomicI64::new(time.0)) })
            }
            _ => self,
        }
    }

    /// Corrects a following clock by a reading that was asked for at `asked_at`. The true time
    /// lies between the reading and the reading plus the round trip, so a slow answer does no harm.
    pub(crate) fn correct(&self, reading: Time, asked_at: Instant) {
        if let Source::Remote { origin, at_origin } = &self.0 {
            let earliest = reading.before(origin.elapsed());
            let latest = reading.before(asked_at.saturating_duration_since(*origin));
            at_origin.update(Relaxed, Relaxed, |believed| believed.max(earliest.0).min(latest.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_following_clock_takes_the_other_machines_time_in_both_directions() {
        let hour = Duration::from_secs(3600);
        let start = Time(1_000_000_000_000_000);
        let clock = Clock::default().following(start);
        for reading in [start + hour, start.before(hour)] {
            clock.correct(reading, Instant::now());
            assert!((reading..reading + hour / 60).contains(&clock.now()));
        }
    }
}
