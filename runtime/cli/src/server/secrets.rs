//! The settings for secrets.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use serde::Deserialize;

/// Flags and variables, or the `[secrets]` table of the settings file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretOptions {}

impl SecretOptions {
    /// Lays these over the `file`'s, whose relative paths start from `file_folder`.
    pub fn over(self, _file: Self, _file_folder: &Path) -> Self {
        self
    }

    /// Called once the data folder exists and the store is open. `is_shared` if that is PostgreSQL.
    pub fn open(&self, _data: &Path, _is_shared: bool) -> Result<wharfie_engine::SecretSources> {
        Ok(Default::default())
    }
}
