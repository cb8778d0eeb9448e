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

    /// Whether a job's children share its fate.
    fn reaches_children(self) -> bool {
        matches!(self, Self::Cancel | Self::Purge | Self::Retry)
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
        if action.reaches_children() && !self.reaches_descendants(&*self.definitions.known(namespace)?, &item).await? {
            return Err(Error::Forbidden(format!(
                "job {id} would take along children in a queue that is not among this token's `queues`; use a token \
                 that has them all"
            )));
        }
        let is_version = item.job.keys.part.is_some();
        let mut count = 0;
        self.apply(action, vec![item], &mut count).await?;
        match count {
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
        let mut sweep = Sweep { jobs: self, known: &known, query, action, count: 0 };
        match sweep.run(&filter, states).await {
            Ok(()) => Ok(sweep.count),
            Err(error) if sweep.count == 0 => Err(error),
            // A refusal would say that nothing was done.
            Err(error) => {
                let cause = format!("stopped after {} job(s): {}", sweep.count, error.shown_in(namespace));
                Err(if let Error::OverQuota(_, wait) = error {
                    Error::OverQuota(cause, wait)
                } else {
                    Error::Unavailable(cause)
                })
            }
        }
    }

    /// Adds to `count` as it goes, so that an error leaves it right.
    async fn apply(&self, action: Action, mut jobs: Vec<JobSummary>, count: &mut u64) -> Result<()> {
        if action == Action::Retry {
            self.retry_with_children(&mut jobs, count).await?;
        }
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
        let verdicts = join_all(changes.into_iter().map(|change| self.store.commit(change))).await;
        *count += verdicts.iter().flatten().flatten().map(|receipt| receipt.count() as u64).sum::<u64>();
        for verdict in verdicts {
            if let Err(refusal @ Refusal::OverQuota(_)) = verdict? {
                return Err(refusal.into());
            }
        }
        Ok(())
    }
}

/// One action on its way through the jobs of a query.
struct Sweep<'a> {
    jobs: &'a Jobs,
    known: &'a Namespace,
    query: JobQuery<'a>,
    action: Action,
    count: u64,
}

impl Sweep<'_> {
    async fn run(&mut self, filter: &JobFilter, states: &[JobState]) -> Result<()> {
        let began = self.jobs.store.now();
        // An unfinished job may have moved to a state, or a place in line, that the walk had passed. With one
        // state, though, another round would take the jobs that have only just moved up in place of those that went.
        let may_repeat = matches!(self.action, Action::Cancel | Action::Purge) && self.query.state.is_none();
        loop {
            let before = self.count;
            self.go_round(filter, states).await?;
            if self.count == before || !may_repeat {
                return Ok(());
            }
            self.query.until = Some(self.query.until.map_or(began, |until| until.min(began)));
        }
    }

    async fn go_round(&mut self, filter: &JobFilter, states: &[JobState]) -> Result<()> {
        for state in states {
            if self.action == Action::Retry {
                for queue in &filter.queues {
                    self.oldest_first(*queue, *state).await?;
                }
            } else {
                self.as_listed(&JobFilter { state: Some(*state), ..filter.clone() }).await?;
            }
        }
        Ok(())
    }

    async fn as_listed(&mut self, filter: &JobFilter) -> Result<()> {
        let store = &self.jobs.store;
        // New jobs may keep coming, so the walk ends a little past as many as there are now.
        let counts = store.counts(&filter.queues).await?;
        let present: u64 = counts.values().filter_map(|counts| counts.get(&filter.state?)).sum();
        let (mut pages, mut after) = (present / SEARCH_PAGE as u64 + 2, None);
        while pages > 0 {
            let page = store.list_jobs(filter, after, SEARCH_PAGE).await?;
            (after, pages) = (page.next, page.next.map_or(0, |_| pages - 1));
            self.apply(page.jobs).await?;
        }
        Ok(())
    }

    /// Goes oldest first, unlike a listing, so that jobs rejoin their keys in the order that they left.
    async fn oldest_first(&mut self, queue: QueueId, state: JobState) -> Result<()> {
        let (store, tag) = (&self.jobs.store, self.query.tag);
        let (mut after, until) = ((Time(0), JobId(0)), store.now());
        loop {
            let page = store.finished_by(queue, state, after, until, SEARCH_PAGE).await?;
            let Some((at, last)) = page.last() else { return Ok(()) };
            after = (*at, last.id);
            let mut jobs = store.summaries(&Vec::from_iter(page.iter().map(|(_, job)| job.id))).await?;
            jobs.retain(|it| {
                !is_orphan(self.known, it) && tag.is_none_or(|tag| it.job.tags.iter().any(|own| own == tag))
            });
            self.apply(jobs).await?;
        }
    }

    async fn apply(&mut self, page: Vec<JobSummary>) -> Result<()> {
        let mut chosen = Vec::with_capacity(page.len());
        for job in page {
            if self.query.matches(&job)
                && (!self.action.reaches_children() || self.jobs.reaches_descendants(self.known, &job).await?)
            {
                chosen.push(job);
            }
        }
        self.jobs.apply(self.action, chosen, &mut self.count).await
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
