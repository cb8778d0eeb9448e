//! An upload in parts, of which one is on its way while the caller gathers the next.

use std::{io, sync::Arc};

use bytes::Bytes;
use object_store::{MultipartUpload, multipart::PartId, path::Path};
use tokio::task::JoinHandle;

use super::{Result, cloud::Client};

/// An upload in parts. To drop it is to leave the clearing up to [`super::Objects::remove`].
pub struct Parts {
    target: Target,
    in_flight: Option<JoinHandle<object_store::Result<Option<PartId>>>>,
}

enum Target {
    File(Box<dyn MultipartUpload>),
    /// Driven by hand, since only so is its name known, which is needed to abort it after a crash.
    Cloud {
        client: Arc<dyn Client>,
        path: Path,
        name: String,
        sent: Vec<PartId>,
    },
}

impl Parts {
    pub(super) fn of_file(upload: Box<dyn MultipartUpload>) -> Self {
        Self { target: Target::File(upload), in_flight: None }
    }

    pub(super) async fn in_cloud(client: Arc<dyn Client>, path: Path) -> Result<Self> {
        let name = client.create_multipart(&path).await?;
        Ok(Self { target: Target::Cloud { client, path, name, sent: Vec::new() }, in_flight: None })
    }

    /// The provider's name for the upload, if it has one.
    pub fn name(&self) -> Option<&str> {
        match &self.target {
            Target::File(_) => None,
            Target::Cloud { name, .. } => Some(name),
        }
    }

    /// Waits for the previous part, and sends this one off.
    pub async fn put(&mut self, part: Bytes) -> Result<()> {
        self.settle().await?;
        self.in_flight = Some(match &mut self.target {
            Target::File(upload) => {
                let writing = upload.put_part(part.into());
                tokio::spawn(async { writing.await.map(|()| None) })
            }
            Target::Cloud { client, path, name, sent } => {
                let (client, path, name, index) = (client.clone(), path.clone(), name.clone(), sent.len());
                tokio::spawn(async move { client.put_part(&path, &name, index, part.into()).await.map(Some) })
            }
        });
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        let Some(task) = &mut self.in_flight else { return Ok(()) };
        let ended = task.await;
        self.in_flight = None;
        if let (Some(part), Target::Cloud { sent, .. }) = (ended.map_err(io::Error::other)??, &mut self.target) {
            sent.push(part);
        }
        Ok(())
    }

    /// Joins the parts into the blob's bytes.
    pub async fn complete(&mut self) -> Result<()> {
        self.settle().await?;
        match &mut self.target {
            Target::File(upload) => upload.complete().await?,
            Target::Cloud { client, path, name, sent } => {
                client.complete_multipart(path, name, std::mem::take(sent)).await?
            }
        };
        Ok(())
    }

    /// Discards the parts, once none is on its way any more.
    pub async fn abort(mut self) -> Result<()> {
        _ = self.settle().await;
        Ok(match &mut self.target {
            Target::File(upload) => upload.abort().await,
            Target::Cloud { client, path, name, .. } => client.abort_multipart(path, name).await,
        }?)
    }
}
