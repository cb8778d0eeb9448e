//! How the model's types are read from rows. Each list of columns stands beside its reader.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use wharfie_model::{
    attempt::{Attempt, Ending},
    id::{JobId, Lease, QueueId},
    job::{Body, JSON, Job, JobState, Lineage},
    life::{Claim, Finished, Standing, Turn},
    mark::Subject,
    name::{Name, Scope},
    time::Time,
};

use crate::{
    Result, StoreError,
    backend::SMALL_BODY_BYTES,
    details::{self, FinishedDetails, JobDetails, PendingDetails},
    sql::{Row, narrow},
};

pub(crate) const STANDING: &str = "pending.id, pending.queue, pending.state, pending.rank, pending.due_at, \
    pending.lease, pending.lease_until, pending.behind, pending.details";

pub(crate) fn standing(row: &Row) -> Result<Standing> {
    let (id, queue, state) = (JobId(row.next()?), QueueId(row.next()?), job_state(row)?);
    let (priority, due_at) = (narrow(-row.next::<i64>()?)?, Time(row.next()?));
    let claim =
        row.next::<Option<i64>>()?.zip(optional_time(row)?).map(|(lease, until)| Claim { lease: Lease(lease), until });
    let behind = row.next::<Option<i64>>()?.map(|job| Turn::After(JobId(job)));
    let PendingDetails { keys, is_head, progress, expires_at, tally, logs, is_relayed, wait, flow } =
        details::read(row)?;
    let turn = behind.or(is_head.then_some(Turn::Head));

    Ok(Standing {
        id,
        queue,
        state,
        priority,
        due_at,
        expires_at: expires_at.map(Time),
        claim,
        tally,
        keys,
        turn,
        progress,
        logs,
        is_relayed,
        wait,
        flow,
    })
}

/// A job's place in its line, as the index has it: rank, due time and id.
pub(crate) type Place = [i64; 3];

pub(crate) fn place_of(job: &Standing) -> Place {
    [-i64::from(job.priority), job.due_at.0, job.id.0]
}

/// The most that a person would read on a page.
const READABLE_BODY_BYTES: usize = 256 << 10;

/// Which bodies a query reads.
#[derive(Clone, Copy)]
pub(crate) enum Bodies {
    All,
    Readable,
    Small,
    None,
}

impl Bodies {
    pub(crate) fn select(self, column: &str, size: &str) -> String {
        match self {
            Self::All => column.to_owned(),
            Self::None => format!("CASE WHEN false THEN {column} END"),
            Self::Readable => format!("CASE WHEN {size} <= {READABLE_BODY_BYTES} THEN {column} END"),
            Self::Small => format!("CASE WHEN {size} <= {SMALL_BODY_BYTES} THEN {column} END"),
        }
    }
}

pub(crate) fn job_columns(bodies: Bodies) -> String {
    let size = "octet_length(jobs.payload) + coalesce(octet_length(jobs.headers), 0)";
    format!(
        "jobs.connection, jobs.created_at, jobs.details, jobs.content_type, {}, {}",
        bodies.select("jobs.headers", size),
        bodies.select("jobs.payload", size),
    )
}

/// Reads a job, and says whether it is whole. If not, its headers and payload are empty.
pub(crate) fn job(id: JobId, queue: QueueId, row: &Row) -> Result<(Job, bool)> {
    let (connection, created_at) = (row.next::<Option<&str>>()?.map(name).transpose()?, Time(row.next()?));
    let JobDetails { keys, tags, priority, max_attempts, lineage, relay } = details::read(row)?;

    let (tags, content_type) = (tags.into_owned(), row.next::<Option<&str>>()?);
    let lineage = lineage.map(|(parent, root)| Lineage { parent: JobId(parent), root: JobId(root) });
    let (headers, bytes) = (details::read(row)?, optional_bytes(row)?);
    let is_whole = bytes.is_some();
    let payload = Body::new(content_type.unwrap_or(JSON), bytes.unwrap_or_default());
    Ok((
        Job { id, queue, connection, payload, headers, priority, max_attempts, keys, tags, lineage, relay, created_at },
        is_whole,
    ))
}

