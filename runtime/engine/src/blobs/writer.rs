//! Writing one blob: its record first, then its bytes, in bounded memory.

use std::time::Duration;

use bytes::Bytes;
use wharfie_model::{
    BadInput,
    blob::{Blob, BlobId, BlobRecord, BlobStep, Phase},
    change::{Change, Refusal},
    job::Body,
    limits::{BLOB_BYTES, show_bytes},
    name::Name,
    quota::ENTRY_BYTES,
    time::Time,
};
use wharfie_store::{Objects, Parts, Store};

use super::{Blobs, StorageNotes, failed, room::UploadRoom};
use crate::{Error, Result, quotas};

/// An upload from outside counts as lost when it has not moved for about this long.
pub(super) const UPLOAD_PATIENCE: Duration = Duration::from_secs(300);

/// A blob that is being written. Dropping it leaves nothing, and after an error that is all it is good for.
pub struct BlobWriter {
    store: Store,
    objects: Objects,
    /// Its size is that so far, and its expiry this writer's deadline.
    blob: Blob,
    within: Duration,
    pub(super) most_bytes: u64,
    /// If this writer gives up, another may take over until then.
    pub(super) open_until: Time,
    buffer: Vec<u8>,
    parts: Option<Parts>,
    /// Whether the record is still this writer's to give up.
    is_open: bool,
    room: Option<UploadRoom>,
    /// How much of its tenant's storage it has taken.
    reserved: u64,
    /// Present if an attempt writes it.
    notes: Option<StorageNotes>,
}

impl Blobs {
    /// Begins a blob. What is written is collected unless a commit's `Effects::blobs` names it `within`
    /// this time, which a writer that is still writing extends.
    pub async fn write(&self, namespace: &Name, content_type: &str, within: Duration) -> Result<BlobWriter> {
        self.definitions.find(namespace, |_| Ok(())).await?;
        let writer = self.writer(namespace, BlobId(rand::random()), content_type, within)?;
        let (blob, due_at) = (writer.blob.clone(), writer.blob.expires_at);
        writer.step(BlobStep::Begin(BlobRecord { blob, phase: Phase::Open, due_at, upload: None })).await?;
        Ok(writer)
    }

    /// Begins a blob that comes from outside, once there is room for it in the memory that those
    /// share. `size` is its length, if that is known.
    pub async fn receive(&self, namespace: &Name, content_type: &str, size: Option<u64>) -> Result<BlobWriter> {
        self.definitions.find(namespace, |_| Ok(())).await?;
        self.check_room_for_record(namespace).await?;
        let room = self.room_for(namespace, size, BLOB_BYTES).await?;
        self.write(namespace, content_type, UPLOAD_PATIENCE).await?.holding(room).expecting(size).await
    }

    pub(super) async fn check_room_for_record(&self, namespace: &Name) -> Result<()> {
        quotas::check_storage(&self.store, namespace, &*self.definitions.known(namespace)?, ENTRY_BYTES).await
    }

    pub(super) async fn room_for(&self, namespace: &Name, size: Option<u64>, most_bytes: u64) -> Result<UploadRoom> {
        check_size(size.unwrap_or(0), most_bytes)?;
        let bytes = 2 * size.unwrap_or(most_bytes).min(self.objects()?.part_bytes() as u64);
        let room = self.upload_budget.take(namespace, bytes).await;
        room.ok_or_else(|| Error::Unavailable("the server is busy with other uploads".into()))
    }

    /// A writer whose record is yet to be written.
    pub(super) fn writer(
        &self,
        namespace: &Name,
        id: BlobId,
        content_type: &str,
        within: Duration,
    ) -> Result<BlobWriter> {
        Body::new(content_type, Bytes::new()).check("the blob")?;
        let (now, namespace, content_type) = (self.store.now(), namespace.clone(), content_type.to_owned());
        Ok(BlobWriter {
            store: self.store.clone(),
            objects: self.objects()?.clone(),
            blob: Blob { id, namespace, content_type, size: 0, created_at: now, expires_at: now + within },
            within,
            most_bytes: BLOB_BYTES,
            open_until: now,
            buffer: Vec::new(),
            parts: None,
            is_open: true,
            room: None,
            reserved: 0,
            notes: None,
        })
    }
}

fn check_size(size: u64, most_bytes: u64) -> Result<(), BadInput> {
    if size <= most_bytes {
        return Ok(());
    }
    let limit = show_bytes(usize::try_from(most_bytes).unwrap_or(usize::MAX));
    Err(BadInput::TooLarge(format!("the blob is past the limit of {limit}; make it smaller, or split it")))
}

fn given_up(id: BlobId) -> Error {
    Error::Gone(format!("{id} was given up because its writing stood still; write it again"))
}

impl BlobWriter {
    pub(super) fn holding(mut self, room: UploadRoom) -> Self {
        self.room = Some(room);
        self
    }

    /// Makes this an attempt's writer, which keeps `notes`.
    pub(crate) fn for_attempt(mut self, notes: &StorageNotes) -> Self {
        self.notes = Some(notes.clone());
        self
    }

    /// Takes room for a length that is known, so that a refusal comes before the bytes.
    pub(super) async fn expecting(mut self, size: Option<u64>) -> Result<Self> {
        if let Err(error) = self.reserve(size.unwrap_or(0)).await {
            self.abandon().await;
            return Err(error);
        }
        Ok(self)
    }

