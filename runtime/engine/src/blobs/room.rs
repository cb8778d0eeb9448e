//! Room for blobs that are being written: in the node's memory, and in a tenant's storage.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use wharfie_model::{
    attempt::Outcome,
    blob::{Blob, BlobId, BlobStep},
    change::Change,
    name::Name,
    quota::{Excess, STORAGE_PAUSE},
    time::Time,
    wait::{Awaited, Wait},
};
use wharfie_store::Store;

use crate::Shares;

const UPLOAD_BUDGET_BYTES: usize = 512 << 20;
/// The most of that which one tenant holds.
const SHARE_BYTES: usize = UPLOAD_BUDGET_BYTES / 8;
/// How long an upload waits for room in memory.
const LONGEST_QUEUEING: Duration = Duration::from_secs(60);

/// The memory that uploads from outside share. Guests' writers are charged to their attempts.
pub(super) struct UploadBudget {
    whole: Arc<Semaphore>,
    shares: Shares<Semaphore>,
}

/// One upload's part of it.
pub(super) struct UploadRoom {
    _of_whole: OwnedSemaphorePermit,
    _of_share: Option<OwnedSemaphorePermit>,
}

impl Default for UploadBudget {
    fn default() -> Self {
        Self { whole: Arc::new(Semaphore::new(UPLOAD_BUDGET_BYTES)), shares: Shares::default() }
    }
}

impl UploadBudget {
    pub async fn take(&self, namespace: &Name, bytes: u64) -> Option<UploadRoom> {
        let at_most = |most: usize| bytes.min(most as u64) as u32;
        let taking = async {
            // The share comes first, so that a tenant's surplus waits in no line but its own.
            let of_share = match self.shares.of(namespace, || Semaphore::new(SHARE_BYTES)) {
                Some(share) => Some(share.acquire_many_owned(at_most(SHARE_BYTES)).await.ok()?),
                None => None,
            };
            let of_whole = self.whole.clone().acquire_many_owned(at_most(UPLOAD_BUDGET_BYTES)).await.ok()?;
            Some(UploadRoom { _of_whole: of_whole, _of_share: of_share })
        };
        timeout(LONGEST_QUEUEING, taking).await.ok()?
    }
}

/// What a run's writers have taken of its tenant's storage, or been refused.
#[derive(Clone, Default)]
pub(crate) struct StorageNotes(Arc<Mutex<Noted>>);

#[derive(Default)]
struct Noted {
    shortage: Option<Excess>,
    /// Each with the time that stands for its writer.
    finished: HashMap<BlobId, Time>,
}

impl StorageNotes {
    pub(super) fn refused(&self, excess: Excess) {
        self.0.lock().shortage.get_or_insert(excess);
    }

    pub(super) fn finished(&self, blob: &Blob) {
        self.0.lock().finished.insert(blob.id, blob.created_at);
    }

    /// Gives back the room of the blobs that an ended run has left behind, or each retry would take more
    /// of it. This does nothing to one that a step has committed.
    pub fn release_all_but(&self, kept: &[Blob], store: &Store) {
        let mut left = std::mem::take(&mut self.0.lock().finished);
        kept.iter().for_each(|blob| _ = left.remove(&blob.id));
        for (id, writer) in left {
            // If this fails, the collector comes to the blob later.
            store.commit_then(Change::Blob(id, Box::new(BlobStep::Release { writer, until: store.now() })), drop);
        }
    }

    /// What takes the place of the attempt's failure, if a quota is to blame for that.
    pub fn wait(&self, now: Time) -> Option<Outcome> {
        let on = Awaited::Storage(self.0.lock().shortage?.to_string());
        Some(Outcome::Parked(Box::new(Wait { on, until: Some(now + STORAGE_PAUSE), based_on: None })))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_tenant_that_has_used_its_share_holds_up_only_itself() {
        let (budget, [busy, quiet]) = (UploadBudget::default(), ["busy", "quiet"].map(|it| it.parse().unwrap()));
        let held = budget.take(&busy, SHARE_BYTES as u64).await;
        assert!(budget.take(&busy, 1).now_or_never().is_none());
        assert!(budget.take(&quiet, 1).now_or_never().flatten().is_some());
        drop(held);
        assert!(budget.take(&busy, 1).now_or_never().flatten().is_some());
    }
}