pub(crate) fn finished_columns(bodies: Bodies) -> String {
    format!(
        "finished.state, finished.finished_at, finished.ran_from, finished.ran_until, finished.version, \
         finished.details, {}",
        bodies.select("finished.result", "octet_length(finished.result)"),
    )
}

/// Reads a finished job, and its last attempt if that is kept with it.
pub(crate) fn finished(id: JobId, queue: QueueId, row: &Row) -> Result<(Finished, Option<Attempt>)> {
    let (state, at) = (job_state(row)?, Time(row.next()?));
    let ran = optional_time(row)?.zip(optional_time(row)?);
    let version = row.next::<Option<i64>>()?.map(narrow).transpose()?;
    let FinishedDetails { content_type, error, attempts, round, resumes_at, flow } = details::read(row)?;
    let (error, attempts) = (error.map(String::from), attempts.unwrap_or(1));
    let result = optional_bytes(row)?.map(|bytes| Body::new(content_type.as_deref().unwrap_or(JSON), bytes));
    let last = ran.map(|(started_at, finished_at)| Attempt {
        number: attempts,
        outcome: Ending::Done,
        error: None,
        failure: None,
        version,
        started_at,
        finished_at,
        logs: Vec::new(),
    });
    Ok((
        Finished { id, queue, state, at, result, error, attempts, round, resumes_at: resumes_at.map(Time), flow },
        last,
    ))
}

/// Whether an attempt says no more than the row of its finished job can.
pub(crate) fn fits_in_finished(attempt: &Attempt) -> bool {
    attempt.outcome == Ending::Done && attempt.logs.is_empty()
}

/// A state key as it is stored: one value, so that one index serves look-ups and listings.
pub(crate) fn state_path(scope: &Scope, key: &str) -> Vec<u8> {
    [&*scope.namespace, &scope.worker, scope.connection.as_deref().unwrap_or_default(), key].join("/").into_bytes()
}

pub(crate) fn mark_path(subject: &Subject) -> Vec<u8> {
    [&[b'.', subject.kind as u8][..], &subject.queue.0.to_be_bytes(), subject.name.as_bytes()].concat()
}

pub(crate) fn job_state(row: &Row) -> Result<JobState> {
    JobState::ALL.get(row.next_number::<usize>()?).copied().ok_or_else(|| StoreError::malformed("unknown job state"))
}

pub(crate) fn name(text: &str) -> Result<Name> {
    text.parse().map_err(StoreError::malformed)
}

pub(crate) fn optional_time(row: &Row) -> Result<Option<Time>> {
    Ok(row.next::<Option<i64>>()?.map(Time))
}

pub(crate) fn optional_bytes(row: &Row) -> Result<Option<Bytes>> {
    Ok(row.next::<Option<&[u8]>>()?.map(Bytes::copy_from_slice))
}

pub(crate) fn optional_text(row: &Row) -> Result<Option<String>> {
    row.next::<Option<Vec<u8>>>()?.map(String::from_utf8).transpose().map_err(StoreError::malformed)
}

pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(StoreError::malformed)
}

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("stored types have only text for keys, so they always serialise")
}

/// Reads a job's columns, and gives it if it is whole.
pub(crate) fn whole_job(standing: &Standing, row: &Row) -> Result<Option<Arc<Job>>> {
    let (job, is_whole) = job(standing.id, standing.queue, row)?;
    Ok(is_whole.then(|| job.into()))
}

/// Reads [`STANDING`], then the job's columns.
pub(crate) fn standing_with_job(row: &Row) -> Result<(Standing, Option<Arc<Job>>)> {
    let standing = standing(row)?;
    whole_job(&standing, row).map(|job| (standing, job))
}
