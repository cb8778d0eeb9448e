//! The keys that sign links. A link cannot be signed anew, so the store is told how long each key's links last.

use std::{collections::BTreeMap, time::Duration};

use wharfie_model::{change::Change, limits::PAGE_ENTRIES, time::Time};

use super::{
    Secrets,
    choice::{scope, set},
};
use crate::Result;

const PURPOSE: &str = "blob links";
const PREFIX: &str = "links/";
/// What is stored runs this far ahead, so that most links cost no write.
const MARGIN: Duration = Duration::from_secs(60);

/// The key that this node last signed with, and until when the store knows that its links may last.
pub(super) type Horizon = tokio::sync::Mutex<Option<(String, Time)>>;

impl Secrets {
    /// The key for a link that lasts until `expires_at`, if this node has any.
    pub(crate) async fn key_to_sign_link(&self, expires_at: Time) -> Result<Option<[u8; 32]>> {
        let mut horizon = self.link_horizon.lock().await;
        let Some(key) = self.vault.keys.sealing() else { return Ok(None) };
        if horizon.as_ref().is_none_or(|(id, until)| id != key.id() || *until < expires_at) {
            let (until, name) = (expires_at + MARGIN, format!("{PREFIX}{}/{}", key.id(), self.store.node_id()));
            self.store.commit(Change::write(scope(), name, set(&(), Some(until.since(self.store.now())))?)).await??;
            *horizon = Some((key.id().to_owned(), until));
        }
        Ok(Some(key.derive(PURPOSE)))
    }

    /// The keys that a link may have been signed with.
    pub(crate) fn keys_of_links(&self) -> Vec<[u8; 32]> {
        self.vault.keys.all().iter().map(|key| key.derive(PURPOSE)).collect()
    }

    /// For each key, the time by which all links that it signed have expired.
    pub(super) async fn link_horizons(&self) -> Result<BTreeMap<String, Time>> {
        let (scope, mut horizons, mut after) = (scope(), BTreeMap::<String, Time>::new(), None::<String>);
        loop {
            let page = self.store.state_keys(&scope, PREFIX, after.as_deref(), PAGE_ENTRIES).await?;
            let entries = self.store.states(&Vec::from_iter(page.keys.iter().map(|name| (&scope, &**name)))).await?;
            for (name, entry) in page.keys.iter().zip(entries) {
                if let (Some(id), Some(until)) = (name.split('/').nth(1), entry.and_then(|entry| entry.expires_at)) {
                    horizons.entry(id.to_owned()).and_modify(|known| *known = until.max(*known)).or_insert(until);
                }
            }
            if page.next.is_none() {
                return Ok(horizons);
            }
            after = page.next;
        }
    }
}
