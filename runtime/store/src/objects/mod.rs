//! Where blobs' bytes are kept: a folder, S3 or Azure, under `{namespace}/{id}`.
//!
//! It knows nothing of records. A write that has returned is synced.

mod cloud;
mod parts;

use std::{
    fs::{DirBuilder, File},
    io::{self, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::DirBuilderExt,
    sync::Arc,
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{GetOptions, GetResultPayload, ObjectStore, ObjectStoreExt, local::LocalFileSystem, path::Path};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use wharfie_model::{blob::Blob, limits::BLOB_BYTES};

use self::cloud::Cloud;
pub use self::parts::Parts;
use crate::OpenError;

/// How much of a file is read or written at once.
const FILE_PIECE_BYTES: usize = 256 << 10;
/// S3 takes 10,000 parts of at least 5 MiB, and some of its likes want them all of one size.
const CLOUD_PART_BYTES: usize = 8 << 20;
const _: () = assert!(BLOB_BYTES.div_ceil(CLOUD_PART_BYTES as u64) <= 10_000);

/// Why the blob store could not do something. The text may name paths and hosts.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ObjectError(String);

impl From<object_store::Error> for ObjectError {
    fn from(error: object_store::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<io::Error> for ObjectError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

type Result<T> = std::result::Result<T, ObjectError>;

/// A handle on a blob store.
#[derive(Clone)]
pub struct Objects(Place);

#[derive(Clone)]
enum Place {
    Folder(Arc<LocalFileSystem>),
    Cloud(Arc<Cloud>),
}

impl Objects {
    /// Keeps blobs in `folder`, which is created if need be.
    pub fn in_folder(folder: &std::path::Path) -> std::result::Result<Self, OpenError> {
        let open = || -> Result<_> {
            let folder = std::path::absolute(folder)?;
            let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())?;
            // Left to itself it syncs nothing; with this, each file and the folders that lead to it.
            Ok(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true))
        };
        let place = format!("the blob folder {}", folder.display());
        let files =
            open().map_err(|error| OpenError::failed(place, format!("{error}; choose another with --blobs")))?;
        Ok(Self(Place::Folder(Arc::new(files))))
    }

    /// Keeps blobs at `s3://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`. Nothing is sent yet.
    pub fn at_url(url: &str) -> std::result::Result<Self, OpenError> {
        Cloud::new(url).map(|cloud| Self(Place::Cloud(Arc::new(cloud))))
    }

    /// The size of every part of an upload but the last. A smaller blob takes one [`Self::put`].
    pub fn part_bytes(&self) -> usize {
        match self.0 {
            Place::Folder(_) => FILE_PIECE_BYTES,
            Place::Cloud(_) => CLOUD_PART_BYTES,
        }
    }

    fn locate(&self, blob: &Blob) -> Result<(&dyn ObjectStore, Path)> {
        let (store, prefix): (&dyn ObjectStore, _) = match &self.0 {
            Place::Folder(files) => (&**files, Path::default()),
            Place::Cloud(cloud) => (&**cloud.client()?, cloud.prefix.clone()),
        };
        Ok((store, prefix.join(&*blob.namespace).join(blob.id.to_string())))
    }

    /// Writes a whole blob.
    pub async fn put(&self, blob: &Blob, bytes: Bytes) -> Result<()> {
        let (store, path) = self.locate(blob)?;
        Ok(store.put(&path, bytes.into()).await.map(drop)?)
    }

    /// Begins to write a blob in parts.
    pub async fn put_in_parts(&self, blob: &Blob) -> Result<Parts> {
        let (store, path) = self.locate(blob)?;
        match &self.0 {
            Place::Folder(_) => Ok(Parts::of_file(store.put_multipart(&path).await?)),
            Place::Cloud(cloud) => Parts::in_cloud(cloud.client()?.clone(), path).await,
        }
    }

    /// Whether the blob's bytes are there, all of them.
    pub async fn has(&self, blob: &Blob) -> Result<bool> {
        let (store, path) = self.locate(blob)?;
        match store.head(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found?.size == blob.size),
        }
    }

    /// Streams a range that lies within the blob and is not empty.
    pub async fn read(&self, blob: &Blob, range: Range<u64>) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (store, path) = self.locate(blob)?;
        let found = store.get_opts(&path, GetOptions::new().with_range(Some(range.clone()))).await?;
        if found.meta.size != blob.size {
            return Err(ObjectError(format!("{path} has {} bytes, where {} were written", found.meta.size, blob.size)));
        }
        Ok(match found.payload {
            // Its own stream crosses to another thread for every 8 KiB.
            GetResultPayload::File(mut file, _) => {
                file.seek(SeekFrom::Start(range.start))?;
                let file = tokio::fs::File::from_std(file).take(range.end - range.start);
                ReaderStream::with_capacity(file, FILE_PIECE_BYTES).err_into().boxed()
            }
            GetResultPayload::Stream(stream) => stream.err_into().boxed(),
        })
    }

    /// Removes a blob's bytes and whatever a lost writer has left, such as its `upload` in parts.
    pub async fn remove(&self, blob: &Blob, upload: Option<&str>) -> Result<()> {
        let unless_absent = |result| match result {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other,
        };
        let (store, path) = self.locate(blob)?;
        match (&self.0, upload) {
            (Place::Folder(files), _) => {
                // It writes to this name first, and neither lists nor deletes such files.
                let mut staged = files.path_to_filesystem(&path)?.into_os_string();
                staged.push("#1");
                match tokio::fs::remove_file(staged).await {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                    _ => {}
                }
            }
            (Place::Cloud(cloud), Some(upload)) => {
                unless_absent(cloud.client()?.abort_multipart(&path, &upload.to_owned()).await)?;
            }
            (Place::Cloud(_), None) => {}
        }
        Ok(unless_absent(store.delete(&path).await)?)
    }
}
