//! Jobs, and their histories.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

pub const STATES: [&str; 9] =
    ["ready", "running", "scheduled", "waiting", "blocked", "done", "dead", "cancelled", "expired"];

pub fn is_finished(state: &str) -> bool {
    state == "done" || can_be_retried(state)
}

pub fn can_be_retried(state: &str) -> bool {
    matches!(state, "dead" | "cancelled" | "expired")
}

#[derive(Deserialize)]
pub struct Job {
    pub id: String,
    pub queue: String,
    pub connection: Option<String>,
    pub state: String,
    pub waiting_for: Option<Hindrance>,
    pub progress: Option<Progress>,
    pub key: Option<String>,
    pub unique: Option<String>,
    pub tags: Vec<String>,
    pub priority: i16,
    pub headers: BTreeMap<String, String>,
    pub content_type: String,
    pub payload: Option<Box<RawValue>>,
    pub payload_encoding: String,
    pub result: Option<Box<RawValue>>,
    pub result_content_type: Option<String>,
    pub result_encoding: Option<String>,
    pub error: Option<String>,
    pub attempt_count: u64,
    #[serde(default)]
    pub attempts: Vec<Attempt>,
    pub flow: Option<Flow>,
    pub parent: Option<String>,
    pub root: Option<String>,
    pub created_at: Timestamp,
    pub due_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Hindrance {
    pub reason: String,
    pub detail: String,
    pub until: Option<Timestamp>,
    pub job: Option<String>,
}

#[derive(Deserialize)]
pub struct Progress {
    pub fraction: f64,
    pub message: String,
}

#[derive(Deserialize)]
pub struct Flow {
    pub steps: u64,
    pub version: Option<u32>,
}

#[derive(Deserialize)]
pub struct Attempt {
    pub number: u32,
    pub outcome: String,
    pub error: Option<String>,
    pub failure: Option<Box<RawValue>>,
    pub version: Option<u32>,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub logs: Vec<LogLine>,
}

#[derive(Deserialize)]
pub struct LogLine {
    pub at: Timestamp,
    pub level: String,
    pub message: String,
}

#[derive(Deserialize)]
pub struct Step {
    pub number: u32,
    pub name: String,
    pub kind: String,
    pub state: String,
    pub at: Timestamp,
    pub until: Option<Timestamp>,
    /// Of children: `total`, and how many have ended in each way.
    pub counts: Option<BTreeMap<String, u64>>,
    pub value: Option<Box<RawValue>>,
    pub value_encoding: Option<String>,
}

#[derive(Deserialize)]
pub struct Child {
    pub id: String,
    pub state: Option<String>,
    pub error: Option<String>,
}

#[derive(Deserialize)]
pub struct ErrorGroups {
    pub groups: Vec<ErrorGroup>,
    pub dead: u64,
    pub examined: u64,
}

#[derive(Deserialize)]
pub struct ErrorGroup {
    pub queue: String,
    pub pattern: String,
    pub count: u64,
    pub exact: bool,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub last_job: String,
}
