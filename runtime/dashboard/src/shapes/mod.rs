//! The parts of the API's replies that pages show. Words such as states stay text, so that a new one breaks nothing.

mod access;
mod definitions;
mod figures;
mod jobs;

use serde::Deserialize;

pub use self::{access::*, definitions::*, figures::*, jobs::*};

/// A page of any list.
#[derive(Deserialize)]
pub struct Listing<T> {
    #[serde(alias = "bridges", alias = "children", alias = "config", alias = "connections", alias = "entries")]
    #[serde(alias = "events", alias = "failures", alias = "hooks", alias = "jobs", alias = "keys")]
    #[serde(alias = "namespaces", alias = "nodes", alias = "queues", alias = "schedules", alias = "secrets")]
    #[serde(alias = "steps", alias = "tokens", alias = "upstreams", alias = "usage", alias = "workers")]
    pub items: Vec<T>,
    pub next: Option<String>,
}
