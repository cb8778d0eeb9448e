//! Reading jobs, one at a time or by a query.

use std::{sync::Arc, time::Duration};

use wharfie_model::{
    attempt::Attempt,
    failure::groups::pattern,
    id::{JobId, QueueId},
    job::{JobState, check_label},
    life::Fate,
    name::Name,
    time::Time,
};
use wharfie_store::{Interest, JobCursor, JobFilter, JobPage, JobRecord, JobSummary, LoggedAttempt};

use super::{InQueue, JobStatus, Jobs, errors::MOST_EXAMINED};
use crate::{
    Error, Result,
    catalog::{Namespace, Queue},
};

/// How many jobs one request looks through for those that match an error or a time.
const MOST_SEARCHED: usize = 20_000;
pub(super) const SEARCH_PAGE: usize = 1_000;

/// Which jobs a listing or an action covers. What is left out does not narrow it.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobQuery<'a> {
    /// Those in this queue.
    pub queue: Option<&'a str>,
    /// Those in the queues that this worker consumes.
    pub worker: Option<&'a str>,
    /// Those that run as this connection, or ran as an earlier one of its name.
    pub connection: Option<&'a str>,
    /// Those in this state.
    pub state: Option<JobState>,
    /// Those with this tag.
    pub tag: Option<&'a str>,
    /// Those whose error holds this text.
    pub error: Option<&'a str>,
    /// Those whose error has this [`pattern`].
    pub error_group: Option<&'a str>,
    /// Those created at or after this time.
    pub since: Option<Time>,
    /// Those created before this time.
    pub until: Option<Time>,
}

/// One page of a listing of jobs.
pub struct Page {
    /// The jobs. A search by error or time may give few or none, and yet have a next page.
    pub jobs: Vec<JobStatus<JobSummary>>,
    /// Where the listing goes on; absent on the last page.
    pub next: Option<JobCursor>,
}

pub(crate) fn no_such_job(id: JobId) -> Error {
    Error::NotFound(format!("there is no job {id}; check the id and the namespace, or it may have been deleted"))
}

impl Jobs {
    /// One job. With `wait`, gives it that long to end before answering.
    pub async fn get(&self, namespace: &Name, id: JobId, wait: Option<Duration>) -> Result<JobStatus<JobRecord>> {
        let watch = wait.map(|wait| (self.store.signals().watch(id, Interest::Result), wait));
        let mut record = self.store.job(id).await?.ok_or_else(|| no_such_job(id))?;
        let queue = self.queue_of(namespace, id, record.job.queue).await?;
        if let Some((watch, wait)) = watch.filter(|_| !record.fate.state().is_finished()) {
            // The payload may be large, and the wait long.
            drop(record);
            self.wait_for(watch, wait).await;
            record = self.store.job(id).await?.ok_or_else(|| no_such_job(id))?;
        }
        let waiting_for = self.explain(&[(&queue, &record.fate)]).await?.pop().flatten();
        Ok(JobStatus { queue, item: record, waiting_for })
    }

    /// One job with its history, but without bodies that are too large to read on a page.
    pub async fn get_brief(&self, namespace: &Name, id: JobId) -> Result<(JobStatus<JobSummary>, Vec<Attempt>)> {
        let (item, attempts) = self.store.brief_job(id).await?.ok_or_else(|| no_such_job(id))?;
        let queue = self.queue_of(namespace, id, item.job.queue).await?;
        let waiting_for = self.explain(&[(&queue, &item.fate)]).await?.pop().flatten();
        Ok((JobStatus { queue, item, waiting_for }, attempts))
    }

    /// One job, without its history or large bodies.
    pub(crate) async fn summary(&self, namespace: &Name, id: JobId) -> Result<InQueue<JobSummary>> {
        let item = self.store.summary(id).await?.ok_or_else(|| no_such_job(id))?;
        Ok(InQueue { queue: self.queue_of(namespace, id, item.job.queue).await?, item })
    }

    /// A job in another namespace's queue does not exist for this one, nor one beyond the actor's token.
    async fn queue_of(&self, namespace: &Name, job: JobId, queue: QueueId) -> Result<Arc<Queue>> {
        self.definitions
            .find(namespace, |known| known.reached_queue(queue).cloned().ok_or_else(|| no_such_job(job)))
            .await
    }

