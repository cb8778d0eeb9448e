//! Random changes, on few queues, keys and tags, so that they collide.

use std::{ops::RangeInclusive, time::Duration};

use rand::{RngExt, seq::IndexedRandom};
use wharfie_model::{
    attempt::{Outcome, Run},
    change::{Change, Effects, Once, Removal},
    id::{JobId, Lease, QueueId},
    job::{Body, Job, JobOptions, JobRef, JobState, NewJob},
    life::{Event, Report},
    policy::{Backoff, Jitter, QueuePolicy, RetryPolicy},
    state::Write,
    time::Period,
};

use super::{COUNTER, QUEUES, TAGS, Trial, reference::START_SPACING};
use crate::store::{done, writing};

pub const WOKE: Event = Event::Woke(Jitter(0.0));
pub const CANCELLED: Event = Event::Cancelled("not wanted");

impl Trial {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    pub fn maybe<T: Clone>(&mut self, chance: f64, choices: &[T]) -> Option<T> {
        self.random.random_bool(chance).then(|| self.pick(choices))
    }

    /// The first queue gets most of the work.
    pub fn queue(&mut self) -> QueueId {
        QUEUES[usize::from(self.random.random_bool(0.15))]
    }

    /// One change, or a few that belong together.
    pub fn changes(&mut self) -> Vec<Change> {
        match self.random.random_range(0..100) {
            0..16 => vec![Change::Apply(self.effects(1..=4))],
            16..21 => {
                let (key, fingerprint) = (self.pick(&["p", "q", "r"]).into(), Some(self.pick(&["1", "1", "2"]).into()));
                vec![Change::ApplyOnce(Box::new(Once { queue: self.queue(), key, fingerprint }), self.effects(1..=2))]
            }
            21..60 => Vec::from_iter(self.holders_change()),
            60..67 => self.some_jobs(false).into_iter().map(|job| Change::event(job, CANCELLED)).collect(),
            67..73 => self.clear_front_of_key(),
            73..83 => {
                let jobs = self.some_jobs(true).into_iter();
                vec![Change::Revive(
                    jobs.map(|job| (job.clone(), self.reference.job(job.id).submitted.priority)).collect(),
                )]
            }
            83..86 => vec![Change::Remove(self.some_jobs(false), Removal::Unfinished)],
            86..94 => {
                let aged = Removal::Aged(self.store.now().before(std::time::Duration::from_secs(1)));
                vec![Change::Remove(self.some_jobs(true), self.pick(&[Removal::Finished, aged]))]
            }
            94..97 => self.some_jobs(false).into_iter().map(|job| Change::event(job, WOKE)).collect(),
            _ => {
                let rate = format!("1/{}ms", START_SPACING.as_millis()).parse().unwrap();
                vec![Change::TakeStarts(self.queue(), rate, self.random.random_range(1..4))]
            }
        }
    }

    fn new_job(&mut self) -> NewJob {
        let lengths = [1, 2, 5].map(Period::seconds);
        let unique = self.maybe(0.3, &["u", "v", "a"]).map(String::from);
        let options = JobOptions {
            priority: self.pick(&[0, 0, 0, 1, -1]),
            delay: self.maybe(0.2, &lengths),
            ttl: self.maybe(0.2, &lengths),
            attempts: self.maybe(0.4, &[1, 2]),
            key: self.maybe(0.65, &["a", "a", "ab"]).map(String::from),
            replace: unique.is_some() && self.random.random(),
            unique,
            tags: TAGS.into_iter().filter(|_| self.random.random_bool(0.3)).map(String::from).collect(),
            ..JobOptions::default()
        };
        let (now, payload) = (self.store.now(), Body::json(self.random.random::<u32>().to_string()));
        NewJob::new(JobId(self.store.mint(now)), self.queue(), payload, options, None, now).unwrap()
    }

