//! Removes the components and manifests of deploys that a crash cut off.

use std::time::Duration;

use tokio::time::sleep;
use wharfie_model::name::Name;
use wharfie_store::Store;

use crate::{Result, definitions::Definitions};

const EVERY: Duration = Duration::from_secs(3600);

pub(super) async fn run(store: &Store, definitions: &Definitions) {
    loop {
        if let Err(error) = remove(store, definitions).await {
            tracing::debug!("cannot remove the files of unfinished deploys: {error}");
        }
        sleep(EVERY).await;
    }
}

async fn remove(store: &Store, definitions: &Definitions) -> Result<()> {
    let mut lost = store.artifact_digests().await?;
    for known in definitions.refresh().await?.namespaces.values() {
        for version in known.versions() {
            lost.remove(&version.component);
            lost.remove(&version.manifest);
        }
    }
    if lost.is_empty() {
        return Ok(());
    }
    definitions.abandon_files(&Name::default_namespace(), &Vec::from_iter(lost)).await
}
