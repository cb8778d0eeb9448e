//! What jobs did and used, as figures that add up over threads, nodes and time.

mod durations;
mod periods;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::durations::micros;
pub use self::{
    durations::Durations,
    periods::{Breakdown, Step, Window, cover, start_of_month},
};
use crate::{attempt::Ending, job::JobState, time::Time};

/// Figures of which two sets make one, in any order.
pub trait Sum: Clone + Default {
    /// Takes in `other`.
    fn add(&mut self, other: &Self);
}

/// Each way for an attempt to end, with its name in a job's history.
const ENDINGS: [(Ending, &str); 11] = [
    (Ending::Done, "done"),
    (Ending::Again, "again"),
    (Ending::Snoozed, "snoozed"),
    (Ending::Throttled, "throttled"),
    (Ending::Parked, "parked"),
    (Ending::Abandoned, "abandoned"),
    (Ending::Failed, "failed"),
    (Ending::Fatal, "fatal"),
    (Ending::Conflict, "conflict"),
    (Ending::Interrupted, "interrupted"),
    (Ending::Cancelled, "cancelled"),
];

/// Jobs that came and went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// How many were accepted.
    pub added: u64,
    ended: [u64; JobState::ALL.len()],
}

impl Traffic {
    /// Counts a job that ended in `state`.
    pub fn note_end(&mut self, state: JobState) {
        self.ended[state as usize] += 1;
    }

    /// How many ended in `state`.
    pub fn ended(&self, state: JobState) -> u64 {
        self.ended[state as usize]
    }
}

impl Sum for Traffic {
    fn add(&mut self, other: &Self) {
        self.added += other.added;
        self.ended.iter_mut().zip(other.ended).for_each(|(count, more)| *count += more);
    }
}

/// Attempts, and what they took.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runs {
    endings: [u64; ENDINGS.len()],
    /// How long they ran.
    pub durations: Durations,
    /// How long their jobs had been due when they started.
    pub waits: Durations,
    /// Their time on the processor.
    pub cpu: Duration,
    /// The most memory that one of them had.
    pub peak_memory: u64,
    /// The bytes that they were given.
    pub bytes_in: u64,
    /// The bytes that they gave.
    pub bytes_out: u64,
}

/// The attempts of one version of a worker.
pub type VersionFigures = Runs;

/// How one version of a worker has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VersionSummary {
    /// Its attempts.
    pub attempts: u64,
    /// Those that failed, trapped or timed out.
    pub failures: u64,
    /// The median duration, to within 15%; null with no attempts.
    pub p50_seconds: Option<f64>,
    /// The 95th percentile.
    pub p95_seconds: Option<f64>,
    /// The 99th percentile.
    pub p99_seconds: Option<f64>,
    /// The processor time of all attempts together.
    pub cpu_seconds: f64,
    /// The most memory that one attempt had.
    pub peak_memory_bytes: u64,
}

impl Runs {
    /// Counts an attempt.
    pub fn note(&mut self, ending: Ending, duration: Duration) {
        self.endings[ending as usize] += 1;
        self.durations.note(duration);
    }

    /// How many there are.
    pub fn attempts(&self) -> u64 {
        self.endings.iter().sum()
    }

    /// How many failed, trapped or timed out.
    pub fn failures(&self) -> u64 {
        self.endings[Ending::Failed as usize] + self.endings[Ending::Fatal as usize]
    }

    /// How many ended in each way, by its name.
    pub fn by_ending(&self) -> impl Iterator<Item = (&'static str, u64)> {
        ENDINGS.iter().map(|(ending, name)| (*name, self.endings[*ending as usize]))
    }

    /// What to compare two versions by.
    pub fn summary(&self) -> VersionSummary {
        let percentile = |percent| self.durations.percentile(percent).map(|length| length.as_secs_f64());
        VersionSummary {
            attempts: self.attempts(),
            failures: self.failures(),
            p50_seconds: percentile(50),
            p95_seconds: percentile(95),
            p99_seconds: percentile(99),
            cpu_seconds: self.cpu.as_secs_f64(),
            peak_memory_bytes: self.peak_memory,
        }
    }
}

impl Sum for Runs {
    fn add(&mut self, other: &Self) {
        self.endings.iter_mut().zip(other.endings).for_each(|(count, more)| *count += more);
        self.durations.add(&other.durations);
        self.waits.add(&other.waits);
        self.cpu += other.cpu;
        self.peak_memory = self.peak_memory.max(other.peak_memory);
        self.bytes_in += other.bytes_in;
        self.bytes_out += other.bytes_out;
    }
}

