//! Blobs: finding, reading, writing and deleting them, and running their collector.

mod links;
mod room;
mod writer;

use std::{ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use wharfie_model::{
    blob::{Blob, BlobId, BlobRecord, Phase},
    change::{Change, Effects},
    name::Name,
    quoted,
};
use wharfie_store::{Collector, Deletion, ObjectError, Objects, Store};

pub(crate) use self::room::StorageNotes;
use self::room::UploadBudget;
pub use self::{
    links::{BlobLink, LinkUse},
    writer::BlobWriter,
};
use crate::{Error, Result, Secrets, definitions::Definitions};

const COLLECT_EVERY: Duration = Duration::from_secs(1);

/// Where blobs' bytes are kept, and for how long.
#[derive(Clone, Default)]
pub struct BlobSettings {
    /// The blob store. Without one, blobs are refused.
    pub objects: Option<Objects>,
    /// How long a blob outlives the last job or state key that named it, at least.
    pub grace: Duration,
}

impl BlobSettings {
    /// A `grace` that outlasts an attempt with the default time limit.
    pub const DEFAULT_GRACE: Duration = Duration::from_secs(15 * 60);
}

/// Reads, writes and deletes blobs. A failure of the blob store is an [`Error::Unavailable`].
#[derive(Clone)]
pub struct Blobs {
    store: Store,
    definitions: Definitions,
    collector: Option<Collector>,
    secrets: Secrets,
    upload_budget: Arc<UploadBudget>,
}

impl Blobs {
    /// Also starts the collector.
    pub(crate) fn start(
        store: Store,
        definitions: Definitions,
        settings: BlobSettings,
        secrets: Secrets,
        stopping: CancellationToken,
    ) -> Self {
        let BlobSettings { objects, grace } = settings;
        let collector = objects.map(|objects| Collector { store: store.clone(), objects, grace });
        if let Some(collector) = collector.clone() {
            tokio::spawn(stopping.run_until_cancelled_owned(collect(collector)));
        }
        Self { store, definitions, collector, secrets, upload_budget: Arc::default() }
    }

    fn collector(&self) -> Result<&Collector> {
        self.collector.as_ref().ok_or_else(|| {
            let text = "this node has no blob store, and nodes that share a database must share one; start each with \
                        --blobs s3://BUCKET/PREFIX, az://CONTAINER/PREFIX or a folder that they all mount";
            Error::Conflict(text.into())
        })
    }

    pub(crate) fn objects(&self) -> Result<&Objects> {
        Ok(&self.collector()?.objects)
    }

    /// A committed blob of `namespace`.
    pub async fn get(&self, namespace: &Name, id: BlobId) -> Result<Blob> {
        self.objects()?;
        match self.store.blob(id).await? {
            Some(BlobRecord { blob, phase: Phase::Visible, .. }) if blob.namespace == *namespace => Ok(blob),
            _ => Err(Error::NotFound(format!(
                "namespace \"{namespace}\" has no blob {id}; it is not committed yet, has expired, or was deleted"
            ))),
        }
    }

    /// Streams those bytes of `range` that the blob has. Works for one that is finished and not yet
    /// committed, too.
    pub async fn read(&self, blob: &Blob, range: Range<u64>) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (id, range) = (blob.id, range.start..range.end.min(blob.size));
        if range.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let bytes = self.objects()?.read(blob, range).await.map_err(|error| failed("read", id, &error))?;
        Ok(bytes.map_err(move |error| failed("read", id, &error)).boxed())
    }

    /// Makes a finished blob visible by itself.
    pub async fn commit(&self, blob: Blob) -> Result<Blob> {
        self.store.commit(Change::Apply(Effects { blobs: vec![blob.clone()], ..Effects::default() })).await??;
        Ok(blob)
    }

    /// Deletes a blob, unless a job or a state key names it.
    pub async fn delete(&self, namespace: &Name, id: BlobId) -> Result<()> {
        self.get(namespace, id).await?;
        let Deletion::Held(holder) = self.collector()?.delete(id).await? else { return Ok(()) };
        let holder = match Vec::from_iter(holder.splitn(4, '/'))[..] {
            [of, worker, _, key] if of == &**namespace => format!("state key {} of worker \"{worker}\"", quoted(key)),
            [job] => job.to_owned(),
            _ => "a state key".to_owned(),
        };
        Err(Error::Conflict(format!("{id} is named by {holder}; delete that first, or leave the blob to go with it")))
    }
}

async fn collect(collector: Collector) {
    loop {
        sleep(COLLECT_EVERY).await;
        let failed = |error| tracing::debug!("cannot collect blobs: {error}");
        while collector.pass().await.map_err(failed) == Ok(true) {}
    }
}

/// The cause names the operator's paths and hosts, so guests and callers are not told it.
fn failed(verb: &str, id: BlobId, cause: &ObjectError) -> Error {
    tracing::error!(blob = %id, "the blob store cannot {verb}: {cause}");
    Error::Unavailable(format!("the blob store cannot {verb} {id}, and the server's log has the cause"))
}
