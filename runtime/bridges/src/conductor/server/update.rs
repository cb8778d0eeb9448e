//! What workers say of their tasks: results, callbacks, heartbeats and log lines.

use std::time::Duration;

use axum::{extract::Request, response::Response};
use bytes::Bytes;
use wharfie_api::need::Consume;
use wharfie_engine::Answer;
use wharfie_model::{
    attempt::{LogLevel, LogLine, Outcome},
    job::Body,
    limits::{ATTEMPT_LOG_BYTES, PAYLOAD_BYTES},
    time::Time,
};

use super::{
    caller::{Caller, Segment, Visitor},
    fault::{self, Result},
    names::{Line, TaskId},
    poll::{Poll, first_or_nothing},
    task,
};
use crate::conductor::shapes::{ErrorBody, ResultStatus, Task, TaskLog, TaskResult};

/// The largest output, and room for the rest.
const RESULT_BYTES: usize = PAYLOAD_BYTES + (4 << 20);
/// A time below this is in seconds: as milliseconds it would lie in 1973.
const FEWEST_MILLIS: i64 = 100_000_000_000;

/// Update a task
///
/// `IN_PROGRESS` hands the task back for `callbackAfterSeconds`; with `extendLease` it is a
/// heartbeat. An update of a task that has ended is ignored, and answered like any other.
#[utoipa::path(
    post, path = "/conductor/api/tasks", operation_id = "conductor_update", tag = "conductor",
    security(("conductor" = ["consume"])), request_body = TaskResult,
    responses(
        (status = 200, description = "The task's id.", body = String, content_type = "text/plain"),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn update(caller: Caller<Consume>, request: Request) -> Result<Response> {
    let (id, _) = caller.update(request).await?;
    Ok(fault::text(id.to_string()))
}

/// Update a task, and poll for the next
///
/// It polls the same type and domain, without waiting, unless the status is `IN_PROGRESS`.
#[utoipa::path(
    post, path = "/conductor/api/tasks/update-v2", operation_id = "conductor_update_and_poll", tag = "conductor",
    security(("conductor" = ["consume"])), request_body = TaskResult,
    responses(
        (status = 200, description = "The next task.", body = Task),
        (status = 204, description = "There is no next task."),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn update_and_poll(caller: Caller<Consume>, request: Request) -> Result<Response> {
    let (_, Some(next)) = caller.update(request).await? else { return Ok(fault::nothing()) };
    // The update is made, so the worker must not be told to repeat it. Its next poll meets the fault.
    Ok(caller.poll(next, first_or_nothing).await.unwrap_or_else(|_| fault::nothing()))
}

/// Add a line to a task's log
///
/// A line for a task that has ended is ignored.
#[utoipa::path(
    post, path = "/conductor/api/tasks/{id}/log", operation_id = "conductor_add_log", tag = "conductor",
    security(("conductor" = ["consume"])), params(("id" = String, Path)),
    request_body(content = String, content_type = "text/plain"),
    responses(
        (status = 200, description = "The line is stored."),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn add_log(caller: Caller<Consume>, Segment(id): Segment, request: Request) -> Result<()> {
    let (TaskId(job, which), (head, body)) = (id.parse()?, request.into_parts());
    let (bytes, _charge) =
        caller.intake.of(&caller.namespace).read("the log line", ATTEMPT_LOG_BYTES, &head.headers, body).await?;
    let sent = String::from_utf8_lossy(&bytes);
    // As JSON, the JavaScript SDK sends a string, and the Python SDK one without its quotes.
    let content_type = head.headers.get(http::header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let is_json = content_type.is_some_and(|content_type| Body::new(content_type, "").is_json());
    let decoded =
        is_json.then(|| serde_json::from_str(&sent).or_else(|_| serde_json::from_str(&format!("\"{sent}\""))));
    let message = decoded.and_then(Result::ok).unwrap_or_else(|| sent.into_owned());
    let line = LogLine { at: caller.engine.bridges.now(), level: LogLevel::Info, message };
    caller.engine.leases.log(&caller.namespace, job, which, line).await?;
    Ok(())
}

impl Visitor {
    /// Gives the task's id and, if its worker is now free, the poll for its next one.
    async fn update(&self, request: Request) -> Result<(TaskId, Option<Poll>)> {
        let (mut result, _charge) = self.read_json::<TaskResult>("the task result", RESULT_BYTES, request).await?;
        let id @ TaskId(job, which) = result.task_id.parse()?;
        if result.extend_lease {
            self.engine.leases.keep_alive(&self.namespace, job, which, task::lease_length).await?;
            return Ok((id, None));
        }
        let (worker_id, has_ended) = (result.worker_id.take(), result.status != ResultStatus::InProgress);
        let answer = answer_of(result, self.engine.bridges.now());
        let queue = self.engine.leases.answer(&self.namespace, job, which, answer).await?.queue;
        Ok((id, has_ended.then(|| Poll { line: Line::of(&queue.name), worker_id, most: 1, wait: Duration::ZERO })))
    }
}

fn answer_of(result: TaskResult, now: Time) -> Answer {
    let output = result.output_data.map_or(Bytes::from_static(b"{}"), |raw| String::from(Box::<str>::from(raw)).into());
    let reason = result.reason_for_incompletion.filter(|reason| !reason.trim().is_empty());
    let reason = || reason.unwrap_or_else(|| "the Conductor worker gave no reason".to_owned());
    let delay = Duration::from_secs(result.callback_after_seconds.clamp(0, u32::MAX.into()).unsigned_abs());
    let (outcome, checkpoint) = match result.status {
        ResultStatus::Completed => (Outcome::Done(Body::json(output)), None),
        ResultStatus::InProgress => (Outcome::Snooze(delay), Some(output)),
        ResultStatus::Failed => (Outcome::Retry(reason()), None),
        ResultStatus::FailedWithTerminalError => (Outcome::Fatal(reason()), None),
        ResultStatus::Canceled => (Outcome::Abandon(reason()), None),
    };
    Answer { outcome, checkpoint, logs: result.logs.into_iter().map(|line| line_of(line, now)).collect() }
}

fn line_of(TaskLog { log, created_time, .. }: TaskLog, now: Time) -> LogLine {
    let micros = created_time.saturating_mul(if created_time < FEWEST_MILLIS { 1_000_000 } else { 1_000 });
    LogLine { at: if micros > 0 { Time(micros).min(now) } else { now }, level: LogLevel::Info, message: log }
}
