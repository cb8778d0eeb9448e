//! Paths in the settings file.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de::Error};

/// Refuses an empty path, as a flag does. It would stand for the settings file's own folder.
pub fn named<'de, D: Deserializer<'de>>(setting: D) -> Result<Option<PathBuf>, D::Error> {
    let path = PathBuf::deserialize(setting)?;
    if path.as_os_str().is_empty() {
        return Err(D::Error::custom("the path is empty; name a file or folder, or leave the setting out"));
    }
    Ok(Some(path))
}
