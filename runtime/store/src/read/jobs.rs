//! Reading jobs by id.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use wharfie_model::{
    attempt::Attempt,
    id::{JobId, QueueId},
    job::{Job, JobState},
    life::Fate,
    time::Time,
};

use crate::{
    Result, Store,
    details::{self, FinishedDetails},
    rows::{self, Bodies, STANDING},
    sql::{Batch, Statement},
};

/// All that is stored about one job.
#[derive(Clone, Debug, PartialEq)]
pub struct JobRecord {
    /// What was submitted.
    pub job: Arc<Job>,
    /// Where it stands, or how it ended.
    pub fate: Fate,
    /// Its history, oldest first.
    pub attempts: Vec<Attempt>,
}

/// A job without its history, and without bodies that are large.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSummary {
    /// What was submitted.
    pub job: Job,
    /// False if the payload and headers are left out for their size.
    pub has_payload: bool,
    /// Where it stands, or how it ended. A large result is left out.
    pub fate: Fate,
    /// The error of an unfinished job's last attempt.
    pub last_error: Option<String>,
}

/// What was submitted, and whether its bodies are there.
pub(crate) type Content = (Arc<Job>, bool);

impl Store {
    /// The job with this id.
    pub async fn job(&self, id: JobId) -> Result<Option<JobRecord>> {
        let found = self.job_with_history(id, Bodies::All).await?;
        Ok(found.map(|(JobSummary { job, fate, .. }, attempts)| JobRecord { job: Arc::new(job), fate, attempts }))
    }

    /// The same job and its history, without bodies over 256 KiB.
    pub async fn brief_job(&self, id: JobId) -> Result<Option<(JobSummary, Vec<Attempt>)>> {
        self.job_with_history(id, Bodies::Readable).await
    }

    async fn job_with_history(&self, id: JobId, bodies: Bodies) -> Result<Option<(JobSummary, Vec<Attempt>)>> {
        let Some((summary, inline_attempt)) = self.job_rows(&[id], bodies).await?.pop() else { return Ok(None) };
        // Attempts that were committed after the first query would not fit with its answer.
        let stored = summary.fate.attempts() - u32::from(inline_attempt.is_some());
        let mut attempts = Vec::new();
        if stored > 0 {
            let sql = "SELECT record FROM attempts WHERE job = $1 AND number <= $2 ORDER BY number";
            for row in self.backend.fetch(Statement::new(sql).bind(id).bind(stored)).await? {
                attempts.push(rows::from_json(row.next()?)?);
            }
        }
        attempts.extend(inline_attempt);
        Ok(Some((summary, attempts)))
    }

    /// Up to `most` of a queue's dead letters, latest first, each with when it died and its error.
    pub async fn latest_deaths(&self, queue: QueueId, most: usize) -> Result<Vec<(JobId, Time, String)>> {
        let sql = "SELECT id, finished_at, details FROM finished WHERE queue = $1 AND state = $2 \
                   ORDER BY finished_at DESC, id DESC LIMIT $3";
        let rows = self.backend.fetch(Statement::new(sql).bind(queue).bind(JobState::Dead).bind(most)).await?;
        let deaths = rows.into_iter().map(|row| {
            let (id, at, FinishedDetails { error, .. }) = (JobId(row.next()?), Time(row.next()?), details::read(&row)?);
            Ok((id, at, error.unwrap_or_default().into_owned()))
        });
        deaths.collect()
    }

    /// What was submitted for a job.
    pub async fn job_content(&self, id: JobId) -> Result<Option<Arc<Job>>> {
        let store = self.clone();
        let small_contents = |ids: Vec<_>| async move { store.find_contents(&ids, Bodies::Small).await };
        let found = match self.gatherers.contents.read(id, small_contents).await? {
            Some((_, false)) => self.find_contents(&[id], Bodies::All).await?.pop().flatten(),
            found => found,
        };
        Ok(found.map(|(job, _)| job))
    }

    async fn find_contents(&self, ids: &[JobId], bodies: Bodies) -> Result<Vec<Option<Content>>> {
        let sql = format!("SELECT id, queue, {} FROM jobs WHERE id IN_BATCH", rows::job_columns(bodies));
        let mut found = HashMap::default();
        for row in self.backend.fetch(Batch::of(ids).column("id", |id| *id).sql(sql)).await? {
            let (job, is_whole) = rows::job(JobId(row.next()?), QueueId(row.next()?), &row)?;
            found.insert(job.id, (Arc::new(job), is_whole));
        }
        Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
    }

    /// What a job's last `again` left for its next run.
    pub async fn checkpoint(&self, id: JobId) -> Result<Option<Bytes>> {
        let rows = self.backend.fetch(Statement::new("SELECT bytes FROM checkpoints WHERE job = $1").bind(id)).await?;
        rows.first().map_or(Ok(None), rows::optional_bytes)
    }

    /// The job with this id, without its history or large bodies.
    pub async fn summary(&self, id: JobId) -> Result<Option<JobSummary>> {
        let store = self.clone();
        let summaries = |ids: Vec<JobId>| async move {
            let found = store.job_rows(&ids, Bodies::Small).await?;
            let found: HashMap<_, _> = found.into_iter().map(|(summary, _)| (summary.job.id, summary)).collect();
            Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
        };
        self.gatherers.summaries.read(id, summaries).await
    }

    /// Those of `ids` that exist, in the same order.
    pub async fn summaries(&self, ids: &[JobId]) -> Result<Vec<JobSummary>> {
        let found = self.job_rows(ids, Bodies::Small).await?;
        let mut found: HashMap<_, _> = found.into_iter().map(|(summary, _)| (summary.job.id, summary)).collect();
        Ok(ids.iter().filter_map(|id| found.remove(id)).collect())
    }

    /// Reads jobs, each with its last attempt if that is kept with it.
    async fn job_rows(&self, ids: &[JobId], bodies: Bodies) -> Result<Vec<(JobSummary, Option<Attempt>)>> {
        let sql = format!(
            "SELECT jobs.id, jobs.queue, {}, \
               (SELECT error FROM attempts WHERE attempts.job = pending.id ORDER BY number DESC LIMIT 1), \
               {STANDING}, {} \
             FROM jobs LOOK_UP[pending: pending.id = jobs.id] LOOK_UP[finished: finished.id = jobs.id] \
             WHERE jobs.id IN_BATCH",
            rows::job_columns(bodies),
            rows::finished_columns(bodies),
        );
        let found = self.backend.fetch(Batch::of(ids).column("id", |id| *id).sql(sql)).await?;
        let mut unrecorded = None;
        let jobs = found.into_iter().map(|row| {
            let (id, queue) = (JobId(row.next()?), QueueId(row.next()?));
            let ((job, has_payload), last_error) = (rows::job(id, queue, &row)?, rows::optional_text(&row)?);
            let (fate, inline_attempt) = if row.skip_if_absent(STANDING.split(',').count())? {
                let (finished, last) = rows::finished(id, queue, &row)?;
                (Fate::Finished(finished), last)
            } else {
                let stored = rows::standing(&row)?;
                let running = unrecorded.get_or_insert_with(|| self.backend.unrecorded_claims());
                let running = running.iter().find(|held| held.id == job.id && held.tally == stored.tally);
                (Fate::Unfinished(running.cloned().unwrap_or(stored)), None)
            };
            Ok((JobSummary { job, has_payload, fate, last_error }, inline_attempt))
        });
        jobs.collect()
    }
}
