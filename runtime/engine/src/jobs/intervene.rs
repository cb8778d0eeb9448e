//! An operator stepping in: cancelling, retrying and deleting jobs, singly or by a query.

use futures_util::future::join_all;
use wharfie_model::{
    BadInput,
    change::{Change, Refusal, Removal},
    id::{JobId, QueueId},
    job::JobState::{self, Blocked, Cancelled, Dead, Done, Expired, Ready, Running, Scheduled, Waiting},
    life::Event,
    name::Name,
    time::Time,
};
use wharfie_store::{JobFilter, JobSummary};

use super::{InQueue, JobQuery, Jobs, read::SEARCH_PAGE};
use crate::{
    Error, Result,
    catalog::{Namespace, Queue},
    recordings::check_recordable,
};

/// What can be done to a job from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Ends an unfinished job. A running guest is stopped, and nothing of its attempt commits.
    Cancel,
    /// Makes a job that ended without a result ready again, with a full set of retries.
    Retry,
    /// The same, and has its attempts recorded until it ends again.
    RetryAndRecord,
    /// Removes a finished job with its history.
    Delete,
    /// Removes an unfinished job that is not running, with its history.
    Purge,
}

impl Action {
    /// The states that it applies to. Blocked jobs come first, since each head that goes would
    /// otherwise let one of them start.
    fn states(self) -> &'static [JobState] {
        match self {
            Self::Cancel => &[Blocked, Scheduled, Waiting, Ready, Running],
            Self::Purge => &[Blocked, Scheduled, Waiting, Ready],
            Self::Retry | Self::RetryAndRecord => &[Dead, Cancelled, Expired],
            Self::Delete => &[Dead, Cancelled, Expired, Done],
        }
    }

    fn is_retry(self) -> bool {
        matches!(self, Self::Retry | Self::RetryAndRecord)
    }

    fn misfit(self, state: JobState) -> String {
        let (done, remedy) = match self {
            Self::Cancel => ("cancelled", "only an unfinished job can"),
            Self::Retry | Self::RetryAndRecord => ("retried", "only a dead, cancelled or expired job can"),
            Self::Delete => ("deleted", "cancel it first, or purge its queue"),
            Self::Purge => ("purged", "cancel running jobs, and delete finished ones"),
        };
        format!("a job that is {state} cannot be {done}; {remedy}")
    }
}

impl Jobs {
    /// Does `action` to one job.
    pub async fn act_on(&self, namespace: &Name, id: JobId, action: Action) -> Result<()> {
        let InQueue { queue, item } = self.summary(namespace, id).await?;
        if action.is_retry() {
            check_declared(&queue)?;
            check_recordable(&queue, action)?;
            if is_orphan(&*self.definitions.current(namespace).await?, &item) {
                return Err(Error::Conflict(format!(
                    "job {id} ran as a connection that has been deleted; enqueue it anew"
                )));
            }
        }
        if !action.states().contains(&item.fate.state()) {
            return Err(Error::Conflict(action.misfit(item.fate.state())));
        }
        let is_version = item.job.keys.part.is_some();
        match self.apply(action, vec![item]).await? {
            0 if action.is_retry() && is_version => Err(Error::Conflict(format!(
                "job {id} carries an old version of an item, which would overwrite the newer one; delete it"
            ))),
            0 => Err(Error::Conflict(format!("job {id} changed in the meantime; look at it again"))),
            _ => Ok(()),
        }
    }

    /// Does `action` to each job that matches `query`, a page at a time, and counts them. With no
    /// state in the query, retrying and deleting cover dead letters alone.
    pub async fn act_on_all(&self, namespace: &Name, query: JobQuery<'_>, action: Action) -> Result<u64> {
        let known = self.definitions.current(namespace).await?;
        let mut filter = query.filter(&known)?;
        if action == Action::Retry {
            query.queue.map(|name| check_declared(known.queue(name)?)).transpose()?;
            filter.queues.retain(|queue| known.queues_by_id[queue].is_declared());
        }
        let states = match (&query.state, action) {
            (Some(state), _) if action.states().contains(state) => std::slice::from_ref(state),
            (Some(state), _) => return Err(BadInput::Invalid(action.misfit(*state)).into()),
            (None, Action::Retry | Action::Delete) => &[Dead],
            (None, _) => action.states(),
        };
        let mut count = 0;
        for state in states {
            if action == Action::Retry {
                for queue in &filter.queues {
                    count += self.retry_oldest_first(&known, *queue, *state, query).await?;
                }
            } else {
                count += self.act_on_state(&JobFilter { state: Some(*state), ..filter.clone() }, query, action).await?;
            }
        }
        Ok(count)
    }

