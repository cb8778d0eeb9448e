//! Connections, for people.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use wharfie_model::{
    connection::{Destination, Status},
    name::Name,
    time::Time,
};

use crate::output::{escape, table, words};

const VALUE_SHOWN: usize = 200;

#[derive(Deserialize)]
pub struct Connection {
    name: Name,
    worker: Name,
    status: Status,
    needs_consent: BTreeMap<Name, String>,
    config: BTreeMap<String, Value>,
    secrets: Vec<Name>,
    missing_secrets: Vec<Name>,
    upstreams: BTreeMap<Name, String>,
    destination: Option<Destination>,
    #[serde(default)]
    options: BTreeMap<String, Value>,
    filters: Option<Value>,
    created_at: Time,
    #[serde(flatten)]
    reading: Option<wharfie_connectors::Status>,
}

impl Connection {
    fn destination(&self) -> String {
        match &self.destination {
            Some(Destination::Queue(queue)) => format!("queue {queue}"),
            Some(Destination::Bridge(bridge, _)) => bridge.to_string(),
            None => String::new(),
        }
    }
}

pub fn list(connections: Vec<Connection>) -> Result<()> {
    let rows = connections.iter().map(|connection| {
        let Connection { name, worker, status, created_at, .. } = connection;
        let health = words::optional(connection.reading.as_ref().map(|reading| words::variant(reading.health)));
        [
            name.to_string(),
            worker.to_string(),
            words::variant(status),
            health,
            connection.destination(),
            words::time(*created_at),
        ]
    });
    table::sparse(["NAME", "WORKER", "STATUS", "HEALTH", "DESTINATION", "CREATED"], rows)
}

pub fn show(connection: &Connection) -> Result<()> {
    let filters = connection.filters.as_ref().map(Value::to_string).filter(|json| !matches!(&**json, "{}" | "[]"));
    table::fields([
        ("Connection", connection.name.to_string()),
        ("Worker", connection.worker.to_string()),
        ("Status", words::variant(connection.status)),
        ("Needs consent", lines(&connection.needs_consent)),
        ("Config", lines(&connection.config)),
        ("Secrets", words::joined(&connection.secrets, ", ")),
        ("Missing secrets", words::joined(&connection.missing_secrets, ", ")),
        ("Upstreams", lines(&connection.upstreams)),
        ("Destination", connection.destination()),
        ("Options", lines(connection.options.iter().filter(|(_, value)| !value.is_null()))),
        ("Filters", words::optional(filters)),
        ("Created", words::time(connection.created_at)),
    ])?;
    connection.reading.as_ref().map_or(Ok(()), super::content::show)
}

fn lines(entries: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> String {
    let lines = entries.into_iter().map(|(key, value)| {
        escape::inline(&format!("{}: {}", key.to_string(), words::shortened(&value.to_string(), VALUE_SHOWN)))
    });
    words::joined(lines, "\n")
}
