//! Compares what a store shows with what the reference holds.

use rand::seq::IndexedRandom;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use wharfie_model::job::JobState;
use wharfie_store::{JobFilter, JobSummary, Location};

use super::{COUNTER, NOTICES, QUEUES, TAGS, Trial};
use crate::support::postgres::psql;

impl Trial {
    pub async fn compare(&mut self) {
        self.compare_listing(None, None, 1000).await;
        let (state, tag) = (self.maybe(0.7, &JobState::ALL), self.maybe(0.4, &TAGS));
        let page = self.pick(&[3, 10]);
        self.compare_listing(state, tag, page).await;

        let counts = self.store.counts(&[QUEUES[0], QUEUES[1], NOTICES]).await.unwrap();
        for (queue, state) in QUEUES.into_iter().flat_map(|queue| JobState::ALL.map(|state| (queue, state))) {
            let jobs = self.reference.jobs.iter().filter(|job| (job.submitted.queue, job.state) == (queue, state));
            assert_eq!(counts[&queue][&state], jobs.count() as u64, "{state} jobs in {queue:?}");
        }
        assert_eq!(counts[&NOTICES][&JobState::Ready], self.reference.deaths.len() as u64, "notices of deaths");

        let counter = self.store.value(COUNTER).await;
        assert_eq!(counter.as_ref().map_or(0, |(value, _)| value.parse().unwrap()), self.reference.counter);
        self.counter_version = counter.map(|(_, version)| version);

        if let Some(job) = self.reference.jobs.choose(&mut self.random) {
            let id = job.submitted.id;
            let numbers = self.store.job(id).await.unwrap().unwrap().attempts.into_iter().map(|attempt| attempt.number);
            assert_eq!(Vec::from_iter(numbers), Vec::from_iter(1..=job.attempts), "the history of {id}");
            assert_eq!(self.store.checkpoint(id).await.unwrap(), job.checkpoint, "the checkpoint of {id}");
        }
    }

    async fn compare_listing(&self, state: Option<JobState>, tag: Option<&str>, page: usize) {
        let mut expected = Vec::from_iter(self.reference.jobs.iter().filter(|job| {
            state.is_none_or(|state| job.state == state)
                && tag.is_none_or(|tag| job.submitted.tags.iter().any(|own| own == tag))
        }));
        match tag {
            Some(_) => expected.sort_by_key(|job| -job.submitted.id.0),
            None => expected.sort_by_key(|job| job.place()),
        }
        let expected = expected.iter().map(|job| (job.submitted.id, job.state, job.attempts, &job.payload));

        let filter = JobFilter { queues: QUEUES.into(), state, tag: tag.map(String::from), connection: None };
        let listed = self.list(&filter, page).await;
        let listed = listed.iter().map(|it| (it.job.id, it.fate.state(), it.fate.attempts(), &it.job.payload.bytes));
        assert_eq!(Vec::from_iter(listed), Vec::from_iter(expected), "{filter:?}");
    }

    pub async fn list(&self, filter: &JobFilter, limit: usize) -> Vec<JobSummary> {
        let (mut jobs, mut after) = (Vec::new(), None);
        loop {
            let page = self.store.list_jobs(filter, after, limit).await.unwrap();
            jobs.extend(page.jobs);
            after = page.next;
            if after.is_none() {
                return jobs;
            }
        }
    }

    /// Looks behind the store's face, since a row that is left over does not show through it.
    pub async fn assert_no_rows_are_left(&self) {
        self.store.close().await;
        // A dropped connection closes on a thread of its own, where it could race with the next one.
        let mut sqlite = None;
        if let Location::Sqlite(path) = &self.store.location {
            sqlite = Some(SqliteConnection::connect(path.to_str().unwrap()).await.unwrap());
        }
        for table in ["jobs", "pending", "finished", "tags", "attempts", "checkpoints", "state", "counts"] {
            let measure = if table == "counts" { "coalesce(sum(jobs), 0)" } else { "count(*)" };
            let sql = format!("SELECT {measure} FROM {table}");
            let left: i64 = match &self.store.location {
                Location::Postgres(url) => psql(url, &sql).parse().unwrap(),
                Location::Sqlite(_) => {
                    sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(sqlite.as_mut().unwrap()).await.unwrap()
                }
            };
            assert_eq!(left, 0, "left in {table}");
        }
    }
}
