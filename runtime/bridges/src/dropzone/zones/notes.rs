//! A zone's statistics. What no quota rests on is noted in memory, and stored a moment later.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wharfie_model::time::Time;

use super::{Failure, Metrics, Result, Step, Zone, Zones, payloads, references, set_json};

const KEY: &str = "notes";
/// A client may use a new recipient for each payload, so only the first are remembered.
const MOST_RECIPIENTS: usize = 100;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub failed_dropoffs: u64,
    pub failed_reference_sets: u64,
    pub expired_payloads: u64,
    pub expired_references: u64,
    pub last_dropoff: Option<Time>,
    pub last_pickup: Option<Time>,
    pub last_get_reference: Option<Time>,
    pub last_set_reference: Option<Time>,
    /// Those that are listed even when nothing waits for them.
    recipients: BTreeSet<String>,
}

impl Notes {
    pub(super) fn meet(&mut self, recipient: &str) {
        if self.recipients.len() < MOST_RECIPIENTS && !self.recipients.contains(recipient) {
            self.recipients.insert(recipient.to_owned());
        }
    }

    fn add(&mut self, more: &Self) {
        self.failed_dropoffs += more.failed_dropoffs;
        self.failed_reference_sets += more.failed_reference_sets;
        self.expired_payloads += more.expired_payloads;
        self.expired_references += more.expired_references;
        self.last_dropoff = self.last_dropoff.max(more.last_dropoff);
        self.last_pickup = self.last_pickup.max(more.last_pickup);
        self.last_get_reference = self.last_get_reference.max(more.last_get_reference);
        self.last_set_reference = self.last_set_reference.max(more.last_set_reference);
        more.recipients.iter().for_each(|recipient| self.meet(recipient));
    }
}

pub struct Statistics {
    pub metrics: Metrics,
    pub notes: Notes,
    /// How many payloads wait for each.
    pub recipients: BTreeMap<String, u64>,
    pub payload_count: i64,
    pub payload_size: i64,
    pub reference_count: i64,
    pub reference_size: i64,
}

impl Zones {
    /// Has `write` add to a zone's notes, given the time.
    pub(super) fn note(&self, zone: &Zone, write: impl FnOnce(&mut Notes, Time)) {
        let now = self.engine.bridges.now();
        write(self.notes.lock().entry(zone.record.id).or_default(), now);
    }

    /// Adds this node's notes on a zone to the stored ones, and gives the sum.
    pub(super) async fn flush_notes(&self, zone: &Zone) -> Result<Notes> {
        let _one_at_a_time = self.flushing.lock().await;
        let key = zone.key(KEY);
        let (stored, version) = self.read::<Notes>(&key).await?;
        let mut sum = stored.unwrap_or_default();
        let unstored = self.notes.lock().remove(&zone.record.id);
        let Some(unstored) = unstored.filter(|notes| *notes != Notes::default()) else { return Ok(sum) };
        sum.add(&unstored);
        let step = Step { read: Some((key.clone(), version)), writes: vec![(key, set_json(&sum))], ..Step::default() };
        let stored = self.commit(zone, step).await;
        stored.map(|_| sum).inspect_err(|_| self.note(zone, |notes, _| notes.add(&unstored)))
    }

    /// For a node that stops. Notes that cannot be stored are given up.
    pub async fn flush_all_notes(&self) {
        let directory = self.directory.borrow().clone();
        for name in directory.zones.keys() {
            while let Some(zone) = self.known(name)
                && let Err(Failure::Stale) = self.flush_notes(&zone).await
            {}
        }
    }

    pub async fn statistics(&self, name: &str) -> Result<Statistics> {
        self.with_zone(name, |zone| async move {
            self.audit(&zone).await?;
            let notes = self.flush_notes(&zone).await?;
            let payload_count = self.counter(&zone.key(payloads::COUNT_KEY)).await?.max(0);
            let addressed = self.engine.bridges.ready_by_tag(zone.record.queue, payloads::RECIPIENT_TAG).await?;
            let general = payload_count.unsigned_abs().saturating_sub(addressed.iter().map(|(_, count)| count).sum());
            let mut recipients = BTreeMap::from_iter(notes.recipients.iter().map(|name| (name.clone(), 0)));
            recipients.extend(addressed.into_iter().chain([(payloads::GENERAL.to_owned(), general)]));
            let statistics = Statistics {
                metrics: zone.record.metrics,
                notes,
                recipients,
                payload_count,
                payload_size: self.counter(&zone.key(payloads::SIZE_KEY)).await?.max(0),
                reference_count: self.counter(&zone.key(references::COUNT_KEY)).await?,
                reference_size: self.counter(&zone.key(references::SIZE_KEY)).await?,
            };
            self.confirm(&zone).await.map(|()| statistics)
        })
        .await
    }
}
