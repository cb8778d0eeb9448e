//! Accepting jobs, and reading them back.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
use wharfie_model::{
    BadInput,
    change::{Change, Effects},
    id::{JobId, QueueId},
    job::{Body, JobOptions, JobState, NewJob},
    life::{Fate, Standing},
    manifest::Hook,
    name::Name,
    time::Time,
};
use wharfie_store::{Ended, JobCursor, JobFilter, JobRecord, JobSummary, LoggedAttempt, Store, Watch};

use crate::{
    Error, Result,
    catalog::{Namespace, Queue, not_found},
    definitions::Definitions,
};

/// Accepts jobs and reads them.
#[derive(Clone)]
pub struct Jobs {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
    pub(crate) stopping: CancellationToken,
}

/// Something about a job, with the job's queue.
pub struct InQueue<T> {
    /// The queue.
    pub queue: Arc<Queue>,
    /// What was asked for.
    pub item: T,
}

/// Which queues' jobs a listing covers. Leaving both out covers the namespace.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobSelection<'a> {
    /// This queue.
    pub queue: Option<&'a str>,
    /// The queues that this worker consumes.
    pub worker: Option<&'a str>,
}

/// One page of a listing of jobs.
pub struct Page {
    /// The jobs.
    pub jobs: Vec<InQueue<JobSummary>>,
    /// Where the listing goes on; absent on the last page.
    pub next: Option<JobCursor>,
}

/// Why no job of a batch was accepted.
#[derive(Debug)]
pub enum BatchError {
    /// The member at this index, from 0, breaks a rule.
    Member(usize, BadInput),
    /// Anything else.
    Whole(Error),
}

impl Jobs {
    /// The queue of this name, if it takes new jobs.
    pub async fn queue(&self, namespace: &Name, name: &str) -> Result<Arc<Queue>> {
        self.definitions.find(namespace, |known| known.declared_queue(name).cloned()).await
    }

    /// A worker's hook, and the queue that it feeds.
    pub async fn hook(&self, namespace: &Name, worker: &str, name: &str) -> Result<InQueue<Hook>> {
        let look_up = |known: &Namespace| {
            let hooks = &known.worker(worker)?.manifest.hooks;
            let hook =
                hooks.get(name).ok_or_else(|| not_found("hook", name, hooks.keys(), "declare it in the manifest"))?;
            Ok(InQueue { queue: known.declared_queue(&hook.queue)?.clone(), item: hook.clone() })
        };
        self.definitions.find(namespace, look_up).await
    }

    /// Stores a job. With `wait`, gives it that long to end before answering.
    pub async fn enqueue(
        &self,
        queue: &Queue,
        payload: Body,
        options: JobOptions,
        wait: Option<Duration>,
    ) -> Result<JobRecord> {
        let now = self.store.now();
        let new = self.new_job(queue, payload, options, now)?;
        let accepted = JobRecord {
            job: new.job.clone(),
            fate: Fate::Unfinished(Standing::of_new(&new, now)),
            attempts: Vec::new(),
        };
        let watch = wait.map(|wait| (self.store.signals().watch(new.job.id), wait));
        self.commit(vec![new]).await?;
        let Some((watch, wait)) = watch else { return Ok(accepted) };
        Ok(match self.wait_for(watch, wait).await {
            // With no earlier attempt, all that the store would say is already here.
            Some((finished, last)) if finished.attempts <= 1 => {
                JobRecord { fate: Fate::Finished(finished), attempts: Vec::from_iter(last), ..accepted }
            }
            // The job is accepted whatever this read does, and an error would say otherwise.
            _ => Box::pin(self.store.job(accepted.job.id)).await.ok().flatten().unwrap_or(accepted),
        })
    }

