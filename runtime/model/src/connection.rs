//! Connections: each is one configured use of a worker, such as one customer's account.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    content::ContentSettings, definition::SealedSecret, manifest::Config, name::Name, secret::Template, time::Time,
};

/// The header in which the host names the connection that a job for another worker's queue came from.
pub const CONNECTION_HEADER: &str = "wharfie-connection";
/// A bridge's name and this make the name of the queue that it takes connections' items from.
pub const DELIVERIES_SUFFIX: &str = ".deliveries";

/// A connection, as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConnectionDefinition {
    /// Tells it from an earlier connection of the same name.
    pub id: i64,
    /// The worker that it is a use of. It never changes.
    pub worker: Name,
    /// Whether its jobs may run.
    pub is_enabled: bool,
    /// Why its jobs wait for someone to authorise it, for each upstream that has no consent.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lacks_consent: BTreeMap<Name, String>,
    /// Its values, over the worker's.
    pub config: Config,
    /// Its own secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<Name, SealedSecret>,
    /// Its URLs for upstreams, in place of the worker's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub upstream_urls: BTreeMap<Name, Template>,
    /// Where a connector's items go.
    pub destination: Option<Destination>,
    /// Which of them go there, and how they are read.
    pub content: ContentSettings,
    /// When it was made.
    pub created_at: Time,
    /// Whether it is gone, but for jobs and state that are still being cleared away.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted: bool,
}

/// Whether a connection's jobs run, and if not why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = ConnectionStatus)]
pub enum Status {
    /// They run.
    Enabled,
    /// An operator has stopped them.
    Disabled,
    /// Someone has to authorise an upstream.
    NeedsConsent,
}

impl ConnectionDefinition {
    /// Whether its jobs run, and if not why.
    pub fn status(&self) -> Status {
        match self.is_enabled {
            false => Status::Disabled,
            true if self.is_open() => Status::Enabled,
            true => Status::NeedsConsent,
        }
    }

    /// Whether its jobs may run. Otherwise they are parked.
    pub fn is_open(&self) -> bool {
        self.is_enabled && self.lacks_consent.is_empty()
    }
}

/// Where a connection's items go: `{"queue": NAME}`, or `{BRIDGE: its settings}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "BTreeMap<Name, serde_json::Value>", into = "BTreeMap<String, serde_json::Value>")]
pub enum Destination {
    /// A queue, and so any worker or outside process.
    Queue(Name),
    /// A bridge, with what it needs to know of the connection.
    Bridge(Name, serde_json::Value),
}

impl Destination {
    /// The name of the queue that takes the items.
    pub fn queue(&self) -> String {
        match self {
            Self::Queue(queue) => queue.to_string(),
            Self::Bridge(bridge, _) => format!("{bridge}{DELIVERIES_SUFFIX}"),
        }
    }
}

impl TryFrom<BTreeMap<Name, serde_json::Value>> for Destination {
    type Error = String;

    fn try_from(mut entries: BTreeMap<Name, serde_json::Value>) -> Result<Self, String> {
        match entries.pop_first().filter(|_| entries.is_empty()) {
            Some((kind, queue)) if &*kind == "queue" => {
                serde_json::from_value(queue).map(Self::Queue).map_err(|error| error.to_string())
            }
            Some((bridge, settings)) => Ok(Self::Bridge(bridge, settings)),
            None => Err(r#"give one destination, like {"queue": "items"}"#.into()),
        }
    }
}

impl From<Destination> for BTreeMap<String, serde_json::Value> {
    fn from(destination: Destination) -> Self {
        Self::from([match destination {
            Destination::Queue(queue) => ("queue".into(), (*queue).into()),
            Destination::Bridge(bridge, settings) => (bridge.to_string(), settings),
        }])
    }
}
