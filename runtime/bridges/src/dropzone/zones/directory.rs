//! The list of zones: making them, their quotas, and this node's copy of it.
//!
//! A queue's definition is never deleted, so zones take turns at a fixed set of queues, the slots.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wharfie_engine::{Error, Queue, access::Actor};
use wharfie_model::{BadInput, change::Change, id::QueueId, name::Name, policy::QueueSettings, quoted, state::Version};

use super::{Failure, Result, Zones, set_json};

/// It sorts after every zone's own keys.
pub(super) const KEY: &str = "zones";
const NAME_BYTES: usize = 256;

/// A zone's quotas. Sizes are totals, in UTF-16 code units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Metrics {
    pub max_payload_count: i64,
    pub max_payload_size: i64,
    pub max_references_count: i64,
    pub max_reference_size: i64,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            max_payload_count: 500,
            max_payload_size: 10 << 20,
            max_references_count: 100,
            max_reference_size: 10 << 20,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// Tells the zone from earlier ones of its name.
    pub id: u64,
    slot: usize,
    pub queue: QueueId,
    pub metrics: Metrics,
    /// It takes nothing more, and keeps its slot until it is empty.
    pub(super) is_clearing: bool,
}

/// A zone, as one version of the directory has it.
pub struct Zone {
    pub name: String,
    pub record: Record,
    pub(super) listed_in: Option<Version>,
    /// What its state keys start with.
    pub(super) prefix: String,
}

