//! Reading tasks, their logs and the sizes of queues.

use std::collections::BTreeMap;

use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use wharfie_api::{need::ReadOrConsume, sized_work};
use wharfie_engine::{Error, InQueue, JobRecord, LEASE_LAPSED};
use wharfie_model::{
    BadInput,
    attempt::{Attempt, Ending},
    job::{Counts, JobState},
    life::{Fate, Standing, Try},
};

use super::{
    caller::{Caller, Query, Segment, Visitor},
    fault::{self, Result},
    names::{Line, TaskId, no_such_task},
    task::{self, millis},
};
use crate::conductor::shapes::{ErrorBody, Task, TaskLog, TaskStatus};

/// One try in a job's record.
struct Found {
    record: JobRecord,
    which: Try,
}

impl Found {
    /// Where the job stands, if this is its current try.
    fn standing(&self) -> Option<&Standing> {
        self.record.fate.standing().filter(|job| job.tally.current_try() == self.which)
    }

    /// The attempts before this try, and its own: its callbacks, and then its end if it has one.
    fn attempts(&self) -> (&[Attempt], &[Attempt]) {
        let all = &self.record.attempts;
        let (before, since) = all.split_at(all.partition_point(|attempt| attempt.number <= self.which.0));
        (before, since.split_inclusive(|attempt| attempt.outcome != Ending::Snoozed).next().unwrap_or_default())
    }

    fn exists(&self) -> bool {
        let (before, own) = self.attempts();
        let is_start = before.last().is_none_or(|attempt| attempt.outcome != Ending::Snoozed);
        // The history may have dropped a try's first callbacks.
        let is_on_record =
            own.first().is_some_and(|first| first.number - 1 == self.which.0 || first.outcome == Ending::Snoozed);
        let was_called_off = matches!(self.record.fate.state(), JobState::Cancelled | JobState::Expired)
            && self.record.fate.attempts() == self.which.0;
        self.standing().is_some() || is_start && (is_on_record || was_called_off)
    }

    /// Fills in how a try that is over ended.
    fn ended(&self, task: Task) -> Task {
        let (before, own) = self.attempts();
        let last = own.last().filter(|attempt| attempt.outcome != Ending::Snoozed);
        let finished = if let Fate::Finished(finished) = &self.record.fate { Some(finished) } else { None };
        let reason = last.map_or(finished.and_then(|job| job.error.clone()), |attempt| attempt.error.clone());
        let status = match last.map(|attempt| attempt.outcome) {
            Some(Ending::Done | Ending::Again) => TaskStatus::Completed,
            Some(Ending::Failed) if reason.as_deref() == Some(LEASE_LAPSED) => TaskStatus::TimedOut,
            Some(Ending::Interrupted) => TaskStatus::TimedOut,
            Some(Ending::Failed | Ending::Throttled | Ending::Conflict) => TaskStatus::Failed,
            Some(Ending::Fatal) => TaskStatus::FailedWithTerminalError,
            Some(Ending::Abandoned | Ending::Cancelled | Ending::Snoozed | Ending::Parked) | None => {
                TaskStatus::Canceled
            }
        };
        let result = finished.and_then(|job| job.result.as_ref()).filter(|_| status == TaskStatus::Completed);
        let end_time = last.map(|attempt| attempt.finished_at).or(finished.map(|job| job.at)).map_or(0, millis);
        Task {
            status,
            reason_for_incompletion: reason,
            retry_count: before.iter().filter(|attempt| attempt.outcome != Ending::Snoozed).count() as u32,
            poll_count: own.len() as u32,
            start_time: own.first().map_or(0, |attempt| millis(attempt.started_at)),
            update_time: end_time,
            end_time,
            output_data: result.and_then(|result| task::as_object("output", result)),
            ..task
        }
    }
}

impl Visitor {
    async fn find(&self, id: &str) -> Result<InQueue<Found>> {
        let TaskId(job, which) = id.parse()?;
        let job = self.engine.jobs.get(&self.namespace, job, None).await?;
        let found = Some(Found { record: job.item, which }).filter(Found::exists);
        Ok(InQueue { queue: job.queue, item: found.ok_or_else(|| no_such_task(id))? })
    }

    async fn size(&self, line: Line) -> Result<u64> {
        match self.engine.queues.get(&self.namespace, &line.queue()?).await {
            Err(Error::NotFound(_)) => Ok(0),
            status => Ok(waiting(&status?.counts)),
        }
    }
}

fn waiting(counts: &Counts) -> u64 {
    [JobState::Scheduled, JobState::Blocked, JobState::Ready].iter().filter_map(|state| counts.get(state)).sum()
}

