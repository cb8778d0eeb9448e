//! What the operator sets, what a manifest says, and what ties a connection to Records365.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use toml::Spanned;
use url::Url;
use wharfie_engine::Worker;
use wharfie_model::{
    BadInput,
    connection::{ConnectionDefinition, Destination},
    manifest::Fault,
    name::Name,
    quoted,
    secret::Secret,
    time::Time,
};

use super::NAME;

/// One client that is registered with Records365. It has no `Debug`, since it holds a secret.
pub struct Registration {
    /// Where the Connector API is, with or without the final `/connector`.
    pub url: Url,
    /// The issuer of tokens, without a tenant.
    pub authority: Url,
    /// The client's id.
    pub client_id: String,
    /// The client's secret.
    pub client_secret: Secret,
    /// The resource that tokens are asked for.
    pub audience: String,
    /// How long Records365 may stay silent in a call.
    pub timeout: Duration,
    /// The wait after a refusal that names none.
    pub default_wait: Duration,
    /// Whether and how pushed notifications are taken.
    pub push: Option<Push>,
    /// Whether and how notifications are fetched.
    pub poll: Option<Poll>,
}

/// What the token of a pushed notification must be.
pub struct Push {
    /// Its audience.
    pub audience: String,
    /// The applications that it may be issued to, or nothing for any in the tenant.
    pub callers: Option<Vec<String>>,
}

/// How notifications are fetched.
pub struct Poll {
    /// The pause between rounds.
    pub every: Duration,
    /// The tenant whose token lists the client's connectors. Without one, new ones are not found.
    pub tenant: Option<Name>,
}

/// The settings of a connection's `records365` destination. They are stored, so unknown fields are passed over.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Target {
    /// The id of the connector's configuration in Records365.
    pub connector: Name,
    pub tenant: Name,
    #[serde(default = "Name::default_namespace")]
    pub registration: Name,
    /// The configuration that was applied last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<AsOf>,
    /// When each secret was told.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets_as_of: BTreeMap<Name, Time>,
}

/// When a configuration was changed, and when that was told. The later one is the greater.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(super) struct AsOf {
    pub changed_at: Time,
    pub told_at: Time,
}

impl Target {
    const FIELDS: [&str; 5] = ["connector", "tenant", "registration", "as_of", "secrets_as_of"];

    /// Reads settings that are about to be stored, where an unknown field is a slip.
    pub fn read(settings: &serde_json::Value) -> Result<Self, BadInput> {
        let refusal = |cause: String| {
            BadInput::Invalid(format!(r#"{cause}; write it like {{"connector": "ID", "tenant": "ID"}}"#))
        };
        let mut given = settings.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(unknown) = given.find(|field| !Self::FIELDS.contains(&field.as_str())) {
            return Err(refusal(format!("unknown field {}", quoted(unknown))));
        }
        serde_path_to_error::deserialize(settings).map_err(|error| refusal(error.to_string()))
    }

    /// Nothing if the connection has another destination.
    pub fn of(connection: &ConnectionDefinition) -> Option<Self> {
        Self::in_destination(connection.destination.as_ref())
    }

    pub fn in_destination(destination: Option<&Destination>) -> Option<Self> {
        match destination {
            Some(Destination::Bridge(bridge, settings)) if **bridge == *NAME => Self::deserialize(settings).ok(),
            _ => None,
        }
    }

    pub fn destination(&self) -> Result<Destination, BadInput> {
        let settings = serde_json::to_value(self).map_err(|error| BadInput::Invalid(error.to_string()))?;
        Ok(Destination::Bridge(NAME.parse()?, settings))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    /// The id of the connector type that this connector serves.
    connector_type: Spanned<Name>,
}

/// Whether `worker`'s manifest says that it serves `connector_type`.
pub(super) fn serves(worker: &Worker, connector_type: &str) -> bool {
    let is_named = |section: Section| Ok(section.connector_type.get_ref().eq_ignore_ascii_case(connector_type));
    worker.manifest.bridges.read(NAME, is_named) == Ok(Some(true))
}

/// Judges the section of a `worker` that is being deployed beside `others`.
pub(super) fn check_section<'a>(worker: &Worker, others: impl Iterator<Item = &'a Worker>) -> Result<(), BadInput> {
    let checked = worker.manifest.bridges.read(NAME, |Section { connector_type }| {
        let (place, named) = (connector_type.span(), connector_type.get_ref());
        if worker.manifest.connector.is_none() {
            return Err(Fault::new("only a connector can serve a connector type", place, "add a [connector] section"));
        }
        match others.filter(|other| other.manifest.name != worker.manifest.name).find(|other| serves(other, named)) {
            Some(other) => {
                let cause =
                    format!("worker \"{}\" serves connector type {} already", other.manifest.name, quoted(named));
                Err(Fault::new(cause, place, "deploy this as that worker, or take the section out of that one first"))
            }
            None => Ok(()),
        }
    });
    checked.map(drop)
}
