//! Backups of the whole installation.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use wharfie_store::TransferError;

use crate::{Engine, Error, Result};

impl Engine {
    /// Streams a backup of every namespace, as of now. With the secrets key in it, it opens every secret.
    pub async fn backup(&self, with_key: bool) -> Result<BoxStream<'static, Result<Bytes>>> {
        let snapshot = async { self.store.backup(self.blobs.objects().ok().cloned()).await.map_err(failed) };
        let (mut contents, keys) = self.secrets.keys_around(&self.key_rotation, snapshot).await?;
        if with_key && keys.text.is_none() {
            return Err(Error::Conflict("this node has no secrets key; ask for a backup without one".into()));
        }
        (contents.outline.key_ids, contents.key) = (keys.ids, keys.text.filter(|_| with_key));
        Ok(contents.into_archive().map_err(failed).boxed())
    }
}

fn failed(error: TransferError) -> Error {
    if let TransferError::Refused(why) = error {
        return Error::Conflict(why);
    }
    tracing::error!("a backup failed: {error}");
    Error::Unavailable(format!("the backup failed: {error}"))
}
