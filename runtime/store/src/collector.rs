//! Keeps blobs' records and bytes in step: dooms what nothing names, then removes bytes, then records.
//!
//! Every node may do this at once: a pass only proposes steps, and the commit refuses stale ones.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use wharfie_model::{
    blob::{BlobId, BlobRecord, BlobStep, Phase},
    change::Change,
};

use crate::{Objects, Result, Store};

const BLOBS_PER_PASS: usize = 256;
const BLOBS_AT_ONCE: usize = 16;
const HINTS_PER_STEP: usize = 256;

/// Removes blobs.
#[derive(Clone)]
pub struct Collector {
    /// Where the records are.
    pub store: Store,
    /// Where the bytes are.
    pub objects: Objects,
    /// How long a blob outlives its last holder, at least.
    pub grace: Duration,
}

/// What came of deleting a blob.
#[derive(Debug, PartialEq, Eq)]
pub enum Deletion {
    /// It is gone.
    Done,
    /// This job, or the state key with this path, names it.
    Held(String),
}

impl Store {
    /// Commits a step in a blob's life, and says whether it applied.
    pub async fn step_blob(&self, id: BlobId, step: BlobStep) -> Result<bool> {
        Ok(self.commit(Change::Blob(id, Box::new(step))).await?.is_ok())
    }
}

impl Collector {
    /// Looks at some of the blobs that are due, and says whether there may be more.
    pub async fn pass(&self) -> Result<bool> {
        let due = self.store.due_blobs(BLOBS_PER_PASS).await?;
        if due.is_empty() || self.store.backend.is_backup_under_way().await? {
            return Ok(false);
        }
        let is_full = due.len() == BLOBS_PER_PASS;
        let looks = stream::iter(due).map(|(record, has_hints)| self.look_at(record, has_hints));
        looks.buffer_unordered(BLOBS_AT_ONCE).try_collect::<()>().await.map(|()| is_full)
    }

    async fn look_at(&self, record: BlobRecord, has_hints: bool) -> Result<()> {
        let id = record.blob.id;
        let is_wanted = record.phase == Phase::Visible && (has_hints || record.blob.expires_at > self.store.now());
        if is_wanted {
            self.review(id, false).await?;
        } else if record.phase == Phase::Doomed || self.store.step_blob(id, BlobStep::Collect).await? {
            self.purge(&record, has_hints || record.phase != Phase::Visible).await?;
        }
        Ok(())
    }

    /// Removes a visible blob ahead of its time, unless something names it.
    pub async fn delete(&self, id: BlobId) -> Result<Deletion> {
        loop {
            let is_doomed = self.store.step_blob(id, BlobStep::Delete).await?;
            match self.store.blob(id).await? {
                Some(record) if is_doomed => return self.purge(&record, false).await.map(|()| Deletion::Done),
                Some(BlobRecord { phase: Phase::Visible, .. }) => {}
                _ => return Ok(Deletion::Done),
            }
            if let Some(holder) = self.review(id, false).await? {
                return Ok(Deletion::Held(String::from_utf8_lossy(&holder).into_owned()));
            }
        }
    }

    /// Drops a blob's dead hints, or all of them, and puts off the next look. Gives a holder that is left.
    async fn review(&self, id: BlobId, drop_all: bool) -> Result<Option<Vec<u8>>> {
        let (mut after, mut holder) = (Vec::new(), None);
        loop {
            let hints = self.store.blob_hints(id, &after, HINTS_PER_STEP).await?;
            let next = hints.get(HINTS_PER_STEP - 1).map(|(last, _)| last.holder.clone());
            let mut dead = Vec::new();
            for (hint, is_live) in hints {
                if is_live && !drop_all {
                    holder.get_or_insert(hint.holder);
                } else {
                    dead.push(hint);
                }
            }
            // The first step puts off the next look, so that other nodes do not begin the same work.
            if after.is_empty() || next.is_none() || !dead.is_empty() {
                let step = BlobStep::Review { dead, is_held: holder.is_some(), grace: self.grace };
                self.store.step_blob(id, step).await?;
            }
            let Some(next) = next else { return Ok(holder) };
            after = next;
        }
    }

    /// Removes what is left of a doomed blob. If its bytes cannot be removed, it comes up again later.
    async fn purge(&self, record: &BlobRecord, may_have_hints: bool) -> Result<()> {
        // Asked after the doom is committed: a backup that begins any later does not want these bytes.
        if self.store.backend.is_backup_under_way().await? {
            return Ok(());
        }
        let id = record.blob.id;
        let removed = self.objects.remove(&record.blob, record.upload.as_deref()).await;
        if may_have_hints || removed.is_err() {
            self.review(id, true).await?;
        }
        match removed {
            Ok(()) => _ = self.store.step_blob(id, BlobStep::Erase).await?,
            Err(error) => tracing::warn!(blob = %id, "cannot remove a blob's bytes, and will try again: {error}"),
        }
        Ok(())
    }
}
