//! Which key seals. Nodes may hold their keys in any order and get them at any time, so the store says.

use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use wharfie_model::{
    name::{Name, Scope},
    state::{Version, Write},
    time::Time,
};

use super::{KeySource, Secrets, SecretsKey, SecretsKeys};
use crate::{Error, Result, swap::write_if_unchanged};

const CHOICE: &str = "choice";

/// The ids of the installation's keys.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Choice {
    pub sealing: String,
    pub since: Time,
    /// Those that sealed before. None of them is ever chosen again.
    pub retired: Vec<String>,
}

/// Where all that is known of the keys is kept.
pub(super) fn scope() -> Scope {
    Scope::of_server(Name::default_namespace(), "secrets-keys")
}

pub(super) fn set(value: &impl Serialize, expires_in: Option<Duration>) -> Result<Write> {
    let value = serde_json::to_vec(value).map_err(Error::internal)?;
    Ok(Write::Set { value: value.into(), expires_in })
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::Internal(format!("cannot read the record of keys: {error}")))
}

impl Secrets {
    /// Settles which key this node seals with as it starts, or refuses if it lacks the one that it should.
    pub(super) async fn adopt_key(&self, lost_key: Option<&str>) -> Result<()> {
        let keys = &self.vault.keys;
        loop {
            let (choice, seen) = self.choice().await?;
            if choice.as_ref().is_some_and(|choice| keys.seal_with(&choice.sealing)) {
                return Ok(());
            }
            let lacked = choice.as_ref().filter(|choice| Some(&*choice.sealing) != lost_key);
            if let Some(choice) = lacked.filter(|choice| !choice.retired.is_empty()) {
                return Err(self.lacks(&choice.sealing));
            }
            if let (KeySource::Generated(path), true) = (&keys.source, keys.all().is_empty()) {
                let first = SecretsKeys(vec![SecretsKey::random()]);
                first.save_as_new(path)?;
                keys.replace(first.0);
            }
            let Some(own) = self.keys_in_catalog().into_keys().next().or(keys.ids().pop()) else { return Ok(()) };
            keys.seal_with(&own);
            // Until a secret is stored, nodes with different keys can all start, and the first one's stands.
            let is_alone = self.store.nodes().await?.iter().all(|node| !node.is_up || node.id == self.store.node_id());
            let first = Choice { sealing: own, since: self.store.now(), retired: Vec::new() };
            if (lacked.is_some() && !is_alone) || self.choose(seen, &first).await? {
                return Ok(());
            }
        }
    }

    pub(super) async fn choice(&self) -> Result<(Option<Choice>, Option<Version>)> {
        let Some(entry) = self.store.state(&scope(), CHOICE).await? else { return Ok((None, None)) };
        Ok((Some(decode(&entry.value)?), Some(entry.version)))
    }

    /// Stores `choice`, unless the one that was `seen` has changed. Says whether it did.
    pub(super) async fn choose(&self, seen: Option<Version>, choice: &Choice) -> Result<bool> {
        write_if_unchanged(&self.store, scope(), CHOICE.into(), seen, set(choice, None)?).await
    }
}