    /// A page of jobs: unfinished ones in line, then finished ones, latest first. By tag, newest first.
    pub async fn list(
        &self,
        namespace: &Name,
        query: JobQuery<'_>,
        after: Option<JobCursor>,
        limit: usize,
    ) -> Result<Page> {
        let known = self.definitions.current(namespace).await?;
        let filter = query.filter(&known)?;
        let mut page = JobPage { jobs: Vec::new(), next: after };
        let is_search = query.error.or(query.error_group).is_some()
            || query.since.is_some()
            || query.until.is_some()
            || query.tag.and(query.connection).is_some();
        // Whoever asks for few is waiting for them. That search still covers the dead letters that are grouped.
        let most_searched = if limit < 100 { 2 * MOST_EXAMINED } else { MOST_SEARCHED };
        let (mut searched, mut size, mut may_stride) = (0, limit, true);
        loop {
            let mut more = self.store.list_jobs(&filter, page.next, size).await?;
            more.jobs.retain(|job| query.matches(job));
            // A cursor marks the end of a whole page, so one with too many matches is read again in parts.
            if page.jobs.len() + more.jobs.len() > limit {
                (size, may_stride) = (limit - page.jobs.len(), false);
                continue;
            }
            (page.next, searched) = (more.next, searched + size.max(100));
            let is_barren = more.jobs.is_empty();
            page.jobs.append(&mut more.jobs);
            size = if is_barren && may_stride { SEARCH_PAGE } else { limit - page.jobs.len() };
            if !is_search || page.next.is_none() || page.jobs.len() > limit / 2 || searched >= most_searched {
                break;
            }
        }
        let queues = Vec::from_iter(page.jobs.iter().map(|job| (&known.queues_by_id[&job.job.queue], &job.fate)));
        let hindrances = self.explain(&queues).await?;
        let jobs = page.jobs.into_iter().zip(hindrances).map(|(item, waiting_for)| JobStatus {
            queue: known.queues_by_id[&item.job.queue].clone(),
            item,
            waiting_for,
        });
        Ok(Page { jobs: jobs.collect(), next: page.next })
    }

    /// Attempts in the queues of `query` that logged something or did not plainly succeed, oldest
    /// first: the first `limit` after the cursor `after`, or without one the last `limit`.
    pub async fn logs(
        &self,
        namespace: &Name,
        query: JobQuery<'_>,
        after: Option<i64>,
        limit: usize,
    ) -> Result<Vec<InQueue<LoggedAttempt>>> {
        let known = self.definitions.current(namespace).await?;
        let attempts = self.store.logged_attempts(&query.filter(&known)?.queues, after, limit).await?;
        Ok(attempts.into_iter().map(|item| InQueue { queue: known.queues_by_id[&item.queue].clone(), item }).collect())
    }
}

impl JobQuery<'_> {
    /// The part of the query that indexes answer.
    pub(super) fn filter(self, known: &Namespace) -> Result<JobFilter> {
        let mut queues = match self.queue {
            Some(name) => vec![known.queue(name)?],
            None => known.reached_queues().collect(),
        };
        if let Some(worker) = self.worker {
            let consumed = &known.worker(worker)?.manifest.queues;
            queues.retain(|queue| consumed.contains_key(&queue.name));
        }
        self.tag.map(|tag| check_label("the tag", tag)).transpose()?;
        Ok(JobFilter {
            queues: queues.into_iter().map(|queue| queue.id()).collect(),
            state: self.state,
            tag: self.tag.map(str::to_owned),
            connection: self.connection.map(str::parse).transpose()?,
        })
    }

    /// The rest of the query.
    pub(super) fn matches(self, summary: &JobSummary) -> bool {
        let error = match &summary.fate {
            Fate::Finished(finished) => &finished.error,
            Fate::Unfinished(_) => &summary.last_error,
        };
        self.error.is_none_or(|text| error.as_ref().is_some_and(|error| error.contains(text)))
            && self.error_group.is_none_or(|group| error.as_ref().is_some_and(|error| pattern(error) == group))
            && self.connection.is_none_or(|name| summary.job.connection.as_deref() == Some(name))
            && self.since.is_none_or(|since| summary.job.created_at >= since)
            && self.until.is_none_or(|until| summary.job.created_at < until)
    }
}