    async fn act_on_state(&self, filter: &JobFilter, query: JobQuery<'_>, action: Action) -> Result<u64> {
        // New jobs may keep coming, so the walk ends a little past as many as there are now.
        let counts = self.store.counts(&filter.queues).await?;
        let present: u64 = counts.values().filter_map(|counts| counts.get(&filter.state?)).sum();
        let mut pages = present / SEARCH_PAGE as u64 + 2;
        let (mut count, mut after) = (0, None);
        while pages > 0 {
            let mut page = self.store.list_jobs(filter, after, SEARCH_PAGE).await?;
            page.jobs.retain(|job| query.matches(job));
            count += self.apply(action, page.jobs).await?;
            (after, pages) = (page.next, page.next.map_or(0, |_| pages - 1));
        }
        Ok(count)
    }

    /// Goes oldest first, unlike a listing, so that jobs rejoin their keys in the order that they left.
    async fn retry_oldest_first(
        &self,
        known: &Namespace,
        queue: QueueId,
        state: JobState,
        query: JobQuery<'_>,
    ) -> Result<u64> {
        let (mut count, mut after, until) = (0, (Time(0), JobId(0)), self.store.now());
        loop {
            let page = self.store.finished_by(queue, state, after, until, SEARCH_PAGE).await?;
            let Some((at, last)) = page.last() else { return Ok(count) };
            after = (*at, last.id);
            let mut jobs = self.store.summaries(&Vec::from_iter(page.iter().map(|(_, job)| job.id))).await?;
            jobs.retain(|summary| {
                query.matches(summary)
                    && !is_orphan(known, summary)
                    && query.tag.is_none_or(|tag| summary.job.tags.iter().any(|own| own == tag))
            });
            count += self.apply(Action::Retry, jobs).await?;
        }
    }

    async fn apply(&self, action: Action, mut jobs: Vec<JobSummary>) -> Result<u64> {
        let mut count = if action == Action::Retry { self.retry_with_children(&mut jobs).await? } else { 0 };
        let references = jobs.iter().map(|summary| summary.job.reference());
        let changes = match action {
            _ if jobs.is_empty() => Vec::new(),
            Action::Cancel => {
                references.map(|job| Change::event(job, Event::Cancelled("the job was cancelled"))).collect()
            }
            Action::Retry => {
                vec![Change::Revive(references.zip(jobs.iter().map(|summary| summary.job.priority)).collect())]
            }
            Action::RetryAndRecord => {
                vec![Change::ReviveToRecord(references.zip(jobs.iter().map(|summary| summary.job.priority)).collect())]
            }
            Action::Delete => vec![Change::Remove(references.collect(), Removal::Finished)],
            Action::Purge => vec![Change::Remove(references.collect(), Removal::Unfinished)],
        };
        for verdict in join_all(changes.into_iter().map(|change| self.store.commit(change))).await {
            count += match verdict? {
                Ok(receipt) => receipt.count() as u64,
                Err(refusal @ Refusal::OverQuota(_)) => return Err(refusal.into()),
                Err(_) => 0,
            };
        }
        Ok(count)
    }
}

/// Whether the job's connection is gone, even if another has its name now.
pub(super) fn is_orphan(known: &Namespace, JobSummary { job, .. }: &JobSummary) -> bool {
    let is_gone = |name: &Name| known.connections.get(name).is_none_or(|now| now.is_later_than(job));
    job.connection.as_ref().is_some_and(is_gone)
}

fn check_declared(queue: &Queue) -> Result<()> {
    if queue.is_declared() {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "queue \"{}\" is no longer declared, so nothing would run a retry; deploy a worker for it first",
        queue.name
    )))
}