    fn effects(&mut self, jobs: RangeInclusive<usize>) -> Effects {
        let jobs = (0..self.random.random_range(jobs)).map(|_| self.new_job()).collect();
        let reads = Vec::from_iter(self.maybe(0.5, &[(COUNTER, self.counter_version)]));
        let state = writing(COUNTER, Write::Add(1), &reads).state.filter(|_| self.random.random_bool(0.4));
        Effects { jobs, state, ..Effects::default() }
    }

    /// A few jobs: mostly finished or unfinished as asked, and often ones that this commit already names.
    fn some_jobs(&mut self, finished: bool) -> Vec<JobRef> {
        let is_any = self.random.random_bool(0.15);
        let jobs = self.reference.jobs.iter().filter(|job| is_any || job.state.is_finished() == finished);
        let mut jobs = Vec::from_iter(jobs.map(|job| job.submitted.reference()));
        if !self.named.is_empty() && self.random.random_bool(0.3) {
            jobs.clone_from(&self.named);
        }
        let count = self.random.random_range(1..=3).min(jobs.len());
        let picked = Vec::from_iter((0..count).map(|_| self.pick(&jobs)));
        self.named.extend(picked.clone());
        picked
    }

    /// Cancels or removes most of a key's oldest jobs, in either direction.
    fn clear_front_of_key(&mut self) -> Vec<Change> {
        let is_lined = |job: &Job| job.queue == QUEUES[0] && job.keys.key.as_deref() == Some("a");
        let jobs = self.reference.jobs.iter().filter(|job| is_lined(&job.submitted) && !job.state.is_finished());
        let mut jobs = Vec::from_iter(jobs.take(5).map(|job| job.submitted.reference()));
        jobs.retain(|_| self.random.random_bool(0.8));
        if self.random.random() {
            jobs.reverse();
        }
        self.named.extend(jobs.clone());
        if self.random.random() {
            return vec![Change::Remove(jobs, Removal::Unfinished)];
        }
        jobs.into_iter().map(|job| Change::event(job, CANCELLED)).collect()
    }

    /// What the holder of a lease does. The lease may be one that was lost long ago.
    fn holders_change(&mut self) -> Option<Change> {
        let running = self.reference.jobs.iter().filter(|job| job.state == JobState::Running);
        let mut leases = Vec::from_iter(running.map(|job| (job.submitted.clone(), job.claim.unwrap().lease)));
        if self.random.random_bool(0.15) {
            leases = self.leases.iter().rev().take(8).cloned().collect();
        }
        let (job, lease) = leases.choose(&mut self.random)?.clone();
        let (now, delay) = (self.store.now(), Duration::from_secs(self.pick(&[0, 0, 2])));
        let event = |event| Some(Change::event(job.reference(), event));
        let outcome = match self.random.random_range(0..14) {
            0 | 1 => {
                return event(Event::Held(lease, self.pick(&[now + delay, self.store.claim_lapses_at(now)]), None));
            }
            2 | 3 => return event(Event::HandedBack(lease, self.random.random())),
            4 | 5 => Outcome::Again { delay, checkpoint: self.random.random::<u32>().to_string().into() },
            6 => Outcome::Snooze(delay),
            7 => Outcome::Abandon("no".into()),
            8 => Outcome::Fatal("no".into()),
            9 | 10 => Outcome::Retry("no".into()),
            _ => done(),
        };
        let effects = if outcome.commits_effects() { self.effects(0..=2) } else { Effects::default() };
        Some(self.ending(&job, lease, outcome, effects))
    }

    pub fn ending(&self, job: &Job, lease: Lease, outcome: Outcome, effects: Effects) -> Change {
        let run = Run {
            version: Some(1),
            started_at: lease.since(),
            finished_at: self.store.now(),
            logs: Vec::new(),
            failure: None,
        };
        let retry = RetryPolicy {
            attempts: job.max_attempts.map_or(3, u32::from),
            delay: Period::seconds(1),
            backoff: Backoff::Fixed,
            ..QueuePolicy::default().retry
        };
        let report = Report { conflicts: Vec::new(), run, outcome, retry, jitter: Jitter(0.0) };
        Change::Job(job.reference(), Event::Ended(lease, Box::new(report)), effects)
    }
}
