//! The settings for secrets: where their key comes from, and the values that are given directly.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde::Deserialize;
use wharfie_engine::{SecretSources, SecretsKey};
use wharfie_model::secret::{self, SecretValues};

const KEY_VARIABLE: &str = "WHARFIE_SECRETS_KEY";
const VALUE_PREFIX: &str = "WHARFIE_SECRET_";
/// The generated key's file in the data folder.
pub const KEY_FILE: &str = "secrets-key";

/// Flags and variables, or the `[secrets]` table of the settings file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretOptions {
    /// A file with the 64 hex digits that encrypt secrets, in place of WHARFIE_SECRETS_KEY [default: on SQLite,
    /// generated in the data folder]
    #[arg(long, env = "WHARFIE_SECRETS_KEY_FILE", value_name = "FILE")]
    #[serde(rename = "key_file")]
    secrets_key_file: Option<PathBuf>,
    /// A folder with a file for each secret, followed while the server runs
    #[arg(long, env = "WHARFIE_SECRETS_DIR", value_name = "DIR")]
    #[serde(rename = "dir")]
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
        let mut sources = SecretSources {
            lost_key: self.lost_secrets_key.clone(),
            environment: from_environment()?,
            folder: self.secrets_dir.clone(),
            ..SecretSources::default()
        };
        let generated = data.join(KEY_FILE);
        sources.key = match (env::var_os(KEY_VARIABLE), &self.secrets_key_file) {
            (Some(_), Some(_)) => bail!("both {KEY_VARIABLE} and --secrets-key-file give a key; keep one"),
            (Some(text), None) => Some(text.to_string_lossy().parse().context(KEY_VARIABLE)?),
            (None, Some(path)) => Some(read_key(path)?),
            // Each node would generate its own.
            (None, None) if is_shared => None,
            // A link to a volume that is not mounted yet is a key that exists.
            (None, None) if generated.is_symlink() || generated.try_exists()? => Some(read_key(&generated)?),
            (None, None) => {
                let text = hex::encode(rand::random::<[u8; 32]>());
                let key = text.parse()?;
                sources.save_new_key = Some(Box::new(move || save_key(&text, &generated)));
                Some(key)
            }
        };
        Ok(sources)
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

fn read_key(path: &Path) -> Result<SecretsKey> {
    let place = || format!("cannot read the secrets key from {}", path.display());
    fs::read_to_string(path).with_context(place)?.parse().with_context(place)
}

pub fn save_key(text: &str, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let save = || {
        // A temporary file is private from its first moment, and a crash cannot leave half a key.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{text}")?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        // No secret may outlive its key in a power cut.
        File::open(folder)?.sync_all()
    };
    save().map_err(|error| io::Error::other(format!("cannot write the secrets key to {}: {error}", path.display())))?;
    tracing::info!("the key for secrets is in {}; back it up apart from the database", path.display());
    Ok(())
}
