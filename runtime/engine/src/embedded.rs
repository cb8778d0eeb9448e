//! An engine in one folder with default settings, for programs that use it as a library.

use std::{fs::DirBuilder, os::unix::fs::DirBuilderExt, path::Path, time::Duration};

use wharfie_outbound::Outbound;
use wharfie_sandbox::{CompilerCommand, Sandbox};
use wharfie_store::{Clock, Location, NodeProfile, Objects, Store};

use crate::{BlobSettings, Engine, Error, Mounts, Result, SecretSources, Settings, Traces};

impl Engine {
    /// Starts an engine that keeps its SQLite database, blobs and compiled code in `folder`, and has no
    /// secrets or mounts. `main` must begin with [`crate::compile_if_asked`]. For other settings, see [`Self::start`].
    pub async fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let compiler = CompilerCommand::this_program().map_err(Error::internal)?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        created
            .map_err(|error| Error::internal(format!("cannot create the data folder {}: {error}", folder.display())))?;
        let profile = NodeProfile { release: env!("CARGO_PKG_VERSION").into(), ..NodeProfile::default() };
        let store = Store::open(&Location::Sqlite(folder.join("wharfie.db")), profile, Clock::default())
            .await
            .map_err(Error::internal)?;
        let sandbox = wharfie_sandbox::Settings { cache_dir: folder.join("cache"), compiler, memory_budget: None };
        let objects = Objects::in_folder(&folder.join("blobs")).map_err(Error::internal)?;
        let settings = Settings {
            data: folder.to_owned(),
            only_workers: None,
            outbound: Outbound::new(&wharfie_outbound::Settings::default()).map_err(Error::internal)?,
            secrets: SecretSources::default(),
            blobs: BlobSettings { objects: Some(objects), grace: BlobSettings::DEFAULT_GRACE },
            mounts: Mounts::default(),
            traces: Traces::default(),
        };
        Self::start(store, Sandbox::start(sandbox).map_err(Error::internal)?, settings).await
    }

    /// Drains, as [`Self::drain`] does, and closes the store.
    pub async fn close(self, grace: Duration) {
        self.drain(grace).await;
        self.store.close().await;
    }
}
