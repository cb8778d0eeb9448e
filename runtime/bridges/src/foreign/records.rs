//! The records of tasks whose results are still owed, in the bridge's state under `NODE/JOB`.
//!
//! A node answers for those under its own number, and adopts those of nodes that are gone.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{sync::Notify, time::sleep};
use wharfie_engine::{Error, Result, StoreError};
use wharfie_model::{
    change::{Change, Effects, Refusal},
    id::JobId,
    job::NewJob,
    name::Name,
    state::{StateChange, Version, Write},
};

use super::{Foreign, Owner, Source, follow::Held, no_such_server, pause_after_errors};

const REMOVE_AFTER: Duration = Duration::from_millis(50);
const ADOPT_EVERY: Duration = Duration::from_secs(3);
const KEYS_PER_PAGE: usize = 100;
/// The health board's name for the keeping of records.
const PART: &str = "stored tasks";

/// A stored format, under the rules of [`crate::record`].
#[derive(Serialize, Deserialize)]
pub(super) struct Record<T> {
    pub server: Name,
    pub owner: Owner,
    pub lease: Option<Duration>,
    pub ticket: T,
}

/// The jobs whose records are no longer needed.
#[derive(Default)]
pub(super) struct Spent {
    jobs: Mutex<Vec<JobId>>,
    added: Notify,
}

impl Spent {
    pub fn add(&self, job: JobId) {
        self.jobs.lock().push(job);
        self.added.notify_one();
    }
}

impl<S: Source> Foreign<S> {
    /// Commits `jobs` with the records of `held`. If it `is_repeat`, an earlier call may have done so unawares.
    pub(super) async fn store(&self, jobs: &[NewJob], held: &[Held<S>], is_repeat: bool) -> Result<()> {
        let Some(first) = held.first() else { return Ok(()) };
        let writes =
            Vec::from_iter(held.iter().map(|task| (self.key(task.job), crate::record::write(&task.record, None))));
        let mut errors = 0_u32;
        let stored = loop {
            // If an earlier commit was made after all, this one conflicts with it.
            let reads = Vec::from_iter((is_repeat || errors > 0).then(|| (self.key(first.job), None)));
            match self.commit(jobs.to_vec(), reads, writes.clone()).await {
                Ok(_) => break Ok(()),
                Err(Error::Store(error)) if !matches!(error, StoreError::Rejected(_)) => {
                    self.note_health(PART, Some(format!("cannot store fetched tasks: {error}")));
                }
                Err(error) => break Err(error),
            }
            errors = errors.saturating_add(1);
            sleep(pause_after_errors(errors)).await;
        };
        if errors > 0 {
            self.note_health(PART, None);
        }
        stored
    }

    pub(super) async fn keep_removing_spent(&self) {
        loop {
            self.spent.added.notified().await;
            sleep(REMOVE_AFTER).await;
            self.remove_spent().await;
        }
    }

    pub(super) async fn remove_spent(&self) {
        let jobs = std::mem::take(&mut *self.spent.jobs.lock());
        let writes = Vec::from_iter(jobs.iter().map(|job| (self.key(*job), Write::Delete)));
        if !jobs.is_empty() && self.commit(Vec::new(), Vec::new(), writes).await.is_err() {
            jobs.into_iter().for_each(|job| self.spent.add(job));
        }
    }

    pub(super) async fn keep_adopting(self: &Arc<Self>) {
        loop {
            if let Err(error) = self.adopt_all().await {
                tracing::debug!(bridge = self.bridge, "cannot look for the tasks of lost nodes: {error}");
            }
            sleep(ADOPT_EVERY).await;
        }
    }

    async fn adopt_all(self: &Arc<Self>) -> Result<()> {
        let (bridges, mut after) = (&self.engine.bridges, None::<String>);
        loop {
            let page = bridges.keys_after(&self.scope, after.as_deref(), KEYS_PER_PAGE).await?;
            if page.keys.is_empty() {
                return Ok(());
            }
            // Read after the keys, so that a node that has just started is not taken for lost.
            let live = bridges.live_nodes().await?;
            for key in &page.keys {
                let parts = key.split_once('/').and_then(|(node, job)| Some((node.parse().ok()?, job.parse().ok()?)));
                if let Some((_, job)) = parts.filter(|(node, _)| !live.contains(node)) {
                    self.adopt(key, job).await?;
                }
            }
            let Some(next) = page.next else { return Ok(()) };
            after = Some(next);
        }
    }

    async fn adopt(self: &Arc<Self>, key: &str, job: JobId) -> Result<()> {
        let Some(entry) = self.engine.bridges.state(&self.scope, key).await? else { return Ok(()) };
        let record = match serde_json::from_slice::<Record<S::Ticket>>(&entry.value) {
            Ok(record) => record,
            Err(error) => {
                self.note_health(PART, Some(format!("the record of {job} cannot be read: {error}")));
                return Ok(());
            }
        };
        let Some(server) = self.servers.get(&record.server).cloned() else {
            self.note_results(&record.server, Some(no_such_server(&record.server)));
            return Ok(());
        };
        let moved = Write::Set { value: entry.value, expires_in: None };
        let writes = vec![(key.to_owned(), Write::Delete), (self.key(job), moved)];
        let is_ours = match self.commit(Vec::new(), vec![(key.to_owned(), Some(entry.version))], writes).await {
            // If it was made, nobody else will look. If not, a result told twice does no harm.
            Err(Error::Store(StoreError::InDoubt(_))) => true,
            answer => answer?,
        };
        if is_ours {
            let (this, slot) = (self.clone(), self.slots_of(&record.owner).take());
            let task = Held { server, job, record, slot, is_adopted: true };
            self.tasks.spawn(async move { this.follow(task, this.engine.bridges.relay_end(job, true)).await });
        }
        Ok(())
    }

    fn key(&self, job: JobId) -> String {
        format!("{}/{job}", self.engine.bridges.this_node())
    }

    /// Gives false if one of `reads` has changed.
    async fn commit(
        &self,
        jobs: Vec<NewJob>,
        reads: Vec<(String, Option<Version>)>,
        mut writes: Vec<(String, Write)>,
    ) -> Result<bool> {
        writes.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let state = Some(Box::new(StateChange { scope: self.scope.clone(), reads, writes }));
        match self.engine.bridges.commit(Change::Apply(Effects { jobs, state, ..Effects::default() })).await? {
            Ok(_) => Ok(true),
            Err(Refusal::Conflict(_)) => Ok(false),
            Err(refusal) => Err(refusal.into()),
        }
    }
}
