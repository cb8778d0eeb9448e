//! The JSON of Conductor's protocol, as both its servers and its workers write it.
//!
//! Reading is lenient: unknown fields are ignored, and a field that is absent or null has its
//! default. Times are milliseconds since the epoch, and 0 when unset. Input and output stay raw.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, value::RawValue};
use utoipa::ToSchema;

/// Where a task stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schema(as = ConductorTaskStatus)]
pub enum TaskStatus {
    /// Waits to be polled.
    #[default]
    Scheduled,
    /// A worker has it.
    InProgress,
    /// Succeeded.
    Completed,
    /// Failed, and was optional.
    CompletedWithErrors,
    /// Was passed over.
    Skipped,
    /// Failed, and may be retried.
    Failed,
    /// Took too long, and may be retried.
    TimedOut,
    /// Failed for good.
    FailedWithTerminalError,
    /// Was called off.
    Canceled,
    /// A status of a later release.
    #[serde(other)]
    Unknown,
}

/// What a worker may say of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schema(as = ConductorResultStatus)]
pub enum ResultStatus {
    /// Hands the task back; or, with `extendLease`, keeps it.
    InProgress,
    /// Succeeded.
    Completed,
    /// Failed, and may be retried.
    Failed,
    /// Failed for good.
    FailedWithTerminalError,
    /// Called off, and never retried.
    Canceled,
}

/// One try of one piece of work.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
#[schema(as = ConductorTask)]
pub struct Task {
    /// Stays the same across callbacks, and changes with each retry.
    #[serde(deserialize_with = "or_default")]
    pub task_id: String,
    /// The name that it is polled under.
    #[serde(deserialize_with = "or_default")]
    pub task_type: String,
    /// The name of its definition.
    #[serde(deserialize_with = "or_default")]
    pub task_def_name: String,
    /// Its name within its workflow.
    #[serde(deserialize_with = "or_default")]
    pub reference_task_name: String,
    /// Where it stands.
    #[serde(deserialize_with = "or_default")]
    pub status: TaskStatus,
    /// The workflow that it is part of.
    #[serde(deserialize_with = "or_default")]
    pub workflow_instance_id: String,
    /// The name of that workflow's definition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow_type: Option<String>,
    /// The caller's own id for that workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    /// Who polled it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_id: Option<String>,
    /// The domain that it is polled in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason_for_incompletion: Option<String>,
    /// How many tries came before it.
    #[serde(deserialize_with = "or_default")]
    pub retry_count: u32,
    /// How often it has been polled.
    #[serde(deserialize_with = "or_default")]
    pub poll_count: u32,
    /// When it was queued.
    #[serde(deserialize_with = "or_default")]
    pub scheduled_time: i64,
    /// When it was polled.
    #[serde(deserialize_with = "or_default")]
    pub start_time: i64,
    /// When it last changed.
    #[serde(deserialize_with = "or_default")]
    pub update_time: i64,
    /// When it ended.
    #[serde(deserialize_with = "or_default")]
    pub end_time: i64,
    /// How long it is hidden from polls.
    #[serde(deserialize_with = "or_default")]
    pub callback_after_seconds: i64,
    /// How long a worker may stay silent before it loses the task.
    #[serde(deserialize_with = "or_default")]
    pub response_timeout_seconds: u64,
    /// Higher goes first.
    #[serde(deserialize_with = "or_default")]
    pub workflow_priority: i32,
    /// What to work on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub input_data: Option<Box<RawValue>>,
    /// The output so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub output_data: Option<Box<RawValue>>,
    /// The rules that it runs under.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline)]
    pub task_definition: Option<Retries>,
}

/// The part of a task's definition that its worker needs.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ConductorRetries)]
pub struct Retries {
    /// The task's own `retryCount` on its last try.
    pub retry_count: Option<u32>,
}

