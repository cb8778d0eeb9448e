//! Drives a store and a reference model with the same random operations, and compares them after each.
//!
//! `STORE_SEEDS=100..600` runs those seeds in place of the usual few.

mod changes;
mod checks;
mod reference;

use std::{ops::Range, sync::Arc, time::Duration};

use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use wharfie_model::{
    change::{Change, Effects, Removal},
    id::{Lease, QueueId},
    job::{Job, JobRef, JobState},
    policy::{KeyRules, QueueRules},
    state::{Version, Write},
};
use wharfie_store::{Demand, JobFilter, Location};

use self::{
    changes::WOKE,
    reference::{Reference, Rules},
};
use super::{HOUR, TestStore, done, writing};
use crate::support::Db;

on_both_stores!(random_operations_agree_with_the_reference_model);

const SEEDS: Range<u64> = 0..8;
const STEPS: usize = 120;
const QUEUES: [QueueId; 2] = [QueueId(1), QueueId(2)];
/// The queue that is told of deaths.
const NOTICES: QueueId = QueueId(3);
const TAGS: [&str; 2] = ["red", "blue"];
const COUNTER: &str = "counter";

async fn random_operations_agree_with_the_reference_model(db: Db) {
    let seeds = std::env::var("STORE_SEEDS").map_or(SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("STORE_SEEDS is a range, like 100..600");
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds {
        let mut trial = Trial::new(TestStore::open(db).await, seed);
        trial.change_rules();
        for _ in 0..STEPS {
            trial.step().await;
            trial.compare().await;
        }
        trial.drain().await;
        trial.remove_everything().await;
        trial.assert_no_rows_are_left().await;
    }
}

struct Trial {
    store: TestStore,
    reference: Reference,
    seed: u64,
    random: Xoshiro256PlusPlus,
    /// Every lease that was given.
    leases: Vec<(Arc<Job>, Lease)>,
    /// The jobs that the next commit names so far.
    named: Vec<JobRef>,
    counter_version: Option<Version>,
    /// What was done, to be shown after a failure.
    history: Vec<String>,
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Self { seed, history, .. } = self;
            let last = history[history.len().saturating_sub(5)..].join("\n");
            eprintln!("{last}\nSTORE_SEEDS={seed}..{} repeats this, under {:?}", *seed + 1, self.reference.rules);
        }
    }
}

impl Trial {
    fn new(store: TestStore, seed: u64) -> Self {
        Self {
            reference: Reference::new(store.now()),
            store,
            seed,
            random: SeedableRng::seed_from_u64(seed),
            leases: Vec::new(),
            named: Vec::new(),
            counter_version: None,
            history: Vec::new(),
        }
    }

    async fn step(&mut self) {
        self.named.clear();
        match self.random.random_range(0..100) {
            0..55 => {
                let changes = (0..self.pick(&[1, 2, 4, 8])).flat_map(|_| self.changes()).collect();
                self.commit(changes).await;
            }
            55..80 => {
                let (queue, most, limit) = (self.queue(), self.pick(&[1, 2, 5]), self.maybe(0.3, &[1, 2, 4]));
                let outside_for = self.maybe(0.4, &[1, 30].map(Duration::from_secs));
                self.claim(Demand { queue, most, limit, outside_for }).await;
            }
            80..96 => {
                let millis = self.pick(&[10, 500, 1000, 1000, 1000, 2000, 2000, 4000, 11_000, 12 * 3_600_000]);
                self.advance(Duration::from_millis(millis));
                // Timers can be late, and can share their commit.
                if self.random.random_bool(0.8) {
                    let changes = [self.changes(), self.chores().await, self.changes()].concat();
                    self.commit(changes).await;
                }
            }
            96..98 => self.change_rules(),
            _ => {
                self.history.push("restart".into());
                self.store.restart().await;
                self.reference.restart();
                self.set_rules(self.reference.rules);
            }
        }
    }

    /// All changes are queued before the committer, which shares this thread, gets to run.
    async fn commit(&mut self, changes: Vec<Change>) {
        self.history.extend([format!("{changes:?}")]);
        let expected = self.reference.commit(&changes);
        let verdicts = join_all(Vec::from_iter(changes.iter().map(|change| self.store.commit(change.clone())))).await;
        for ((change, verdict), expected) in changes.iter().zip(verdicts).zip(expected) {
            assert_eq!(verdict, Ok(expected), "{change:?}");
        }
    }

