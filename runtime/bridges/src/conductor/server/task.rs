//! A job, shown as a task.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use wharfie_engine::Queue;
use wharfie_model::{
    job::{Body, Job},
    life::{Standing, Try},
    time::Time,
};

use super::names::{Line, TaskId};
use crate::conductor::shapes::{Retries, Task, TaskStatus};

/// Conductor's response time-out, for a queue that sets none.
pub const DEFAULT_RESPONSE_TIMEOUT: Duration = Duration::from_secs(3600);
/// Clients' parsers recurse, and one task that is too deep for them would spoil its whole batch.
const DEEPEST_JSON: usize = 128;

/// How long a poll or a heartbeat keeps a task.
pub fn lease_length(queue: &Queue) -> Duration {
    queue.policy.lease.timeout.map_or(DEFAULT_RESPONSE_TIMEOUT, |timeout| timeout.0.max(Duration::from_secs(1)))
}

/// What every try of a job has in common.
pub fn of_job(queue: &Queue, line: &Line, job: &Job, which: Try) -> Task {
    Task {
        task_id: TaskId(job.id, which).to_string(),
        task_type: line.task_type.clone(),
        task_def_name: line.task_type.clone(),
        reference_task_name: line.task_type.clone(),
        workflow_instance_id: job.id.to_string(),
        workflow_type: Some(queue.name.to_string()),
        correlation_id: job.keys.key.as_deref().map(String::from),
        domain: line.domain.clone(),
        scheduled_time: millis(job.created_at),
        response_timeout_seconds: lease_length(queue).as_secs(),
        workflow_priority: job.priority.into(),
        input_data: as_object("input", &job.payload),
        ..Task::default()
    }
}

/// A job's current try, with the `output` of its last callback.
pub fn open(queue: &Queue, line: &Line, job: &Job, standing: &Standing, output: Option<Bytes>, now: Time) -> Task {
    let Standing { tally, claim, due_at, .. } = standing;
    let started = claim.map_or(0, |claim| millis(claim.lease.since()));
    // An interruption shows in the task's count, but spends no retry.
    let retries = queue.policy.retry.of_job(job).attempts.saturating_sub(1).saturating_add(tally.interruptions);
    Task {
        status: if claim.is_some() { TaskStatus::InProgress } else { TaskStatus::Scheduled },
        retry_count: tally.failures + tally.interruptions,
        poll_count: tally.snoozes + u32::from(claim.is_some()),
        scheduled_time: millis(*due_at),
        start_time: started,
        update_time: started,
        callback_after_seconds: due_at.since(now).as_secs_f64().ceil() as i64,
        output_data: as_object("output", &Body::json(output.unwrap_or(Bytes::from_static(b"{}")))),
        task_definition: Some(Retries { retry_count: Some(retries) }),
        ..of_job(queue, line, job, tally.current_try())
    }
}

pub fn millis(time: Time) -> i64 {
    time.0 / 1000
}

/// A JSON object as it is, and anything else under the key `name` of one.
pub fn as_object(name: &str, body: &Body) -> Option<Box<RawValue>> {
    let Ok(text) = str::from_utf8(&body.bytes) else {
        let encoded = BASE64_STANDARD.encode(&body.bytes);
        return to_raw_value(&json!({name: encoded, "encoding": "base64", "contentType": body.content_type})).ok();
    };
    let parsed = body.is_json().then(|| serde_json::from_str::<&RawValue>(text).ok()).flatten();
    match parsed.filter(|value| depth(value) <= DEEPEST_JSON) {
        Some(object) if object.get().starts_with('{') => Some(object.to_owned()),
        Some(other) => to_raw_value(&BTreeMap::from([(name, other)])).ok(),
        None => to_raw_value(&json!({name: text, "contentType": body.content_type})).ok(),
    }
}

fn depth(value: &RawValue) -> usize {
    let (mut bytes, mut is_quoted, mut depth, mut deepest) = (value.get().bytes(), false, 0, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b'[' | b'{' if !is_quoted => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b']' | b'}' if !is_quoted => depth -= 1,
            _ => {}
        }
    }
    deepest
}
