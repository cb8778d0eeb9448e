//! Storing a version's component and manifest.

use bytes::Bytes;
use sha2::{Digest, Sha256};
use wharfie_model::change::{ArtifactPart, Change};
use wharfie_store::Store;

use crate::{Error, Result};

/// Files are stored in parts of this size, each in a commit of its own.
const PART_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct File {
    pub digest: String,
    pub bytes: Bytes,
}

impl File {
    pub async fn of(bytes: Bytes) -> Result<Self> {
        let hashing = tokio::task::spawn_blocking(move || Self { digest: hex::encode(Sha256::digest(&bytes)), bytes });
        hashing.await.map_err(Error::internal)
    }

    pub async fn is_in(&self, store: &Store) -> Result<bool> {
        Ok(store.artifact_parts(&self.digest).await? == self.bytes.len().div_ceil(PART_BYTES))
    }

    pub async fn write_to(&self, store: &Store) -> Result<()> {
        for (index, part) in (0..).zip(self.bytes.chunks(PART_BYTES)) {
            let part = ArtifactPart { digest: self.digest.clone(), index, bytes: self.bytes.slice_ref(part) };
            store.commit(Change::Artifact(Box::new(part))).await??;
        }
        Ok(())
    }
}
