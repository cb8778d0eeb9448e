//! What is measured: activity, usage and health.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Activity {
    pub step_seconds: f64,
    /// The last is still filling.
    pub points: Vec<Point>,
}

#[derive(Deserialize)]
pub struct Point {
    pub at: Timestamp,
    pub done: u64,
    pub failed: u64,
    pub backlog: u64,
    pub wait_seconds: Option<f64>,
}

#[derive(Deserialize)]
pub struct Diagnosis {
    /// The worst first.
    pub findings: Vec<Finding>,
    pub omitted: u64,
}

#[derive(Deserialize)]
pub struct Finding {
    pub severity: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subject: String,
    pub detail: String,
    pub remedy: String,
}

#[derive(Deserialize)]
pub struct Usage {
    pub namespace: String,
    pub deleted: bool,
    #[serde(flatten)]
    pub total: Used,
    pub workers: Vec<WorkerUsage>,
}

#[derive(Deserialize)]
pub struct WorkerUsage {
    pub worker: Option<String>,
    #[serde(flatten)]
    pub used: Used,
}

#[derive(Default, Deserialize)]
pub struct Used {
    pub jobs: u64,
    pub attempts: u64,
    pub failures: u64,
    pub cpu_seconds: f64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

#[derive(Deserialize)]
pub struct Rollout {
    pub share: f64,
    pub started_at: Timestamp,
    pub active: Contender,
    pub candidate: Contender,
}

#[derive(Deserialize)]
pub struct Contender {
    pub version: u32,
    pub figures: VersionFigures,
}

#[derive(Deserialize)]
pub struct VersionFigures {
    pub attempts: u64,
    pub failures: u64,
    pub p50_seconds: Option<f64>,
    pub p95_seconds: Option<f64>,
    pub p99_seconds: Option<f64>,
    pub peak_memory_bytes: Option<f64>,
}

#[derive(Deserialize)]
pub struct Node {
    pub id: String,
    pub host: String,
    pub listen: String,
    pub release: String,
    pub workers: Option<Vec<String>>,
    pub started_at: Timestamp,
    pub seen_at: Timestamp,
    pub up: bool,
}

#[derive(Deserialize)]
pub struct BridgePart {
    pub bridge: String,
    pub part: String,
    pub healthy: bool,
    pub reason: Option<String>,
    pub since: Timestamp,
    pub counts: BTreeMap<String, u64>,
    pub recent: Vec<BridgeEvent>,
}

#[derive(Deserialize)]
pub struct BridgeEvent {
    pub at: Timestamp,
    pub kind: String,
    pub detail: String,
}
