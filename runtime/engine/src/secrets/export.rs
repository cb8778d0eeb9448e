//! Giving out the keys, for a backup.

use std::collections::BTreeSet;

use wharfie_model::secret::ExposeSecret;

use super::{KeyRotation, Secrets, keyring::file_text};
use crate::Result;

/// The keys that go with a snapshot.
pub(crate) struct SnapshotKeys {
    /// The ids of those that something in it may need.
    pub ids: Vec<String>,
    /// The text of a file that holds all of this node's, if it has any.
    pub text: Option<String>,
}

impl Secrets {
    /// Takes `snapshot`, and looks at the keys on both sides of it, since a rotation may begin or end meanwhile.
    pub(crate) async fn keys_around<T>(
        &self,
        rotation: &KeyRotation,
        snapshot: impl Future<Output = Result<T>>,
    ) -> Result<(T, SnapshotKeys)> {
        let keys = &self.vault.keys;
        let mut held = keys.all();
        let statuses = if held.len() > 1 { rotation.keys().await? } else { Vec::new() };
        let mut ids = BTreeSet::from_iter(statuses.into_iter().filter(|key| key.is_needed()).map(|key| key.id));
        let taken = snapshot.await?;
        ids.extend(self.choice().await?.0.map(|choice| choice.sealing));
        ids.extend(keys.sealing().map(|key| key.id().to_owned()));
        let now_held = keys.all();
        held.retain(|key| now_held.iter().all(|other| other.id() != key.id()));
        let held = [now_held, held].concat();
        let text = (!held.is_empty()).then(|| file_text(&held).expose_secret().to_owned());
        Ok((taken, SnapshotKeys { ids: ids.into_iter().collect(), text }))
    }
}