    async fn claim(&mut self, demand: Demand) {
        self.history.push(format!("{demand:?}"));
        // The only node of a store keeps its own claims in memory, and sees to their limit itself.
        let is_unwritten = matches!(self.store.location, Location::Sqlite(_)) && demand.outside_for.is_none();
        let expected = self.reference.claimable(demand.queue, demand.most, demand.limit.filter(|_| !is_unwritten));
        let claimed = self.store.claim(demand).await.unwrap();
        assert_eq!(Vec::from_iter(claimed.iter().map(|job| job.standing.id)), expected, "the order of claims");
        let now = self.store.now();
        for job in claimed {
            job.start();
            assert_eq!(
                job.claim.until,
                demand.outside_for.map_or(self.store.claim_lapses_at(now), |length| now + length)
            );
            self.reference.claim(job.standing.id, job.claim, is_unwritten);
            let expected = self.reference.job(job.standing.id);
            assert!(job.job.is_none_or(|job| job.payload.bytes == expected.payload), "the payload of a claim");
            self.leases.push((expected.submitted.clone(), job.claim.lease));
        }
    }

    fn advance(&mut self, length: Duration) {
        self.history.push(format!("{length:?} pass"));
        self.store.clock.advance(length);
        self.reference.now = self.store.now();
    }

    /// The changes that wake the jobs whose time has come, and sweep what has expired.
    async fn chores(&mut self) -> Vec<Change> {
        let mut due = self.store.lapsed_claims(1000).await.unwrap();
        for queue in QUEUES {
            due.extend(self.store.due_jobs(queue, 1000).await.unwrap());
        }
        // The order of lapsed claims is not promised, and must not steer a seed.
        due.sort_by_key(|job| job.id);
        // The database still has the timer of a job whose claim is unwritten. Waking it is refused.
        let found = due.iter().map(|job| job.id).filter(|id| !self.reference.job(*id).is_claim_unwritten);
        let found = Vec::from_iter(found);
        let overdue = self.reference.jobs.iter().filter(|job| job.is_overdue(self.reference.now));
        let mut expected = Vec::from_iter(overdue.map(|job| job.submitted.id));
        expected.sort();
        assert_eq!(found, expected, "the jobs whose time has come");
        let sweep = Change::SweepState(self.store.expired_state(1000).await.unwrap());
        due.into_iter().map(|job| Change::event(job, WOKE)).chain([sweep]).collect()
    }

    fn change_rules(&mut self) {
        let key_spacing = self.maybe(0.4, &[1, 3].map(Duration::from_secs));
        let rules = Rules { hold_key: self.random.random(), key_spacing, tells_of_deaths: self.random.random() };
        self.set_rules(rules);
    }

    fn set_rules(&mut self, rules: Rules) {
        self.history.push(format!("{rules:?}"));
        self.reference.rules = rules;
        let rate = rules.key_spacing.map(|spacing| format!("1/{}s", spacing.as_secs()).parse().unwrap());
        let rules = QueueRules {
            name: "queue".parse().unwrap(),
            keys: KeyRules { rate, is_held_by_failure: rules.hold_key },
            on_dead: rules.tells_of_deaths.then_some(NOTICES),
            has_shared_limit: true,
        };
        self.store.set_rules(QUEUES.into_iter().map(|queue| (queue, rules.clone())).collect());
    }

    /// Retries all that failed, and runs every job to its end.
    async fn drain(&mut self) {
        let jobs = self.reference.jobs.iter().map(|job| (job.submitted.reference(), job.submitted.priority));
        self.commit(vec![Change::Revive(jobs.collect())]).await;
        let is_unfinished = |state: JobState| !state.is_finished();
        // Each round ends a job, but for the first, in which claims lapse.
        for _ in 0..=self.reference.jobs.len() {
            if !self.reference.jobs.iter().any(|job| is_unfinished(job.state)) {
                break;
            }
            self.advance(HOUR);
            let chores = self.chores().await;
            self.commit(chores).await;
            for queue in QUEUES {
                self.claim(Demand { queue, most: 1000, limit: None, outside_for: None }).await;
            }
            let running = self.reference.jobs.iter().filter_map(|job| Some((&job.submitted, job.claim?.lease)));
            let endings = running.map(|(job, lease)| self.ending(job, lease, done(), Effects::default()));
            self.commit(endings.collect()).await;
        }
        self.compare().await;
        assert!(!self.reference.jobs.iter().any(|job| is_unfinished(job.state)), "jobs are stuck");
    }

    async fn remove_everything(&mut self) {
        let notices = self.list(&JobFilter { queues: vec![NOTICES], ..JobFilter::default() }, 1000).await;
        assert_eq!(
            Vec::from_iter(notices.iter().map(|notice| notice.job.lineage.unwrap().parent)),
            self.reference.deaths
        );
        let notices = notices.iter().map(|notice| notice.job.reference()).collect();
        self.store.apply(Change::Remove(notices, Removal::Unfinished)).await.unwrap();
        self.store.apply(Change::Apply(writing(COUNTER, Write::Delete, &[]))).await.unwrap();

        let jobs = self.reference.jobs.iter().map(|job| job.submitted.reference()).collect();
        self.commit(vec![Change::Remove(jobs, Removal::Aged(self.store.now()))]).await;
        self.advance(25 * HOUR);
        let chores = self.chores().await;
        self.commit(chores).await;
    }
}
