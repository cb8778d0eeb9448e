//! Tokens, namespaces and the audit log.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

/// What a token must have for something to be offered. The API has the last word.
#[derive(Clone, Copy)]
pub enum Need {
    Read,
    Enqueue,
    Deploy,
    Admin,
    /// This and the next: with no limit by names.
    WholeRead,
    WholeAdmin,
    Operator,
}

#[derive(Deserialize)]
pub struct Grant {
    pub actions: Vec<String>,
    pub queues: Option<Vec<String>>,
    pub workers: Option<Vec<String>>,
    pub secrets: Option<Vec<String>>,
    pub expires_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Caller {
    pub name: String,
    pub namespace: String,
    pub operator: bool,
    #[serde(flatten)]
    pub grant: Grant,
}

impl Caller {
    pub fn may(&self, need: Need) -> bool {
        let Grant { actions, queues, workers, secrets, .. } = &self.grant;
        let is_unlimited = [queues, workers, secrets].iter().all(|names| names.is_none());
        let has = |wanted: &str| actions.iter().any(|action| action == wanted || action == "admin");
        match need {
            Need::Read => has("read"),
            Need::Enqueue => has("enqueue"),
            Need::Deploy => has("deploy"),
            Need::Admin => has("admin"),
            Need::WholeAdmin => has("admin") && is_unlimited,
            Need::WholeRead => has("read") && is_unlimited,
            Need::Operator => self.operator,
        }
    }

    /// False if `name` is that of a queue, a worker or a secret that the token's lists leave out.
    pub fn reaches(&self, kind: &str, name: &str) -> bool {
        let patterns = match kind {
            _ if name.is_empty() => None,
            "queue" => self.grant.queues.as_ref(),
            "worker" => self.grant.workers.as_ref(),
            "secret" => self.grant.secrets.as_ref(),
            _ => None,
        };
        let covers =
            |pattern: &String| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start));
        patterns.is_none_or(|patterns| patterns.iter().any(covers))
    }
}

#[derive(Deserialize)]
pub struct Token {
    pub name: String,
    #[serde(flatten)]
    pub grant: Grant,
    pub expired: bool,
    pub created_at: Timestamp,
    pub created_by: String,
}

#[derive(Deserialize)]
pub struct FailedSignIns {
    pub address: String,
    pub count: u64,
    pub last_at: Timestamp,
    pub expired_token: Option<String>,
    pub throttled_until: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct AuditEntry {
    pub at: Timestamp,
    pub actor: String,
    pub via: Option<String>,
    pub address: Option<String>,
    pub action: String,
    pub subject: String,
    pub detail: Map<String, Value>,
}

#[derive(Deserialize)]
pub struct Namespace {
    pub name: String,
    pub status: String,
    /// Absent for `default`.
    pub ceilings: Option<Map<String, Value>>,
    pub held: Held,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Held {
    pub workers: u64,
    pub backlog: u64,
    /// In bytes.
    pub storage: u64,
}
