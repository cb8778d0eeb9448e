//! The settings for blobs.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use serde::Deserialize;
use wharfie_engine::BlobSettings;
use wharfie_model::time::Period;
use wharfie_store::Objects;

use super::places;

/// Flags and variables, or the `[blobs]` table of the settings file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BlobOptions {
    /// Where blobs are kept: a folder, s3://BUCKET/PREFIX or az://CONTAINER/PREFIX [default on SQLite: in the data folder]
    #[arg(id = "blobs", long, env = "WHARFIE_BLOBS", value_name = "DIR|URL")]
    #[serde(deserialize_with = "places::named")]
    location: Option<PathBuf>,
    /// How long a blob outlives the last job or state key that named it [default: 15m]
    #[arg(id = "blobs_grace", long = "blobs-grace", env = "WHARFIE_BLOBS_GRACE", value_name = "DURATION")]
    grace: Option<Period>,
}

fn as_url(location: &Path) -> Option<&str> {
    location.to_str().filter(|text| text.contains("://"))
}

/// Opens a folder, which is created if need be, or a URL.
pub fn blob_store(place: &Path) -> Result<Objects> {
    Ok(as_url(place).map_or_else(|| Objects::in_folder(place), Objects::at_url)?)
}

/// False for a folder that is yet to be created.
pub fn blob_store_exists(place: &Path) -> bool {
    as_url(place).is_some() || place.is_dir()
}

impl BlobOptions {
    pub fn at(location: Option<PathBuf>) -> Self {
        Self { location, grace: None }
    }

    /// Where they are on SQLite.
    pub fn location(&self, data: &Path) -> PathBuf {
        self.location.clone().unwrap_or_else(|| data.join("blobs"))
    }

    /// Lays these over the `file`'s, whose relative paths start from `file_folder`.
    pub fn over(self, file: Self, file_folder: &Path) -> Self {
        let from_file =
            file.location.map(|place| if as_url(&place).is_some() { place } else { file_folder.join(place) });
        Self { location: self.location.or(from_file), grace: self.grace.or(file.grace) }
    }

    /// Called once the data folder exists and the store is open. `is_shared` if that is PostgreSQL.
    pub fn open(&self, data: &Path, is_shared: bool) -> Result<BlobSettings> {
        let grace = self.grace.map_or(BlobSettings::DEFAULT_GRACE, |grace| grace.0);
        ensure!(
            !grace.is_zero(),
            "--blobs-grace is 0, so a blob could go while an attempt reads it; leave it out for 15m"
        );
        // One node's own folder would hold blobs that the others cannot read.
        let objects = (self.location.is_some() || !is_shared).then(|| blob_store(&self.location(data)));
        Ok(BlobSettings { objects: objects.transpose()?, grace })
    }
}
