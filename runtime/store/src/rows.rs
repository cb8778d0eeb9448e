//! How the model's types are read from rows. Each list of columns stands beside its reader.

use std::num::NonZeroU32;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use wharfie_model::{
    attempt::{Attempt, Ending},
    id::{JobId, Lease, QueueId},
    job::{Body, JSON, Job, JobState, Lineage},
    life::{Claim, Finished, Standing, Tally},
    name::{Name, Scope},
    time::Time,
};

use crate::{
    Result, StoreError,
    backend::SMALL_BODY_BYTES,
    sql::{Row, narrow},
};

pub(crate) const STANDING: &str = "pending.id, pending.queue, pending.state, pending.rank, pending.due_at, \
    pending.wake_at, pending.expires_at, pending.lease, pending.claimed_at, pending.attempts, pending.round, \
    pending.failures, pending.interruptions, pending.conflicts";

pub(crate) fn standing(row: &Row) -> Result<Standing> {
    let (id, queue, state) = (JobId(row.next()?), QueueId(row.next()?), job_state(row)?);
    let (priority, due_at) = (narrow(-row.next::<i64>()?)?, Time(row.next()?));
    let (wake_at, expires_at) = (optional_time(row)?, optional_time(row)?);
    let claim = match (row.next()?, optional_time(row)?, wake_at) {
        (Some(lease), Some(since), Some(until)) => Some(Claim { lease: Lease(lease), since, until }),
        _ => None,
    };
    let tally = Tally {
        attempts: row.next_number()?,
        round: row.next_number()?,
        failures: row.next_number()?,
        interruptions: row.next_number()?,
        conflicts: row.next_number()?,
    };
    Ok(Standing { id, queue, state, priority, due_at, expires_at, claim, tally })
}

/// A job's place in its line, as the index has it: rank, due time and id.
pub(crate) type Place = [i64; 3];

pub(crate) fn place_of(job: &Standing) -> Place {
    [-i64::from(job.priority), job.due_at.0, job.id.0]
}

/// Which bodies a query reads.
#[derive(Clone, Copy)]
pub(crate) enum Bodies {
    All,
    Small,
}

impl Bodies {
    fn select(self, column: &str, size: &str) -> String {
        match self {
            Self::All => column.to_owned(),
            Self::Small => format!("CASE WHEN {size} <= {SMALL_BODY_BYTES} THEN {column} END"),
        }
    }
}

pub(crate) fn job_columns(bodies: Bodies) -> String {
    let size = "octet_length(jobs.payload) + coalesce(octet_length(jobs.headers), 0)";
    format!(
        "jobs.id, jobs.queue, jobs.connection, jobs.priority, jobs.max_attempts, jobs.parent, jobs.root, \
         jobs.created_at, jobs.content_type, {}, {}",
        bodies.select("jobs.headers", size),
        bodies.select("jobs.payload", size),
    )
}

/// Reads a job, and says whether it is whole. If not, its headers and payload are empty.
pub(crate) fn job(row: &Row) -> Result<(Job, bool)> {
    let (id, queue) = (JobId(row.next()?), QueueId(row.next()?));
    let connection = row.next::<Option<&str>>()?.map(name).transpose()?;
    let priority = row.next_number()?;
    let max_attempts = row.next::<Option<i64>>()?.map(narrow).transpose()?.and_then(NonZeroU32::new);
    let lineage = row.next::<Option<i64>>()?.zip(row.next()?);
    let lineage = lineage.map(|(parent, root)| Lineage { parent: JobId(parent), root: JobId(root) });
    let created_at = Time(row.next()?);
    let content_type = row.next::<Option<&str>>()?.unwrap_or(JSON);
    let headers = row.next::<Option<&[u8]>>()?.map(from_json).transpose()?.unwrap_or_default();
    let bytes = optional_bytes(row)?;
    let is_whole = bytes.is_some();
    let payload = Body::new(content_type, bytes.unwrap_or_default());
    Ok((Job { id, queue, connection, payload, headers, priority, max_attempts, lineage, created_at }, is_whole))
}

pub(crate) fn finished_columns(bodies: Bodies) -> String {
    format!(
        "finished.id, finished.queue, finished.state, finished.finished_at, finished.attempts, finished.round, \
         finished.ran_from, finished.ran_until, finished.version, finished.content_type, finished.error, {}",
        bodies.select("finished.result", "octet_length(finished.result)"),
    )
}

/// Reads a finished job, and its last attempt if that is kept with it.
pub(crate) fn finished(row: &Row) -> Result<(Finished, Option<Attempt>)> {
    let (id, queue, state, at) = (JobId(row.next()?), QueueId(row.next()?), job_state(row)?, Time(row.next()?));
    let (attempts, round) = (row.next_number()?, row.next_number()?);
    let ran = optional_time(row)?.zip(optional_time(row)?);
    let version = row.next::<Option<i64>>()?.map(narrow).transpose()?;
    let content_type = row.next::<Option<&str>>()?.unwrap_or(JSON);
    let error = optional_text(row)?;
    let result = optional_bytes(row)?.map(|bytes| Body::new(content_type, bytes));
    let last = ran.map(|(started_at, finished_at)| Attempt {
        number: attempts,
        outcome: Ending::Done,
        error: None,
        version,
        started_at,
        finished_at,
        logs: Vec::new(),
    });
    Ok((Finished { id, queue, state, at, result, error, attempts, round }, last))
}

/// Whether an attempt says no more than the row of its finished job can.
pub(crate) fn fits_in_finished(attempt: &Attempt) -> bool {
    attempt.outcome == Ending::Done && attempt.logs.is_empty()
}

/// A content type as it is stored.
pub(crate) fn content_type(body: &Body) -> Option<&str> {
    (body.content_type != JSON).then_some(&body.content_type)
}

/// A state key as it is stored: one value, so that one index serves look-ups and listings.
pub(crate) fn state_path(scope: &Scope, key: &str) -> Vec<u8> {
    [&*scope.namespace, &scope.worker, scope.connection.as_deref().unwrap_or_default(), key].join("/").into_bytes()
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

/// Reads [`STANDING`], then the job's columns if they are whole.
pub(crate) fn standing_with_job(row: &Row) -> Result<(Standing, Option<std::sync::Arc<Job>>)> {
    let (standing, (job, is_whole)) = (standing(row)?, job(row)?);
    Ok((standing, is_whole.then(|| job.into())))
}