/// A worker's word on a task.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ConductorTaskResult)]
pub struct TaskResult {
    /// As in the task.
    #[serde(default, deserialize_with = "or_default")]
    pub workflow_instance_id: String,
    /// As in the task.
    pub task_id: String,
    /// What became of it.
    pub status: ResultStatus,
    /// An object, which replaces the output so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub output_data: Option<Box<RawValue>>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason_for_incompletion: Option<String>,
    /// With `IN_PROGRESS`: how long to hide the task from polls.
    #[serde(default, deserialize_with = "or_default")]
    pub callback_after_seconds: i64,
    /// Who says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker_id: Option<String>,
    /// Lines for the task's log.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<TaskLog>,
    /// Makes this a heartbeat, whose status, output and logs are ignored.
    #[serde(default, deserialize_with = "or_default")]
    pub extend_lease: bool,
}

impl TaskResult {
    /// A result with no output, reason or logs.
    pub fn new(workflow_instance_id: String, task_id: String, status: ResultStatus) -> Self {
        Self {
            workflow_instance_id,
            task_id,
            status,
            output_data: None,
            reason_for_incompletion: None,
            callback_after_seconds: 0,
            worker_id: None,
            logs: Vec::new(),
            extend_lease: false,
        }
    }
}

/// One line of a task's log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
#[schema(as = ConductorTaskLog)]
pub struct TaskLog {
    /// The text.
    #[serde(deserialize_with = "or_default")]
    pub log: String,
    /// The task.
    #[serde(deserialize_with = "or_default")]
    pub task_id: String,
    /// When it was written. The Python SDK sends seconds.
    #[serde(deserialize_with = "whole_number")]
    pub created_time: i64,
}

/// How the delay between retries grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schema(as = ConductorRetryLogic)]
pub enum RetryLogic {
    /// Not at all.
    Fixed,
    /// By the same step each time.
    LinearBackoff,
    /// It doubles.
    ExponentialBackoff,
}

/// What follows when a task overruns `timeoutSeconds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schema(as = ConductorTimeoutPolicy)]
pub enum TimeoutPolicy {
    /// It is retried.
    Retry,
    /// Its workflow ends.
    TimeOutWf,
    /// Nothing.
    AlertOnly,
}

/// The rules for one task type. A field that is absent has Conductor's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ConductorTaskDef)]
pub struct TaskDef {
    /// The task type.
    pub name: String,
    /// Retries after the first try; 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_count: Option<u32>,
    /// The delay before the first retry; 60.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_delay_seconds: Option<u32>,
    /// How that grows; `FIXED`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_logic: Option<RetryLogic>,
    /// Multiplies a linear delay; 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff_scale_factor: Option<u32>,
    /// The longest delay; 0 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_retry_delay_seconds: Option<u32>,
    /// How long a worker may stay silent; 3600.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_timeout_seconds: Option<u32>,
    /// How long a try may take, heartbeats or not; 0 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u32>,
    /// What follows then; `TIME_OUT_WF`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_policy: Option<TimeoutPolicy>,
    /// The most tasks in progress at once; 0 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrent_exec_limit: Option<u32>,
    /// The most polls that get a task in each window; 0 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit_per_frequency: Option<u32>,
    /// That window; 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit_frequency_in_seconds: Option<u32>,
    /// Every other field, as it came.
    #[serde(flatten)]
    #[schema(ignore)]
    pub other: Map<String, Value>,
}

/// Why a request failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
#[schema(as = ConductorError)]
pub struct ErrorBody {
    /// The HTTP status.
    #[serde(deserialize_with = "or_default")]
    pub status: u16,
    /// The cause.
    #[serde(deserialize_with = "or_default")]
    pub message: String,
    /// The server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// Whether the same request may succeed later.
    #[serde(deserialize_with = "or_default")]
    pub retryable: bool,
    /// `EXPIRED_TOKEN` or `INVALID_TOKEN` asks the client to get a new token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The fields at fault.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub validation_errors: Vec<ValidationError>,
}

/// One field at fault.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(as = ConductorValidationError)]
pub struct ValidationError {
    /// The field.
    #[serde(deserialize_with = "or_default")]
    pub path: String,
    /// What is wrong with it.
    #[serde(deserialize_with = "or_default")]
    pub message: String,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Clients whose clocks give fractions send them.
fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    or_default(deserializer).map(|number: f64| number as i64)
}