    /// Stores all of the jobs, or none.
    pub async fn enqueue_batch(
        &self,
        queue: &Queue,
        members: Vec<(Body, JobOptions)>,
    ) -> Result<Vec<JobId>, BatchError> {
        let now = self.store.now();
        let jobs = members.into_iter().enumerate().map(|(index, (payload, options))| {
            self.new_job(queue, payload, options, now).map_err(|bad| BatchError::Member(index, bad))
        });
        let jobs: Vec<NewJob> = jobs.collect::<Result<_, _>>()?;
        let ids = jobs.iter().map(|new| new.job.id).collect();
        self.commit(jobs).await.map_err(BatchError::Whole)?;
        Ok(ids)
    }

    /// One job. With `wait`, gives it that long to end before answering.
    pub async fn get(&self, namespace: &Name, id: JobId, wait: Option<Duration>) -> Result<InQueue<JobRecord>> {
        let missing = || Error::NotFound(format!("there is no job {id}; check the id and the namespace"));
        let watch = wait.map(|wait| (self.store.signals().watch(id), wait));
        let mut record = self.store.job(id).await?.ok_or_else(missing)?;
        let look_up = |known: &Namespace| known.queues_by_id.get(&record.job.queue).cloned().ok_or_else(missing);
        let queue = self.definitions.find(namespace, look_up).await?;
        if let Some((watch, wait)) = watch.filter(|_| !record.fate.state().is_finished()) {
            self.wait_for(watch, wait).await;
            record = self.store.job(id).await?.ok_or_else(missing)?;
        }
        Ok(InQueue { queue, item: record })
    }

    /// A page of jobs: unfinished ones in line, then finished ones, latest first.
    pub async fn list(
        &self,
        namespace: &Name,
        selection: JobSelection<'_>,
        state: Option<JobState>,
        after: Option<JobCursor>,
        limit: usize,
    ) -> Result<Page> {
        let known = self.definitions.current(namespace).await?;
        let page = self.store.list_jobs(&JobFilter { queues: selection.queues(&known)?, state }, after, limit).await?;
        let jobs =
            page.jobs.into_iter().map(|item| InQueue { queue: known.queues_by_id[&item.job.queue].clone(), item });
        Ok(Page { jobs: jobs.collect(), next: page.next })
    }

    /// Attempts that logged something or did not plainly succeed, oldest first: the first `limit`
    /// after the cursor `after`, or without one the last `limit`.
    pub async fn logs(
        &self,
        namespace: &Name,
        selection: JobSelection<'_>,
        after: Option<i64>,
        limit: usize,
    ) -> Result<Vec<InQueue<LoggedAttempt>>> {
        let known = self.definitions.current(namespace).await?;
        let attempts = self.store.logged_attempts(&selection.queues(&known)?, after, limit).await?;
        Ok(attempts.into_iter().map(|item| InQueue { queue: known.queues_by_id[&item.queue].clone(), item }).collect())
    }

    fn new_job(&self, queue: &Queue, payload: Body, options: JobOptions, now: Time) -> Result<NewJob, BadInput> {
        NewJob::new(JobId(self.store.mint(now)), queue.id(), payload, options, None, now)
    }

    async fn commit(&self, jobs: Vec<NewJob>) -> Result<()> {
        Ok(self.store.commit(Change::Apply(Effects { jobs, state: None })).await??)
    }

    async fn wait_for(&self, watch: Watch<'_>, wait: Duration) -> Option<Ended> {
        let ended = tokio::time::timeout(wait, watch.ended());
        self.stopping.run_until_cancelled(ended).await?.ok()?
    }
}

impl JobSelection<'_> {
    fn queues(self, known: &Namespace) -> Result<Vec<QueueId>> {
        let mut queues = match self.queue {
            Some(name) => vec![known.queue(name)?],
            None => known.queues.values().collect(),
        };
        if let Some(worker) = self.worker {
            let consumed = &known.worker(worker)?.manifest.queues;
            queues.retain(|queue| consumed.contains_key(&queue.name));
        }
        Ok(queues.into_iter().map(|queue| queue.id()).collect())
    }
}
