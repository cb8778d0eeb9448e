//! What zones hold, and the commits that change it.
//!
//! One state key, the directory, gives each zone its queue and its quotas. Every commit for a zone
//! rests on the directory's version, so a node may act on its own copy with no read: if the copy is
//! out of date, the commit is refused and tried again.

mod blobs;
mod clearing;
mod directory;
mod notes;
mod payloads;
mod pickup;
mod references;
mod upkeep;

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::watch;
use wharfie_engine::{Engine, Error};
use wharfie_model::{
    BadInput,
    change::{Ceiling, Change, Effects, Exchange, Refusal},
    job::{JobRef, NewJob},
    limits::PAGE_ENTRIES,
    name::{Name, Scope},
    state::{StateChange, Version, Write},
};

use self::{directory::Directory, pickup::Lines};
pub use self::{
    directory::{Metrics, Zone, check_zone_name},
    notes::{Notes, Statistics},
    payloads::{Label, Payload, ZONE_HEADER, recipient_named},
};
use crate::record;

/// The content type of all that zones hold.
pub const TEXT: &str = "text/plain; charset=utf-8";

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why something was not done to a zone.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// It was decided on something that has changed since.
    #[error("the zone changed in the meantime; try again")]
    Stale,
    /// A quota, or the limit on zones, stands in the way.
    #[error("{0}")]
    Full(String),
    #[error(transparent)]
    Engine(#[from] Error),
}

impl From<BadInput> for Failure {
    fn from(bad: BadInput) -> Self {
        Self::Engine(bad.into())
    }
}

/// One node's handle on the zones.
pub struct Zones {
    pub engine: Engine,
    pub scope: Scope,
    max_zones: usize,
    directory: watch::Sender<Arc<Directory>>,
    /// Callers who all miss the same zone take turns, so that only the first makes it.
    creating: tokio::sync::Mutex<()>,
    lines: Lines,
    /// What is not stored yet, by the zone's id.
    notes: Mutex<HashMap<u64, Notes>>,
    flushing: tokio::sync::Mutex<()>,
}

/// One commit for one zone.
#[derive(Default)]
struct Step {
    taken: Vec<JobRef>,
    jobs: Vec<NewJob>,
    read: Option<(String, Option<Version>)>,
    /// Sorted by key.
    writes: Vec<(String, Write)>,
    ceilings: Vec<Ceiling>,
}

impl Zones {
    pub fn new(engine: Engine, max_zones: usize) -> Self {
        Self {
            engine,
            scope: Scope::of_server(Name::default_namespace(), super::NAME),
            max_zones,
            directory: watch::Sender::default(),
            creating: tokio::sync::Mutex::default(),
            lines: Lines::default(),
            notes: Mutex::default(),
            flushing: tokio::sync::Mutex::default(),
        }
    }

    /// Does `work` on a zone, which is made if need be, and again for as long as it turns out stale.
    pub async fn with_zone<T, F>(&self, name: &str, work: impl Fn(Arc<Zone>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            let zone = match self.known(name) {
                Some(zone) => zone,
                None => Box::pin(self.create(name)).await?,
            };
            match work(zone).await {
                Err(Failure::Stale) => {}
                outcome => return outcome,
            }
        }
    }

    /// Commits a step. Gives the ceiling that refused it, if one did.
    async fn commit(&self, zone: &Zone, step: Step) -> Result<Option<Ceiling>> {
        let Step { taken, jobs, read, writes, ceilings } = step;
        let reads = read.into_iter().chain([(directory::KEY.to_owned(), zone.listed_in)]).collect();
        let effects = Effects { jobs, ..self.effects(reads, writes) };
        self.submit(Change::Exchange(Box::new(Exchange { taken, ceilings, effects }))).await
    }

    async fn submit(&self, change: Change) -> Result<Option<Ceiling>> {
        match self.engine.bridges.commit(change).await? {
            Ok(_) => Ok(None),
            Err(Refusal::PastCeiling(ceiling)) => Ok(Some(ceiling)),
            Err(Refusal::Conflict(keys)) if keys.iter().any(|key| key == directory::KEY) => {
                Box::pin(self.reload()).await?;
                Err(Failure::Stale)
            }
            Err(Refusal::Conflict(_) | Refusal::JobMoved) => Err(Failure::Stale),
            Err(other) => Err(Error::from(other).into()),
        }
    }

    fn effects(&self, reads: Vec<(String, Option<Version>)>, writes: Vec<(String, Write)>) -> Effects {
        let state = StateChange { scope: self.scope.clone(), reads, writes };
        Effects { state: Some(Box::new(state)), ..Effects::default() }
    }

    /// The JSON value of a key, and its version.
    async fn read<T: DeserializeOwned>(&self, key: &str) -> Result<(Option<T>, Option<Version>)> {
        Ok(record::read(&self.engine.bridges, &self.scope, key).await?)
    }

    async fn counter(&self, key: &str) -> Result<i64> {
        Ok(self.read(key).await?.0.unwrap_or(0))
    }

    /// What follows `prefix` in each key that starts with it.
    async fn names_under(&self, prefix: &str) -> Result<Vec<String>> {
        let (mut names, mut after) = (Vec::new(), None);
        loop {
            let page = self.engine.state.list(&self.scope, prefix, after.as_deref(), PAGE_ENTRIES).await?;
            names.extend(page.keys.iter().map(|key| key[prefix.len()..].to_owned()));
            after = page.next;
            if after.is_none() {
                return Ok(names);
            }
        }
    }
}

fn set(value: impl Into<Bytes>) -> Write {
    Write::Set { value: value.into(), expires_in: None }
}

fn set_json(value: &impl Serialize) -> Write {
    record::write(value, None)
}

/// The size of UTF-8 `text` as quotas count it: in UTF-16 code units.
pub fn size_of_text(text: &[u8]) -> i64 {
    let units = |byte: &u8| i64::from(byte & 0xC0 != 0x80) + i64::from(*byte >= 0xF0);
    text.iter().map(units).sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_utf16_code_units() {
        for text in ["", "plain", "é€", "a😀b𝄞"] {
            assert_eq!(super::size_of_text(text.as_bytes()), text.encode_utf16().count() as i64);
        }
    }
}
