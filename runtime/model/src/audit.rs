//! Who changed what, and when.

use std::{net::IpAddr, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::time::Time;

/// How long an entry is kept.
pub const RETENTION: Duration = Duration::from_secs(400 * 24 * 3600);
/// How many entries a namespace keeps, about. The oldest go first.
pub const MOST_ENTRIES: usize = 100_000;

/// Something that was done. It holds no value of a secret, token, config key or URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Deed {
    /// The kind of thing, and what was done to it.
    #[schema(examples("worker.deploy"))]
    pub action: String,
    /// The name of that thing.
    pub subject: String,
    /// Particulars, which depend on the action.
    #[schema(value_type = Object)]
    pub detail: Value,
}

impl Deed {
    /// A deed with no particulars.
    pub fn new(action: &str, subject: &str) -> Self {
        Self { action: action.into(), subject: subject.into(), detail: Value::Object(Default::default()) }
    }

    /// Adds a particular, unless it is null.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        if let Some(value) = serde_json::to_value(value).ok().filter(|value| !value.is_null()) {
            self.detail[name] = value;
        }
        self
    }

    /// Whether it concerns the whole installation, and so is for the operator's eyes alone.
    pub fn is_installation_wide(&self) -> bool {
        ["namespace.", "server."].iter().any(|kind| self.action.starts_with(kind))
    }
}

/// One entry of the audit log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = AuditEntry)]
pub struct Entry {
    /// When it was done.
    pub at: Time,
    /// By whom: `operator`, `token:NAME`, or a part of the server such as `discovery`.
    pub actor: String,
    /// The bridge that the request came through.
    pub via: Option<String>,
    /// The address that it came from. Only the operator is shown the operator's.
    #[schema(value_type = Option<String>)]
    pub address: Option<IpAddr>,
    /// What was done.
    #[serde(flatten)]
    pub deed: Deed,
}
