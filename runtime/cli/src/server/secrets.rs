//! The settings for secrets: where their key comes from, and the values that are given directly.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde::Deserialize;
use wharfie_engine::{KeySource, SecretSources, SecretsKeys};
use wharfie_model::secret::{self, SecretValues};

use super::places;

const KEY_VARIABLE: &str = "WHARFIE_SECRETS_KEY";
const VALUE_PREFIX: &str = "WHARFIE_SECRET_";
/// The generated key's file in the data folder.
pub const KEY_FILE: &str = "secrets-key";

/// Flags and variables, or the `[secrets]` table of the settings file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretOptions {
    /// A file with the 64 hex digits that encrypt secrets, or several keys a line each, in place of
    /// WHARFIE_SECRETS_KEY [default: on SQLite, generated in the data folder]
    #[arg(long, env = "WHARFIE_SECRETS_KEY_FILE", value_name = "FILE")]
    #[serde(rename = "key_file", deserialize_with = "places::named")]
    secrets_key_file: Option<PathBuf>,
    /// A folder with a file for each secret, followed while the server runs
    #[arg(long, env = "WHARFIE_SECRETS_DIR", value_name = "DIR")]
    #[serde(rename = "dir", deserialize_with = "places::named")]
    secrets_dir: Option<PathBuf>,
    /// Delete the stored secrets that need the key with this id, because it is lost for good
    #[arg(long, env = "WHARFIE_LOST_SECRETS_KEY", value_name = "ID")]
    #[serde(skip)]
    lost_secrets_key: Option<String>,
}

impl SecretOptions {
    /// Lays these over the `file`'s, whose relative paths start from `file_folder`.
    pub fn over(self, file: Self, file_folder: &Path) -> Self {
        let files_key = file.secrets_key_file.filter(|_| env::var_os(KEY_VARIABLE).is_none());
        Self {
            secrets_key_file: self.secrets_key_file.or(files_key.map(|path| file_folder.join(path))),
            secrets_dir: self.secrets_dir.or(file.secrets_dir.map(|path| file_folder.join(path))),
            lost_secrets_key: self.lost_secrets_key,
        }
    }

    /// Called once the data folder exists and the store is open. `is_shared` if that is PostgreSQL.
    pub fn open(&self, data: &Path, is_shared: bool) -> Result<SecretSources> {
        let keys = match (env::var_os(KEY_VARIABLE), &self.secrets_key_file) {
            (Some(_), Some(_)) => bail!("both {KEY_VARIABLE} and --secrets-key-file give a key; keep one"),
            (Some(text), None) => KeySource::Given(text.to_string_lossy().parse().context(KEY_VARIABLE)?),
            (None, Some(path)) => KeySource::File(path.clone()),
            // Each node would generate its own.
            (None, None) if is_shared => KeySource::None,
            (None, None) => KeySource::Generated(data.join(KEY_FILE)),
        };
        let (lost_key, folder) = (self.lost_secrets_key.clone(), self.secrets_dir.clone());
        Ok(SecretSources { keys, lost_key, environment: from_environment()?, folder })
    }
}

fn from_environment() -> Result<SecretValues> {
    let mut values = SecretValues::new();
    for (variable, value) in env::vars_os() {
        let variable = variable.to_string_lossy();
        let Some(name) = variable.strip_prefix(VALUE_PREFIX) else { continue };
        let place = || format!("cannot use {variable}");
        values.insert(name.parse().with_context(place)?, secret::read(value.as_encoded_bytes()).with_context(place)?);
    }
    Ok(values)
}

/// Writes the keys in `text` to a file that does not exist yet.
pub fn save_key(text: &str, path: &Path) -> Result<()> {
    Ok(text.parse::<SecretsKeys>()?.save_as_new(path)?)
}
