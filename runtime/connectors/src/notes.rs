//! What the pipeline keeps in a connection's state, under keys that no guest can name.
//!
//! The keys and their JSON are a stored format.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
pub use wharfie_engine::keys::digest;
use wharfie_engine::{Connection, Error, Result};
use wharfie_model::{
    change::Effects,
    job::NewJob,
    name::Scope,
    state::{Entry, StateChange, Version, Write},
};

/// A digest of the definition that the connection was last started with.
pub const STARTED: &str = "\0started";
/// Changes with each reset. A cursor from another epoch counts for nothing.
pub const EPOCH: &str = "\0epoch";
/// The last failure.
pub const FAULT: &str = "\0fault";
/// Each channel has a `Watch` under this and its digest.
pub const CHANNELS: &str = "\0channel/";

/// The keys of a channel, or of discovery.
pub struct Place {
    /// Its `Watch`.
    pub watch: String,
    /// Its `Progress`.
    pub progress: String,
    /// Present while it may have binaries that are kept for later. It is also the start of their keys.
    pub held: String,
    /// Present while the source wants it left alone.
    pub pause: String,
}

impl Place {
    pub fn of(channel: Option<&str>) -> Self {
        let name = channel.map_or_else(|| "discovery".to_owned(), digest);
        Self {
            watch: if channel.is_some() { format!("{CHANNELS}{name}") } else { "\0discovery".to_owned() },
            progress: format!("\0progress/{name}"),
            held: format!("\0held/{name}/"),
            pause: format!("\0pause/{name}"),
        }
    }
}

/// What is counted for a connection.
#[derive(Clone, Copy)]
pub enum Count {
    Records,
    Aggregations,
    AuditEvents,
    Removals,
    Binaries,
    SkippedBinaries,
    Filtered,
    BadItems,
    Disposals,
}

impl Count {
    pub fn key(self) -> &'static str {
        match self {
            Self::Records => "\0count/records",
            Self::Aggregations => "\0count/aggregations",
            Self::AuditEvents => "\0count/audit-events",
            Self::Removals => "\0count/removals",
            Self::Binaries => "\0count/binaries",
            Self::SkippedBinaries => "\0count/skipped-binaries",
            Self::Filtered => "\0count/filtered",
            Self::BadItems => "\0count/bad-items",
            Self::Disposals => "\0count/disposals",
        }
    }
}

/// A number that stands for text of any length and content.
pub fn number_of(text: &str) -> u64 {
    Sha256::digest(text).first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

pub fn encode(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("the pipeline's own types have only text for keys").into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::Internal(format!("the pipeline's state is malformed: {error}")))
}

/// The value of an entry that may be absent.
pub fn value<T: DeserializeOwned>(entry: Option<&Entry>) -> Result<Option<T>> {
    entry.map(|entry| decode(&entry.value)).transpose()
}

/// Writes and jobs that are to commit together, if what they rely on is unchanged.
pub struct Notes {
    pub scope: Scope,
    pub jobs: Vec<NewJob>,
    reads: BTreeMap<String, Option<Version>>,
    writes: BTreeMap<String, Write>,
}

impl Notes {
    pub fn of(connection: &Connection) -> Self {
        Self { scope: connection.scope(), jobs: Vec::new(), reads: BTreeMap::new(), writes: BTreeMap::new() }
    }

    /// Gives the value that was read for `key`, and has the commit depend on it.
    pub fn rely_on<T: DeserializeOwned>(&mut self, key: &str, entry: Option<&Entry>) -> Result<Option<T>> {
        self.reads.entry(key.to_owned()).or_insert(entry.map(|entry| entry.version));
        value(entry)
    }

    pub fn set(&mut self, key: impl Into<String>, value: &impl Serialize) {
        self.writes.insert(key.into(), Write::Set { value: encode(value), expires_in: None });
    }

    pub fn delete(&mut self, key: impl Into<String>) {
        self.writes.insert(key.into(), Write::Delete);
    }

    pub fn count(&mut self, count: Count) {
        match self.writes.get_mut(count.key()) {
            Some(Write::Add(sum)) => *sum += 1,
            _ => _ = self.writes.insert(count.key().to_owned(), Write::Add(1)),
        }
    }

    /// The keys with this prefix that are written here.
    pub fn written(&self, prefix: &str) -> Vec<String> {
        let later = self.writes.range(prefix.to_owned()..).map(|(key, _)| key);
        later.take_while(|key| key.starts_with(prefix)).cloned().collect()
    }

    pub fn into_effects(self) -> Effects {
        let state = (!self.writes.is_empty()).then(|| StateChange {
            scope: self.scope,
            reads: self.reads.into_iter().collect(),
            writes: self.writes.into_iter().collect(),
        });
        Effects { jobs: self.jobs, state: state.map(Box::new), ..Effects::default() }
    }
}

impl crate::Connectors {
    /// What is stored under each of `keys`.
    pub(crate) async fn read<K: AsRef<str>>(&self, scope: &Scope, keys: &[K]) -> Result<Vec<Option<Entry>>> {
        self.sources.states(&Vec::from_iter(keys.iter().map(|key| (scope, key.as_ref())))).await
    }
}