    /// Has the blob count for `size` bytes in its tenant's storage.
    async fn reserve(&mut self, size: u64) -> Result<()> {
        let Blob { id, ref namespace, created_at: writer, .. } = self.blob;
        if size <= self.reserved || namespace.is_default() {
            return Ok(());
        }
        let step = BlobStep::Grow { namespace: namespace.clone(), writer, size, is_attempts: self.notes.is_some() };
        match self.store.commit(Change::Blob(id, Box::new(step))).await? {
            Ok(_) => self.reserved = size,
            Err(Refusal::OverQuota(excess)) => {
                self.notes.iter().for_each(|notes| notes.refused(excess));
                return Err(Refusal::OverQuota(excess).into());
            }
            Err(_) => return Err(given_up(id)),
        }
        Ok(())
    }

    /// Makes this the writer of a record that is already there. Says whether it may be.
    pub(super) async fn take_over(&mut self) -> Result<bool> {
        self.is_open = self.store.step_blob(self.blob.id, BlobStep::TakeOver(self.blob.clone())).await?;
        Ok(self.is_open)
    }

    /// About the most that it holds in memory at the moment.
    pub fn weight(&self) -> usize {
        self.buffer.capacity() + self.parts.as_ref().map_or(0, |_| self.objects.part_bytes())
    }

    /// Adds bytes.
    pub async fn put(&mut self, bytes: Bytes) -> Result<()> {
        self.blob.size += bytes.len() as u64;
        check_size(self.blob.size, self.most_bytes)?;
        self.keep_alive().await?;
        let (part_bytes, mut rest) = (self.objects.part_bytes(), &bytes[..]);
        while !rest.is_empty() {
            if self.buffer.len() == part_bytes {
                self.send_part().await?;
                self.buffer.reserve_exact(part_bytes);
            }
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(part_bytes - self.buffer.len()));
            // Doubling from any other size would overshoot a part.
            self.buffer.reserve_exact((self.buffer.len() + piece.len()).next_power_of_two() - self.buffer.len());
            self.buffer.extend_from_slice(piece);
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        let id = self.blob.id;
        let failed = |error| failed("write", id, &error);
        self.reserve(self.blob.size).await?;
        if self.parts.is_none() {
            let parts = self.parts.insert(self.objects.put_in_parts(&self.blob).await.map_err(failed)?);
            if parts.name().is_some() {
                self.renew().await?;
            }
        }
        if let Some(parts) = &mut self.parts {
            parts.put(std::mem::take(&mut self.buffer).into()).await.map_err(failed)?;
        }
        Ok(())
    }

    async fn keep_alive(&mut self) -> Result<()> {
        if self.blob.expires_at.since(self.store.now()) < self.within / 4 * 3 { self.renew().await } else { Ok(()) }
    }

    async fn renew(&mut self) -> Result<()> {
        let (until, upload) =
            (self.store.now() + self.within, self.parts.as_ref().and_then(Parts::name).map(Into::into));
        self.step(BlobStep::Renew { writer: self.blob.created_at, until, upload }).await?;
        self.blob.expires_at = until;
        Ok(())
    }

    fn step(&self, step: BlobStep) -> impl Future<Output = Result<()>> + use<> {
        let (store, id) = (self.store.clone(), self.blob.id);
        async move { store.step_blob(id, step).await?.then_some(()).ok_or_else(|| given_up(id)) }
    }

    /// Syncs the bytes. The blob comes into being with a commit that has it in `Effects::blobs`, such
    /// as [`Blobs::commit`], and lives for `keep_for` even if nothing names it.
    pub async fn finish(mut self, keep_for: Duration) -> Result<Blob> {
        // A task of its own: a write that was merely dropped could still land after the clearing up.
        let finishing = tokio::spawn(async move {
            if let Err(error) = self.sync().await {
                self.abandon().await;
                return Err(error);
            }
            self.is_open = false;
            self.notes.iter().filter(|_| self.reserved > 0).for_each(|notes| notes.finished(&self.blob));
            Ok(Blob { expires_at: self.store.now() + keep_for, ..self.blob.clone() })
        });
        finishing.await.map_err(Error::internal)?
    }

    async fn sync(&mut self) -> Result<()> {
        self.keep_alive().await?;
        self.reserve(self.blob.size).await?;
        let last = std::mem::take(&mut self.buffer).into();
        let synced = match &mut self.parts {
            Some(parts) => async { parts.put(last).await.and(Ok(parts))?.complete().await }.await,
            None => self.objects.put(&self.blob, last).await,
        };
        synced.map_err(|error| failed("write", self.blob.id, &error))?;
        let Err(error) = self.keep_alive().await else { return Ok(()) };
        // The collector may have come and gone before the bytes landed.
        if self.store.blob(self.blob.id).await?.is_none_or(|record| record.phase == Phase::Doomed) {
            _ = self.objects.remove(&self.blob, None).await;
        }
        Err(error)
    }

    /// Like dropping it, but returns only once an upload link can be tried again.
    pub async fn abandon(mut self) {
        _ = tokio::spawn(self.clearing_up()).await;
    }

    /// Whatever fails here is seen to by the collector.
    fn clearing_up(&mut self) -> impl Future<Output = ()> + use<> {
        self.is_open = false;
        let parts = self.parts.take();
        let release = self.step(BlobStep::Release { writer: self.blob.created_at, until: self.open_until });
        async {
            if let Some(parts) = parts {
                _ = parts.abort().await;
            }
            _ = release.await;
        }
    }
}

impl Drop for BlobWriter {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.is_open, tokio::runtime::Handle::try_current()) {
            runtime.spawn(self.clearing_up());
        }
    }
}
