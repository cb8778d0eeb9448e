//! The parts of the API's replies that commands read. Unknown fields are ignored, so a newer server fits.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use wharfie_model::{
    attempt::{Attempt, Progress},
    hindrance::Hindrance,
    id::JobId,
    job::{Counts, Headers, JobState},
    name::Name,
    policy::{QueuePolicy, QueueSettings},
    time::{Period, Time},
};

#[derive(Deserialize)]
pub struct Problem {
    pub detail: String,
}

#[derive(Deserialize)]
pub struct Job {
    pub connection: Option<Name>,
    pub id: JobId,
    pub queue: Name,
    pub state: JobState,
    pub priority: i16,
    pub headers: Headers,
    pub content_type: String,
    pub payload: Box<RawValue>,
    pub payload_encoding: Option<Encoding>,
    pub result: Box<RawValue>,
    pub result_content_type: Option<String>,
    pub result_encoding: Option<Encoding>,
    pub error: Option<String>,
    pub attempt_count: u32,
    #[serde(default)]
    pub attempts: Vec<Attempt>,
    pub parent: Option<JobId>,
    pub created_at: Time,
    pub due_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub key: Option<String>,
    pub unique: Option<String>,
    pub tags: Vec<String>,
    pub progress: Option<Progress>,
    pub waiting_for: Option<Hindrance>,
    pub flow: Option<Flow>,
    /// Only in the reply to an enqueue.
    pub duplicate: Option<Duplicate>,
}

#[derive(Deserialize)]
pub struct Flow {
    pub steps: u32,
    pub version: Option<u32>,
    pub kept_signals: u32,
}

/// Why an enqueue gave a job that was already there.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Duplicate {
    Twin,
    Replaced,
    Repeat,
}

/// How many jobs a bulk request changed.
#[derive(Deserialize)]
pub struct Count {
    pub count: u64,
}

/// How a payload or a result appears in a job.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Json,
    Text,
    #[serde(other)]
    Opaque,
}

#[derive(Deserialize)]
pub struct Worker {
    pub name: Name,
    pub version: u32,
    pub queues: Vec<Name>,
    pub hooks: Vec<Hook>,
    pub limits: Limits,
    pub versions: Vec<Version>,
    pub rollout: Option<wharfie_model::rollout::Rollout>,
    pub manifest: Option<String>,
}

#[derive(Deserialize)]
pub struct Hook {
    pub name: Name,
    pub path: String,
    /// Absent if the server has no public URL.
    pub url: Option<String>,
    pub verify: String,
    /// Absent if the guest replies.
    pub queue: Option<Name>,
}

#[derive(Deserialize)]
pub struct HookStatus {
    #[serde(flatten)]
    pub hook: Hook,
    pub refused: u64,
    pub failed: u64,
}

#[derive(Deserialize)]
pub struct Limits {
    pub memory: String,
    pub timeout: String,
}

#[derive(Deserialize)]
pub struct Version {
    pub number: u32,
    pub component: String,
    pub manifest: String,
    pub created_at: Time,
}

#[derive(Deserialize)]
pub struct Deployment {
    #[serde(flatten)]
    pub worker: Worker,
    pub new_version: bool,
    pub dry_run: bool,
}

#[derive(Deserialize)]
pub struct Queue {
    pub name: Name,
    pub worker: Option<Name>,
    pub policy: QueuePolicy,
    pub overrides: QueueSettings,
    pub counts: Counts,
    pub paused: bool,
}

#[derive(Deserialize)]
pub struct Schedule {
    pub worker: Name,
    pub name: Name,
    pub queue: Name,
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub every: Option<Period>,
    pub next_ticks: Vec<Time>,
    pub last_tick: Option<Time>,
    pub skipped: u64,
    pub last_skipped: Option<Time>,
}

#[derive(Deserialize)]
pub struct LogPage {
    pub attempts: Vec<Box<RawValue>>,
    pub next: String,
}

#[derive(Deserialize, Serialize)]
pub struct LoggedAttempt {
    pub job: JobId,
    pub queue: Name,
    #[serde(flatten)]
    pub attempt: Attempt,
}

#[derive(Deserialize)]
pub struct Node {
    pub id: String,
    pub host: String,
    pub listen: String,
    pub release: String,
    pub workers: Option<Vec<Name>>,
    pub started_at: Time,
    pub seen_at: Time,
    pub up: bool,
}
