//! References. Each has two keys, which change together: a small card for quotas and listings, and its text.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use wharfie_model::{
    BadInput,
    change::Ceiling,
    quoted,
    state::{Version, Write},
    time::Time,
};

use super::{Failure, Result, Step, Zone, Zones, set, set_json, size_of_text};

const CARDS: &str = "references/card/";
pub(super) const COUNT_KEY: &str = "references/count";
pub(super) const SIZE_KEY: &str = "references/size";
const TEXTS: &str = "references/text/";
const KEY_BYTES: usize = 900;

#[derive(Serialize, Deserialize)]
struct Card {
    size: i64,
    expires: Option<Time>,
}

/// A reference's place in its zone, and what was found there.
struct Slot {
    card_key: String,
    text_key: String,
    card: Option<Card>,
    version: Option<Version>,
}

impl Slot {
    fn is_live(&self, now: Time) -> bool {
        self.card.as_ref().is_some_and(|card| card.expires.is_none_or(|expiry| expiry > now))
    }

    /// The step that puts `new` in place of what was found.
    fn replace(self, zone: &Zone, new: Option<(Card, Bytes)>) -> Step {
        let count = i64::from(new.is_some()) - i64::from(self.card.is_some());
        let size = new.as_ref().map_or(0, |(card, _)| card.size) - self.card.map_or(0, |card| card.size);
        let (card, text) = new.map_or((Write::Delete, Write::Delete), |(card, text)| (set_json(&card), set(text)));
        let writes = vec![
            (self.card_key.clone(), card),
            (zone.key(COUNT_KEY), Write::Add(count)),
            (zone.key(SIZE_KEY), Write::Add(size)),
            (self.text_key, text),
        ];
        Step { read: Some((self.card_key, self.version)), writes, ..Step::default() }
    }
}

fn check_key(key: &str) -> Result<(), BadInput> {
    if key.len() <= KEY_BYTES {
        return Ok(());
    }
    Err(BadInput::Invalid(format!("the reference's key is over {KEY_BYTES} bytes; shorten it")))
}

impl Zones {
    async fn slot(&self, zone: &Zone, key: &str) -> Result<Slot> {
        let (card_key, text_key) = (zone.key(CARDS) + key, zone.key(TEXTS) + key);
        let (card, version) = self.read(&card_key).await?;
        Ok(Slot { card_key, text_key, card, version })
    }

    pub async fn set_reference(&self, name: &str, key: &str, text: &Bytes, expires: Option<Time>) -> Result<()> {
        check_key(key)?;
        let size = size_of_text(text);
        self.with_zone(name, |zone| async move {
            let (slot, metrics) = (self.slot(&zone, key).await?, &zone.record.metrics);
            // The protocol refuses even an overwrite once the count has reached its quota.
            let by_count = Ceiling { write: 1, most: metrics.max_references_count - i64::from(slot.card.is_some()) };
            let by_size = Ceiling { write: 2, most: metrics.max_reference_size };
            let step = slot.replace(&zone, Some((Card { size, expires }, text.clone())));
            let (quota, most) = match self.commit(&zone, Step { ceilings: vec![by_size, by_count], ..step }).await? {
                Some(ceiling) if ceiling == by_size => ("MaxReferenceSize", metrics.max_reference_size),
                Some(_) => ("MaxReferencesCount", metrics.max_references_count),
                None => {
                    self.note(&zone, |notes, now| notes.last_set_reference = Some(now));
                    return Ok(());
                }
            };
            self.note(&zone, |notes, _| notes.failed_reference_sets += 1);
            let name = quoted(name);
            Err(Failure::Full(format!(
                "zone {name} has no room: its {quota} is {most}; drop references, or raise its metrics"
            )))
        })
        .await
    }

    /// A reference's text. One that has expired is removed.
    pub async fn reference(&self, name: &str, key: &str) -> Result<Option<Bytes>> {
        check_key(key)?;
        self.with_zone(name, |zone| async move {
            let slot = self.slot(&zone, key).await?;
            if slot.is_live(self.engine.bridges.now()) {
                let text = self.engine.bridges.state(&self.scope, &slot.text_key).await?;
                let text = text.filter(|text| Some(text.version) == slot.version).ok_or(Failure::Stale)?;
                self.confirm(&zone).await?;
                self.note(&zone, |notes, now| notes.last_get_reference = Some(now));
                return Ok(Some(text.value));
            }
            if slot.card.is_none() {
                return self.confirm(&zone).await.map(|()| None);
            }
            self.commit(&zone, slot.replace(&zone, None)).await?;
            self.note(&zone, |notes, _| notes.expired_references += 1);
            Ok(None)
        })
        .await
    }

    /// Says whether there is such a zone. Unlike the rest, it makes none.
    pub async fn drop_reference(&self, name: &str, key: &str) -> Result<bool> {
        check_key(key)?;
        loop {
            self.reload().await?;
            let Some(zone) = self.known(name) else { return Ok(false) };
            match self.commit(&zone, self.slot(&zone, key).await?.replace(&zone, None)).await {
                Ok(_) => {
                    self.note(&zone, |notes, now| notes.last_set_reference = Some(now));
                    return Ok(true);
                }
                Err(Failure::Stale) => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    /// The keys of the references that have not expired.
    pub async fn references(&self, name: &str) -> Result<Vec<String>> {
        self.with_zone(name, |zone| async move {
            let (mut live, now) = (Vec::new(), self.engine.bridges.now());
            for key in self.names_under(&zone.key(CARDS)).await? {
                if self.slot(&zone, &key).await?.is_live(now) {
                    live.push(key);
                }
            }
            self.confirm(&zone).await.map(|()| live)
        })
        .await
    }
}
