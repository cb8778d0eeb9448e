//! A connection, as the API shows it.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::{Connection, Worker};
use wharfie_model::{
    connection::{Destination, Status},
    content::ContentSettings,
    manifest::Config,
    name::Name,
    time::Time,
};

#[derive(Serialize, ToSchema)]
#[schema(as = Connection)]
pub struct ConnectionView<'a> {
    name: &'a Name,
    worker: &'a Name,
    status: Status,
    enabled: bool,
    /// For each upstream that someone has to authorise, why.
    #[schema(value_type = BTreeMap<String, String>)]
    needs_consent: &'a BTreeMap<Name, String>,
    /// Its own values, which lie over the worker's.
    #[schema(value_type = Object)]
    config: &'a Config,
    /// The names of its own secrets.
    secrets: Vec<&'a Name>,
    /// Those of the manifest's `[connections] secrets` that it does not have.
    missing_secrets: Vec<&'a Name>,
    /// Its own URLs, less any password.
    #[schema(value_type = BTreeMap<String, String>)]
    upstreams: BTreeMap<&'a Name, String>,
    #[schema(value_type = Option<Object>)]
    destination: Option<&'a Destination>,
    #[serde(flatten)]
    content: &'a ContentSettings,
    created_at: Time,
    /// Present for a connector's connection.
    #[serde(flatten)]
    reading: Option<wharfie_connectors::Status>,
}

impl<'a> ConnectionView<'a> {
    pub fn of(
        Connection { name, definition, .. }: &'a Connection,
        worker: &'a Worker,
        reading: Option<wharfie_connectors::Status>,
    ) -> Self {
        let asked = worker.manifest.connections.secrets.iter();
        Self {
            name,
            worker: &definition.worker,
            status: definition.status(),
            enabled: definition.is_enabled,
            needs_consent: &definition.lacks_consent,
            config: &definition.config,
            secrets: definition.secrets.keys().collect(),
            missing_secrets: asked.filter(|secret| !definition.secrets.contains_key(*secret)).collect(),
            upstreams: definition.upstream_urls.iter().map(|(name, url)| (name, url.without_password())).collect(),
            destination: definition.destination.as_ref(),
            content: &definition.content,
            created_at: definition.created_at,
            reading,
        }
    }
}
