//! The keys that this node holds, and where it has them from. Any of them opens; one seals.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    str::FromStr,
};

use parking_lot::RwLock;
use secrecy::zeroize::Zeroizing;
use tempfile::{NamedTempFile, PersistError};
use wharfie_model::{
    BadInput,
    secret::{ExposeSecret, Secret},
    text,
};

use super::SecretsKey;
use crate::{Error, Result};

/// One key or more. As text they are parted by commas or line breaks.
#[derive(Clone)]
pub struct SecretsKeys(pub(super) Vec<SecretsKey>);

impl SecretsKeys {
    /// Writes them to a private file that does not exist yet.
    pub fn save_as_new(&self, path: &Path) -> Result<()> {
        write(&self.0, path, |file, path| file.persist_noclobber(path))?;
        tracing::info!("the key for secrets is in {}; back it up apart from the database", path.display());
        Ok(())
    }
}

impl FromStr for SecretsKeys {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let mut keys = Vec::<SecretsKey>::new();
        for part in text.trim_start_matches('\u{feff}').split([',', '\n']).filter(|part| !part.trim().is_empty()) {
            let key: SecretsKey = part.parse()?;
            if keys.iter().all(|known| known.id() != key.id()) {
                keys.push(key);
            }
        }
        if keys.is_empty() { text.parse().map(|key| Self(vec![key])) } else { Ok(Self(keys)) }
    }
}

/// Where a node has its keys from.
#[derive(Clone, Default)]
pub enum KeySource {
    /// Nowhere, so no secret can be stored.
    #[default]
    None,
    /// The settings.
    Given(SecretsKeys),
    /// The operator's file, which is followed and never written.
    File(PathBuf),
    /// A file that the node keeps, and generates keys for. Only a node that shares its store with none may.
    Generated(PathBuf),
}

pub(super) struct Keyring {
    pub source: KeySource,
    ring: RwLock<Ring>,
}

#[derive(Default)]
struct Ring {
    keys: Vec<SecretsKey>,
    sealing: Option<SecretsKey>,
}

impl Keyring {
    /// Reads the source. Nothing seals until a key is chosen.
    pub fn open(source: KeySource) -> Result<Self> {
        let keys = match &source {
            // A link to a volume that is not mounted yet is a key that exists.
            KeySource::Generated(path) if !path.is_symlink() && path.try_exists().is_ok_and(|it| !it) => Vec::new(),
            source => source.read()?,
        };
        Ok(Self { source, ring: RwLock::new(Ring { keys, sealing: None }) })
    }

    pub fn all(&self) -> Vec<SecretsKey> {
        self.ring.read().keys.clone()
    }

    pub fn ids(&self) -> Vec<String> {
        self.ring.read().keys.iter().map(|key| key.id().to_owned()).collect()
    }

    pub fn find(&self, id: &str) -> Option<SecretsKey> {
        self.ring.read().keys.iter().find(|key| key.id() == id).cloned()
    }

    pub fn sealing(&self) -> Option<SecretsKey> {
        self.ring.read().sealing.clone()
    }

    /// Seals with the key of this `id` from now on. Says whether it is held.
    pub fn seal_with(&self, id: &str) -> bool {
        self.find(id).map(|key| self.ring.write().sealing = Some(key)).is_some()
    }

    pub fn replace(&self, keys: Vec<SecretsKey>) {
        self.ring.write().keys = keys;
    }
}

impl KeySource {
    pub(super) fn file(&self) -> Option<&Path> {
        if let Self::File(path) | Self::Generated(path) = self { Some(path) } else { None }
    }

    pub(super) fn read(&self) -> Result<Vec<SecretsKey>> {
        let path = match self {
            Self::None => return Ok(Vec::new()),
            Self::Given(keys) => return Ok(keys.0.clone()),
            Self::File(path) | Self::Generated(path) => path,
        };
        let read = || {
            let bytes = Zeroizing::new(fs::read(path)?);
            text::read("it", &bytes).map_err(io::Error::other)?.parse().map_err(io::Error::other)
        };
        let SecretsKeys(keys) = read().map_err(|error| {
            Error::Conflict(format!("cannot read the secrets key from {}: {error}", path.display()))
        })?;
        Ok(keys)
    }
}

/// The text of a file that holds `keys`.
pub(super) fn file_text(keys: &[SecretsKey]) -> Secret {
    String::from_iter(keys.iter().map(|key| key.text() + "\n")).into()
}

/// Replaces a file of keys.
pub(super) fn save(keys: &[SecretsKey], path: &Path) -> Result<()> {
    write(keys, path, |file, path| file.persist(path))
}

/// Writes the whole file or none of it, and syncs it: no secret may outlive its key in a power cut.
fn write(
    keys: &[SecretsKey],
    path: &Path,
    persist: fn(NamedTempFile, &Path) -> Result<File, PersistError>,
) -> Result<()> {
    let save = || {
        // A link is kept, since its target is what the operator backs up.
        let path = if path.is_symlink() { path.canonicalize()? } else { path.to_owned() };
        let folder = path.parent().unwrap_or(&path);
        // A temporary file is private from its first moment.
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(file_text(keys).expose_secret().as_bytes())?;
        file.as_file().sync_all()?;
        persist(file, &path)?;
        File::open(folder)?.sync_all()
    };
    save().map_err(|error| Error::Internal(format!("cannot write the secrets key to {}: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_parted_by_commas_or_lines_and_one_bad_one_spoils_all() {
        let [a, b] = ["a", "b"].map(|digit| digit.repeat(64));
        for text in [format!("{a}, {b}"), format!("\u{feff}{a}\r\n{b}\r\n\r\n"), format!("{a},{b},{a},")] {
            assert_eq!(file_text(&text.parse::<SecretsKeys>().unwrap().0).expose_secret(), format!("{a}\n{b}\n"));
        }
        for text in [String::new(), ",".into(), format!("{a},{}", &b[1..]), format!("{a}{b}")] {
            assert!(text.parse::<SecretsKeys>().is_err());
        }
    }
}
