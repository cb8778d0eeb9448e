//! Blobs.

#![allow(missing_docs, unused)]

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use wharfie_model::{
    blob::{Blob, BlobId},
    name::Name,
};
use wharfie_store::Store;

use crate::{Result, SecretsKey, definitions::Definitions};

/// Where blobs' bytes are kept.
#[derive(Clone, Default)]
pub struct BlobSettings;

#[derive(Clone)]
pub struct Blobs;

impl Blobs {
    /// Also starts the collector.
    pub(crate) fn start(
        store: Store,
        definitions: Definitions,
        settings: BlobSettings,
        key: Option<&SecretsKey>,
        stopping: tokio_util::sync::CancellationToken,
    ) -> Self {
        Self
    }

    pub async fn get(&self, namespace: &Name, id: BlobId) -> Result<Blob> {
        todo!()
    }

    /// Works for a blob that is finished and not yet committed, too.
    pub async fn read(&self, blob: &Blob, range: std::ops::Range<u64>) -> Result<BoxStream<'static, Result<Bytes>>> {
        todo!()
    }

    /// What is written is collected unless a commit's `Effects::blobs` names it `within` this time.
    pub async fn write(&self, namespace: &Name, content_type: &str, within: Duration) -> Result<BlobWriter> {
        todo!()
    }
}

pub struct BlobWriter;

impl BlobWriter {
    /// About the most that it holds in memory at the moment.
    pub fn weight(&self) -> usize {
        0
    }

    pub async fn put(&mut self, bytes: Bytes) -> Result<()> {
        todo!()
    }

    /// Syncs the bytes. The blob comes into being with a commit that has it in `Effects::blobs`.
    pub async fn finish(self, keep_for: Duration) -> Result<Blob> {
        todo!()
    }
}
