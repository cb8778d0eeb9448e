//! Queues, workers, and what belongs to workers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::LogLine;

#[derive(Deserialize)]
pub struct Queue {
    pub name: String,
    pub worker: Option<String>,
    pub declared: bool,
    pub paused: bool,
    pub policy: Policy,
    pub overrides: Map<String, Value>,
    pub counts: BTreeMap<String, u64>,
}

impl Queue {
    pub fn count(&self, state: &str) -> u64 {
        self.counts.get(state).copied().unwrap_or(0)
    }
}

#[derive(Deserialize)]
pub struct Policy {
    pub concurrency: u64,
    pub concurrency_scope: String,
    pub retry: Retry,
    pub rate: Option<String>,
    pub key_rate: Option<String>,
    pub hold_key: bool,
    pub on_dead: Option<String>,
    pub retention: String,
}

#[derive(Deserialize)]
pub struct Retry {
    pub attempts: u64,
    pub delay: String,
    pub backoff: String,
    pub max_delay: String,
}

#[derive(Deserialize)]
pub struct Worker {
    pub name: String,
    pub version: u32,
    pub queues: Vec<String>,
    pub hooks: Vec<Hook>,
    pub limits: Limits,
    pub grants: Grants,
    pub versions: Vec<Version>,
    pub rollout: Option<RolloutMark>,
    /// Listings leave it out.
    #[serde(default)]
    pub manifest: String,
}

#[derive(Deserialize)]
pub struct Limits {
    pub memory: String,
    pub timeout: String,
}

#[derive(Deserialize)]
pub struct Grants {
    pub queues: Vec<String>,
    pub upstreams: Vec<String>,
    pub secrets: Vec<String>,
    pub readable_secrets: Vec<String>,
    pub folders: BTreeMap<String, String>,
    pub bridges: Vec<String>,
}

#[derive(Deserialize)]
pub struct Version {
    pub number: u32,
    pub component: String,
    pub manifest: String,
    pub created_at: Timestamp,
}

#[derive(Deserialize)]
pub struct RolloutMark {
    pub version: u32,
    pub share: f64,
}

#[derive(Deserialize)]
pub struct ConfigEntry {
    pub key: String,
    pub value: Value,
    pub r#override: Value,
}

#[derive(Deserialize)]
pub struct Upstream {
    pub name: String,
    pub url: Option<String>,
    pub r#override: Option<String>,
}

#[derive(Deserialize)]
pub struct Hook {
    pub name: String,
    pub path: String,
    pub url: Option<String>,
    pub verify: String,
    pub queue: Option<String>,
    /// This and the next are only in a listing of hooks.
    #[serde(default)]
    pub refused: u64,
    #[serde(default)]
    pub failed: u64,
}

#[derive(Deserialize)]
pub struct HookEvent {
    pub at: Timestamp,
    pub kind: String,
    pub status: u16,
    pub reason: Option<String>,
    pub logs: Vec<LogLine>,
}

#[derive(Deserialize)]
pub struct Schedule {
    pub worker: String,
    pub name: String,
    pub queue: String,
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub every: Option<String>,
    pub per_connection: bool,
    pub next_ticks: Vec<Timestamp>,
    pub last_tick: Option<Timestamp>,
    pub last_job: Option<String>,
    pub skipped: u64,
}

#[derive(Deserialize)]
pub struct Connection {
    pub name: String,
    pub worker: String,
    pub status: String,
    pub enabled: bool,
    pub needs_consent: BTreeMap<String, String>,
    pub config: Map<String, Value>,
    pub secrets: Vec<String>,
    pub missing_secrets: Vec<String>,
    pub upstreams: BTreeMap<String, String>,
    pub destination: Option<Map<String, Value>>,
    pub created_at: Timestamp,
    /// This and the rest are a connector's.
    pub health: Option<String>,
    pub last_success: Option<Timestamp>,
    pub last_error: Option<Fault>,
    #[serde(default)]
    pub counts: BTreeMap<String, u64>,
    #[serde(default)]
    pub channels: Vec<Channel>,
}

#[derive(Deserialize)]
pub struct Fault {
    pub at: Timestamp,
    pub job: String,
    pub message: String,
}

#[derive(Deserialize)]
pub struct Channel {
    pub title: String,
    pub health: String,
    pub job: String,
    pub error: Option<String>,
    pub last_success: Option<Timestamp>,
    pub pending: u64,
}

#[derive(Deserialize)]
pub struct Secret {
    pub name: String,
    pub source: String,
    pub set_at: Option<Timestamp>,
    pub workers: Vec<String>,
}
