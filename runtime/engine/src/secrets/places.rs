//! Values that the engine seals for itself, such as customers' tokens.

use wharfie_model::{definition::SealedSecret, name::Name, secret::Secret};

use super::{Secrets, no_key};
use crate::Result;

impl Secrets {
    /// Seals a value that opens only with the same `place`.
    pub(crate) fn seal_at(&self, place: &str, value: &Secret) -> Result<SealedSecret> {
        let (within, name) = binding(place);
        // Unlike a secret, a renewed token cannot be given again, so other nodes' keys are no reason to refuse.
        self.vault.keys.sealing().ok_or_else(no_key)?.seal(&within, &name, value, self.store.now())
    }

    pub(crate) fn open_at(&self, place: &str, sealed: &SealedSecret) -> Option<Secret> {
        let (within, name) = binding(place);
        self.vault.open(&within, &name, sealed)
    }

    /// The same value under the key that seals now, if one of `retired` has sealed it.
    pub(crate) fn resealed_at(&self, retired: &[String], place: &str, sealed: &SealedSecret) -> Option<SealedSecret> {
        let (within, name) = binding(place);
        self.resealed(retired, (&within, &name), sealed)
    }
}

/// No namespace starts with a dot, so no such value can pass for a secret.
fn binding(place: &str) -> (String, Name) {
    (format!(".{place}"), Name::default_namespace())
}
