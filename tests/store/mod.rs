//! The suite that defines correct behaviour for every store. It moves a clock instead of sleeping.

mod blobs;
mod claims;
mod commits;
mod deletions;
mod exchanges;
mod flows;
mod random;
mod reads;
mod repeats;
mod throttling;
mod waiting;

use std::time::Duration;

use tempfile::TempDir;
use wharfie_model::{
    attempt::{Outcome, Run},
    change::{Change, Effects, Refusal},
    id::{JobId, QueueId},
    job::{Body, JobOptions, JobRef, JobState, Keys, NewJob},
    life::{Event, Report},
    name::{Name, Scope},
    policy::{Jitter, QueuePolicy},
    state::{StateChange, Version, Write},
    time::Time,
};
use wharfie_store::{Claimed, Clock, Demand, Location, NodeProfile, Store};

use crate::support::{Db, postgres};

const QUEUE: QueueId = QueueId(1);
const HOUR: Duration = Duration::from_secs(3600);

/// A verdict without its receipt.
type Verdict = Result<(), Refusal>;

struct TestStore {
    store: Store,
    clock: Clock,
    location: Location,
    _folder: TempDir,
}

impl std::ops::Deref for TestStore {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl TestStore {
    async fn open(db: Db) -> Self {
        let folder = TempDir::new().unwrap();
        let location = match db {
            Db::Sqlite => Location::Sqlite(folder.path().join("test.db")),
            Db::Postgres => Location::Postgres(postgres::shared().new_database()),
        };
        let clock = Clock::manual("2030-01-01T00:00:00Z".parse().unwrap());
        let store = Store::open(&location, NodeProfile::default(), clock.clone()).await.unwrap();
        Self { store, clock, location, _folder: folder }
    }

    /// Closes the store with its claims still held, and opens it as a new node.
    async fn restart(&mut self) {
        self.store.close().await;
        self.store = Store::open(&self.location, NodeProfile::default(), self.clock.clone()).await.unwrap();
    }

    fn new_job(&self, payload: &str, options: JobOptions) -> NewJob {
        NewJob::new(JobId(self.mint(self.now())), QUEUE, Body::json(payload.to_owned()), options, None, self.now())
            .unwrap()
    }

    async fn apply(&self, change: Change) -> Verdict {
        self.commit(change).await.unwrap().map(drop)
    }

    async fn add(&self, jobs: Vec<NewJob>) -> Vec<JobId> {
        let ids = jobs.iter().map(|new| new.job.id).collect();
        self.apply(Change::Apply(Effects { jobs, ..Effects::default() })).await.unwrap();
        ids
    }

    async fn enqueue(&self, options: JobOptions) -> JobId {
        self.add(vec![self.new_job("{}", options)]).await[0]
    }

    /// Claims jobs for this node, and starts them.
    async fn start(&self, most: usize) -> Vec<Claimed> {
        let jobs = self.claim(Demand { queue: QUEUE, most, limit: None, outside_for: None }).await.unwrap();
        jobs.iter().for_each(Claimed::start);
        jobs
    }

    async fn claim_one(&self) -> Claimed {
        self.start(1).await.pop().expect("a job is ready")
    }

    async fn claim_ids(&self, most: usize) -> Vec<JobId> {
        self.start(most).await.iter().map(|job| job.standing.id).collect()
    }

    /// The change that ends `job`'s attempt.
    fn ending(&self, job: &Claimed, outcome: Outcome, effects: Effects) -> Change {
        let run = Run {
            version: Some(1),
            started_at: job.claim.lease.since(),
            finished_at: self.now(),
            logs: Vec::new(),
            failure: None,
        };
        let report =
            Report { conflicts: Vec::new(), run, outcome, retry: QueuePolicy::default().retry, jitter: Jitter(0.0) };
        Change::Job(job.standing.reference(), Event::Ended(job.claim.lease, Box::new(report)), effects)
    }

    async fn end(&self, job: &Claimed, outcome: Outcome) -> Verdict {
        self.apply(self.ending(job, outcome, Effects::default())).await
    }

    async fn event(&self, id: JobId, event: Event) -> Verdict {
        self.apply(Change::event(JobRef { id, queue: QUEUE, keys: Keys::default() }, event)).await
    }

    /// Moves the clock on, and wakes the jobs whose timers run out.
    async fn pass(&self, length: Duration) {
        self.clock.advance(length);
        for job in [self.lapsed_claims(10_000).await.unwrap(), self.due_jobs(QUEUE, 10_000).await.unwrap()].concat() {
            self.apply(Change::event(job, Event::Woke(Jitter(0.0)))).await.unwrap();
        }
    }

    async fn state_of(&self, id: JobId) -> JobState {
        self.job(id).await.unwrap().unwrap().fate.state()
    }

    /// The counts that are not zero.
    async fn tally(&self) -> Vec<(JobState, u64)> {
        self.counts(&[QUEUE])
            .await
            .unwrap()
            .remove(&QUEUE)
            .unwrap()
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .collect()
    }

    async fn value(&self, key: &str) -> Option<(String, Version)> {
        self.state(&scope(), key)
            .await
            .unwrap()
            .map(|entry| (String::from_utf8(entry.value.into()).unwrap(), entry.version))
    }

    fn in_an_hour(&self) -> Time {
        self.now() + HOUR
    }
}

fn done() -> Outcome {
    Outcome::Done(Body::json("true"))
}

fn scope() -> Scope {
    Scope { namespace: Name::default_namespace(), worker: "worker".parse().unwrap(), connection: None }
}

fn set(value: &'static str) -> Write {
    Write::Set { value: value.into(), expires_in: None }
}

/// One write, resting on `reads`.
fn writing(key: &str, write: Write, reads: &[(&str, Option<Version>)]) -> Effects {
    let reads = reads.iter().map(|(key, version)| ((*key).to_owned(), *version)).collect();
    Effects {
        state: Some(Box::new(StateChange { scope: scope(), reads, writes: vec![(key.to_owned(), write)] })),
        ..Effects::default()
    }
}