impl Zone {
    pub(super) fn key(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    pub(super) fn queue_name(&self) -> String {
        slot_queue(self.record.slot)
    }
}

fn slot_queue(slot: usize) -> String {
    format!("dropzone.zone-{slot}")
}

pub fn check_zone_name(name: &str) -> Result<(), BadInput> {
    if (1..=NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(BadInput::Invalid(format!("{} is not a zone's name; give 1 to {NAME_BYTES} bytes of text", quoted(name))))
}

type Records = BTreeMap<String, Record>;

/// The directory, as it is stored.
#[derive(Serialize, Deserialize)]
struct Stored {
    revision: u64,
    zones: Records,
}

#[derive(Default)]
pub(super) struct Directory {
    /// Counts its changes, which versions from several nodes do not.
    revision: u64,
    version: Option<Version>,
    pub zones: HashMap<String, Arc<Zone>>,
}

impl Zones {
    /// A zone as this node last heard of it.
    pub fn known(&self, name: &str) -> Option<Arc<Zone>> {
        self.directory.borrow().zones.get(name).filter(|zone| !zone.record.is_clearing).cloned()
    }

    /// Resolves when this node next hears of a change to the directory, from the time of the call on.
    pub fn directory_change(&self) -> impl Future<Output = ()> + use<> {
        let mut copies = self.directory.subscribe();
        async move { _ = copies.changed().await }
    }

    /// The directory as the store has it now.
    pub(super) async fn reload(&self) -> Result<Arc<Directory>> {
        let entry = self.engine.bridges.state(&self.scope, KEY).await?;
        if let Some(entry) = entry.filter(|entry| Some(entry.version) != self.directory.borrow().version) {
            let (Stored { revision, zones }, version) =
                (crate::record::decode(KEY, &entry.value)?, Some(entry.version));
            let zones = zones.into_iter().map(|(name, record)| {
                let prefix = format!("zone/{:016x}/", record.id);
                (name.clone(), Arc::new(Zone { name, record, listed_in: version, prefix }))
            });
            let read = Arc::new(Directory { revision, version, zones: zones.collect() });
            self.directory.send_if_modified(|known| {
                let is_newer = revision > known.revision;
                if is_newer {
                    *known = read;
                }
                is_newer
            });
        }
        Ok(self.directory.borrow().clone())
    }

    /// Fails if what was just read of `zone` may have been read through an old directory.
    pub(super) async fn confirm(&self, zone: &Zone) -> Result<()> {
        if self.reload().await?.version == zone.listed_in { Ok(()) } else { Err(Failure::Stale) }
    }

    /// Has `change` edit the stored directory, unless it says that there is nothing to change.
    pub(super) async fn edit(&self, change: impl Fn(&mut Records) -> bool) -> Result<Arc<Directory>> {
        loop {
            let before = self.reload().await?;
            let mut records = before.zones.iter().map(|(name, zone)| (name.clone(), zone.record.clone())).collect();
            if !change(&mut records) {
                return Ok(before);
            }
            let write = (KEY.to_owned(), set_json(&Stored { revision: before.revision + 1, zones: records }));
            match self.submit(Change::Apply(self.effects(vec![(KEY.to_owned(), before.version)], vec![write]))).await {
                Ok(_) => return self.reload().await,
                Err(Failure::Stale) => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    pub(super) async fn create(&self, name: &str) -> Result<Arc<Zone>> {
        check_zone_name(name)?;
        let _one_at_a_time = self.creating.lock().await;
        loop {
            let directory = self.reload().await?;
            let (namesake, is_full) = (directory.zones.get(name), directory.zones.len() >= self.max_zones);
            let in_the_way = || directory.zones.values().find(|zone| is_full && zone.record.is_clearing);
            match namesake.or_else(in_the_way) {
                Some(zone) if zone.record.is_clearing => self.finish_clearing(zone).await?,
                Some(zone) => return Ok(zone.clone()),
                None if is_full => {
                    return Err(Failure::Full(format!(
                        "zone {} cannot be made, since the limit of {} zones is reached; clear one, or raise \
                         --dropzone-max-zones",
                        quoted(name),
                        self.max_zones
                    )));
                }
                None => self.add(name, &directory).await?,
            }
        }
    }

    /// Gives a zone the first free slot, unless another node is quicker.
    async fn add(&self, name: &str, directory: &Directory) -> Result<()> {
        let is_free = |slot: &usize| directory.zones.values().all(|zone| zone.record.slot != *slot);
        let slot = (1..=directory.zones.len()).find(is_free).unwrap_or(directory.zones.len() + 1);
        let queue = self.declared_queue(&slot_queue(slot)).await?.id();
        let record = Record { id: rand::random(), slot, queue, metrics: Metrics::default(), is_clearing: false };
        let add = |records: &mut Records| {
            let fits = records.len() < self.max_zones && records.values().all(|other| other.slot != slot);
            fits && records.insert(name.to_owned(), record.clone()).is_none()
        };
        if self.edit(add).await?.zones.get(name).is_some_and(|zone| zone.record.id == record.id) {
            tracing::info!(zone = ?name, queue = slot_queue(slot), "made a drop zone");
        }
        Ok(())
    }

    /// One of the bridge's own queues, which is declared if need be.
    pub async fn declared_queue(&self, name: &str) -> Result<Arc<Queue>> {
        let (namespace, name): (_, Name) = (&self.scope.namespace, name.parse()?);
        match self.engine.jobs.queue(namespace, &name).await {
            Err(Error::NotFound(_)) => {
                let declaring = self.engine.queues.set_overrides(namespace, &name, QueueSettings::default());
                Ok(Actor::part(crate::dropzone::NAME).perform(declaring).await?.queue)
            }
            found => Ok(found?),
        }
    }

    pub async fn set_metrics(&self, name: &str, metrics: Metrics) -> Result<()> {
        self.with_zone(name, |zone| async move {
            let set = |records: &mut Records| {
                let record = records.get_mut(name).filter(|record| !record.is_clearing);
                record.is_some_and(|record| std::mem::replace(&mut record.metrics, metrics) != metrics)
            };
            self.edit(set).await?;
            self.known(name).filter(|now| now.record.id == zone.record.id).map(drop).ok_or(Failure::Stale)
        })
        .await
    }
}
