//! How a set of lengths of time is spread, in a form that adds up over nodes and hours.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Sum;

/// Ten steps to a decade, each about a quarter above the last, that include the round numbers.
const STEPS: [u64; 10] = [10, 13, 16, 20, 25, 32, 40, 50, 63, 80];

/// The buckets' upper bounds in microseconds, up to about a day. Their places are stored.
const BOUNDS: [u64; 100] = {
    let (mut bounds, mut index) = ([0; 100], 0);
    while index < bounds.len() {
        bounds[index] = STEPS[index % 10] * 10_u64.pow(index as u32 / 10);
        index += 1;
    }
    bounds
};

/// A histogram of lengths of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Durations {
    /// By bucket, up to the last that has any. One past the bounds holds all that is longer.
    counts: Vec<u64>,
    micros: u64,
}

pub(super) fn micros(length: Duration) -> u64 {
    u64::try_from(length.as_micros()).unwrap_or(u64::MAX)
}

impl Durations {
    /// Counts one more.
    pub fn note(&mut self, length: Duration) {
        let micros = micros(length);
        let bucket = BOUNDS.partition_point(|bound| *bound < micros);
        self.reach(bucket + 1);
        self.counts[bucket] += 1;
        self.micros = self.micros.saturating_add(micros);
    }

    fn reach(&mut self, buckets: usize) {
        if self.counts.len() < buckets {
            self.counts.resize(buckets, 0);
        }
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum.
    pub fn total(&self) -> Duration {
        Duration::from_micros(self.micros)
    }

    /// How many are no longer than `bound`. It is exact for 1, 2, 2.5, 4 and 5 times a power of ten.
    pub fn count_within(&self, bound: Duration) -> u64 {
        self.counts.iter().take(BOUNDS.partition_point(|edge| *edge <= micros(bound))).sum()
    }

    /// The length that `percent` of them do not pass, to within 15%.
    pub fn percentile(&self, percent: u64) -> Option<Duration> {
        let (wanted, mut seen) = ((self.count() * percent).div_ceil(100).max(1), 0);
        let bucket = self.counts.iter().position(|count| {
            seen += count;
            seen >= wanted
        })?;
        let lower = bucket.checked_sub(1).map_or(0, |below| BOUNDS[below.min(BOUNDS.len() - 1)]);
        Some(Duration::from_micros(lower.midpoint(BOUNDS.get(bucket).copied().unwrap_or(lower))))
    }
}

impl Sum for Durations {
    fn add(&mut self, other: &Self) {
        self.reach(other.counts.len());
        self.counts.iter_mut().zip(&other.counts).for_each(|(count, more)| *count += more);
        self.micros = self.micros.saturating_add(other.micros);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_of_two_nodes_added_up_are_within_the_stated_error() {
        let [mut all, mut other] = [Durations::default(), Durations::default()];
        assert_eq!(all.percentile(50), None);
        (1..=500).for_each(|millis| all.note(Duration::from_millis(millis)));
        (501..=1_000).for_each(|millis| other.note(Duration::from_millis(millis)));
        all.add(&other);
        for percent in 1..=100 {
            let share = all.percentile(percent).unwrap().as_secs_f64() / (percent as f64 / 100.0);
            assert!((0.85..=1.15).contains(&share), "{percent}: {share}");
        }
        assert_eq!((all.count(), all.count_within(Duration::from_millis(250))), (1_000, 250));
    }

    #[test]
    fn a_length_past_the_last_bound_is_still_counted() {
        let mut durations = Durations::default();
        durations.note(Duration::MAX);
        assert_eq!((durations.count(), durations.count_within(Duration::MAX)), (1, 0));
        assert_eq!(durations.percentile(50), Some(Duration::from_secs(80_000)));
    }
}
