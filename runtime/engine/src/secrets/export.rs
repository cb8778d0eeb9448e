//! Giving out the keys, for a backup.

use wharfie_model::secret::ExposeSecret;

use super::{Secrets, keyring::file_text};

impl Secrets {
    /// The id of the key that this node seals with, and the text of a file that holds all of its keys.
    pub(crate) fn export_key(&self) -> Option<(String, String)> {
        let keys = &self.vault.keys;
        keys.sealing().map(|key| (key.id().to_owned(), file_text(&keys.all()).expose_secret().to_owned()))
    }
}
