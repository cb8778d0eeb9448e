//! Giving out the key, for a backup.

use super::Secrets;

impl Secrets {
    /// The id of this node's key, and the text of a file that holds it.
    pub(crate) fn export_key(&self) -> Option<(String, String)> {
        self.vault.key.as_ref().map(|key| (key.id(), format!("{}\n", key.text())))
    }
}