/// Get a task
#[utoipa::path(
    get, path = "/conductor/api/tasks/{id}", operation_id = "conductor_task", tag = "conductor",
    security(("conductor" = ["read"]), ("conductor" = ["consume"])), params(("id" = String, Path)),
    responses(
        (status = 200, description = "The task.", body = Task),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn task(caller: Caller<ReadOrConsume>, Segment(id): Segment) -> Result<Response> {
    let InQueue { queue, item: found } = caller.find(&id).await?;
    let output = match found.standing() {
        Some(standing) => caller.engine.leases.checkpoint(standing).await?,
        None => None,
    };
    let (size, now) = (found.record.job.payload.bytes.len(), caller.engine.bridges.now());
    let render = move || {
        let (line, job) = (Line::of(&queue.name), &found.record.job);
        Ok::<_, BadInput>(fault::json(&match found.standing() {
            Some(standing) => task::open(&queue, &line, job, standing, output, now),
            None => found.ended(task::of_job(&queue, &line, job, found.which)),
        }))
    };
    Ok(sized_work(size, render).await?)
}

/// Get a task's log
#[utoipa::path(
    get, path = "/conductor/api/tasks/{id}/log", operation_id = "conductor_log", tag = "conductor",
    security(("conductor" = ["read"]), ("conductor" = ["consume"])), params(("id" = String, Path)),
    responses(
        (status = 200, description = "Its lines.", body = Vec<TaskLog>),
        (status = 204, description = "It has none."),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn log(caller: Caller<ReadOrConsume>, Segment(id): Segment) -> Result<Response> {
    let found = caller.find(&id).await?.item;
    let recorded = found.attempts().1.iter().map(|attempt| &attempt.logs);
    let lines = recorded.chain(found.standing().and_then(|job| job.logs.as_deref())).flatten();
    let lines = Vec::from_iter(lines.map(|line| TaskLog {
        log: line.message.clone(),
        task_id: id.clone(),
        created_time: millis(line.at),
    }));
    Ok(if lines.is_empty() { fault::nothing() } else { fault::json(&lines) })
}

/// Acknowledge a task
///
/// For clients of Conductor 2. A poll needs no acknowledgement, so this changes nothing.
#[utoipa::path(
    post, path = "/conductor/api/tasks/{id}/ack", operation_id = "conductor_ack", tag = "conductor",
    security(("conductor" = ["read"]), ("conductor" = ["consume"])), params(("id" = String, Path)),
    responses(
        (status = 200, description = "Whether the task is in progress.", body = bool, content_type = "application/json"),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn ack(caller: Caller<ReadOrConsume>, Segment(id): Segment) -> Result<Response> {
    let found = caller.find(&id).await?.item;
    Ok(fault::json(&found.standing().is_some_and(|job| job.claim.is_some())))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct SizeQuery {
    /// The task type.
    task_type: String,
    /// Its domain.
    domain: Option<String>,
}

/// Count the tasks of one type that wait
#[utoipa::path(
    get, path = "/conductor/api/tasks/queue/size", operation_id = "conductor_queue_size", tag = "conductor",
    security(("conductor" = ["read"]), ("conductor" = ["consume"])), params(SizeQuery),
    responses(
        (status = 200, description = "How many, delayed ones too.", body = u64, content_type = "application/json"),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn size(caller: Caller<ReadOrConsume>, Query(query): Query<SizeQuery>) -> Result<Response> {
    Ok(fault::json(&caller.size(Line::new(query.task_type, query.domain)).await?))
}

/// Count the tasks of several types that wait
#[utoipa::path(
    get, path = "/conductor/api/tasks/queue/sizes", operation_id = "conductor_queue_sizes", tag = "conductor",
    security(("conductor" = ["read"]), ("conductor" = ["consume"])), params(("taskType" = Vec<String>, Query)),
    responses(
        (status = 200, description = "How many, by type.", body = BTreeMap<String, u64>),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn sizes(caller: Caller<ReadOrConsume>, Query(pairs): Query<Vec<(String, String)>>) -> Result<Response> {
    let queues = caller.engine.queues.list(&caller.namespace).await?;
    let sizes = pairs.into_iter().filter(|(name, _)| name == "taskType").map(|(_, task_type)| {
        let name = Line::new(task_type.clone(), None).queue()?;
        let status = queues.iter().find(|status| status.queue.name == name);
        Ok((task_type, status.map_or(0, |status| waiting(&status.counts))))
    });
    Ok(fault::json(&sizes.collect::<Result<BTreeMap<_, _>>>()?))
}

/// Count the tasks of every type that wait
#[utoipa::path(
    get, path = "/conductor/api/tasks/queue/all", operation_id = "conductor_all_queue_sizes", tag = "conductor",
    security(("conductor" = ["read"]), ("conductor" = ["consume"])),
    responses(
        (status = 200, description = "How many, by `TYPE` or `DOMAIN:TYPE`.", body = BTreeMap<String, u64>),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn all_sizes(caller: Caller<ReadOrConsume>) -> Result<Response> {
    let queues = caller.outside_queues().await?;
    let sizes = queues.iter().map(|status| (Line::of(&status.queue.name).to_string(), waiting(&status.counts)));
    Ok(fault::json(&BTreeMap::from_iter(sizes)))
}