/// What a worker is billed for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// Jobs that ended done or dead.
    pub jobs: u64,
    /// Attempts.
    pub attempts: u64,
    /// Those that failed.
    pub failures: u64,
    /// Their time on the processor.
    pub cpu_micros: u64,
    /// The bytes that they were given.
    pub bytes_in: u64,
    /// The bytes that they gave.
    pub bytes_out: u64,
}

impl Work {
    /// The part of these figures that is billed.
    pub fn of(traffic: &Traffic, runs: &Runs) -> Self {
        Self {
            jobs: traffic.ended(JobState::Done) + traffic.ended(JobState::Dead),
            attempts: runs.attempts(),
            failures: runs.failures(),
            cpu_micros: micros(runs.cpu),
            bytes_in: runs.bytes_in,
            bytes_out: runs.bytes_out,
        }
    }
}

impl Sum for Work {
    fn add(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.attempts += other.attempts;
        self.failures += other.failures;
        self.cpu_micros += other.cpu_micros;
        self.bytes_in += other.bytes_in;
        self.bytes_out += other.bytes_out;
    }
}

/// What a namespace used in some length of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consumption {
    /// By worker. The empty name stands for the queues that no worker declares.
    pub workers: BTreeMap<String, Work>,
    /// The most bytes that it was seen to store in each hour. Every node sees the same, so these do not add up.
    pub stored: BTreeMap<Time, u64>,
}

impl Consumption {
    /// The work of all its workers.
    pub fn total(&self) -> Work {
        let mut total = Work::default();
        self.workers.values().for_each(|work| total.add(work));
        total
    }
}

impl Sum for Consumption {
    fn add(&mut self, other: &Self) {
        for (worker, work) in &other.workers {
            self.workers.entry(worker.clone()).or_default().add(work);
        }
        for (hour, bytes) in &other.stored {
            let peak = self.stored.entry(*hour).or_default();
            *peak = (*peak).max(*bytes);
        }
    }
}

/// One step of a series of activity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Point {
    /// Jobs that were accepted.
    pub added: u64,
    /// Jobs that ended with a result.
    pub done: u64,
    /// Attempts that failed.
    pub failed: u64,
    /// Jobs that died.
    pub dead: u64,
    /// The most jobs that were seen to be due. Every node sees the same, so these do not add up.
    pub backlog: u64,
    waits: u64,
    waited_micros: u64,
}

impl Point {
    /// The part of these figures that is charted.
    pub fn of(traffic: &Traffic, runs: &Runs) -> Self {
        Self {
            added: traffic.added,
            done: traffic.ended(JobState::Done),
            failed: runs.failures(),
            dead: traffic.ended(JobState::Dead),
            backlog: 0,
            waits: runs.waits.count(),
            waited_micros: micros(runs.waits.total()),
        }
    }

    /// A look at the backlog.
    pub fn of_backlog(backlog: u64) -> Self {
        Self { backlog, ..Self::default() }
    }

    /// How long the jobs that started had waited, on average.
    pub fn mean_wait(&self) -> Option<Duration> {
        self.waited_micros.checked_div(self.waits).map(Duration::from_micros)
    }

    /// Takes in the same step of other jobs, whose backlog is another one.
    pub fn add_beside(&mut self, other: &Self) {
        self.add(&Self { backlog: self.backlog + other.backlog, ..*other });
    }
}

impl Sum for Point {
    fn add(&mut self, other: &Self) {
        self.added += other.added;
        self.done += other.done;
        self.failed += other.failed;
        self.dead += other.dead;
        self.backlog = self.backlog.max(other.backlog);
        self.waits += other.waits;
        self.waited_micros = self.waited_micros.saturating_add(other.waited_micros);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endings_have_the_names_and_places_of_their_enum() {
        for (index, (ending, name)) in ENDINGS.into_iter().enumerate() {
            assert_eq!((ending as usize, serde_json::to_value(ending).unwrap()), (index, name.into()));
        }
    }

    #[test]
    fn what_two_nodes_both_saw_stored_is_counted_once() {
        let seen = |bytes| Consumption {
            workers: [("a".into(), Work { jobs: 2, ..Work::default() })].into(),
            stored: [(Time(0), bytes)].into(),
        };
        let mut both = seen(10);
        both.add(&seen(7));
        assert_eq!((both.total().jobs, both.stored[&Time(0)]), (4, 10));
    }
}
