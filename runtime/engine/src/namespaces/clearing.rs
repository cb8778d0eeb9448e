//! Removes all that a deleted namespace holds, a bounded commit at a time.
//!
//! The namespace's own document goes last, so any node can begin again after a crash. Several may be
//! at it at once, and one may be so slow that the name is in use again. So each step is either about a
//! queue's id, which is never reused, or about what was there while the namespace was seen to be leaving.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use wharfie_model::{
    blob::BlobStep,
    change::{Change, Removal},
    definition::Kind,
    id::QueueId,
    job::JobState,
    life::Event,
    mark,
    name::Name,
    state::{StoredKey, Version},
    time::Time,
};
use wharfie_store::JobFilter;

use super::Namespaces;
use crate::{Result, catalog::Namespace};

const ROWS_PER_STEP: usize = 256;
/// Time for other nodes to hear of a deletion, and for what they were writing to land.
const SETTLE: Duration = Duration::from_secs(1);
const ORPHANS_EVERY: Duration = Duration::from_secs(60);

impl Namespaces {
    /// Keeps a task going for each namespace that is leaving, so that a large one holds up no other.
    pub(crate) async fn keep_clearing(&self) {
        let (mut catalogs, mut tasks) = (self.definitions.subscribe(), BTreeMap::new());
        loop {
            let catalog = catalogs.borrow_and_update().clone();
            let mut before = std::mem::take(&mut tasks);
            for (name, known) in &catalog.leaving {
                let key = (name.clone(), known.created_at());
                let start = || AbortOnDropHandle::new(tokio::spawn(self.clone().clear(name.clone(), key.1)));
                let task = before.remove(&key).unwrap_or_else(start);
                tasks.insert(key, task);
            }
            drop((before, catalog));
            if catalogs.changed().await.is_err() {
                return;
            }
        }
    }

    /// A request that began before a deletion may store its job at any time after it.
    pub(crate) async fn keep_removing_orphans(&self) {
        loop {
            sleep(ORPHANS_EVERY).await;
            if let Err(error) = self.remove_orphans().await {
                tracing::debug!("cannot look for the jobs of deleted queues: {error}");
            }
        }
    }

    async fn remove_orphans(&self) -> Result<()> {
        // In this order, since a queue is defined before it has a job.
        let mut orphaned = self.store.queues_with_jobs().await?;
        let catalog = self.definitions.refresh().await?;
        for known in catalog.namespaces.values().chain(catalog.leaving.values()) {
            known.queues_by_id.keys().for_each(|id| _ = orphaned.remove(id));
        }
        self.clear_queues(&Vec::from_iter(orphaned)).await.map(drop)
    }

    async fn clear(self, name: Name, created_at: Option<Time>) {
        while let Err(error) = self.try_to_clear(&name, created_at).await {
            tracing::warn!(namespace = %name, "cannot finish deleting a namespace, and will try again: {error}");
            sleep(SETTLE).await;
        }
    }

    async fn try_to_clear(&self, name: &Name, created_at: Option<Time>) -> Result<()> {
        let mut has_settled = false;
        loop {
            let before = self.next_version();
            let Some(known) = self.leaving(name, created_at).await? else { return Ok(()) };
            let queues = Vec::from_iter(known.queues_by_id.keys().copied());
            let had_any = self.clear_queues(&queues).await?
                | self.clear_state(name, before).await?
                | self.doom_blobs(name, created_at).await?;
            if has_settled && !had_any {
                break;
            }
            sleep(SETTLE).await;
            has_settled = true;
        }
        for kind in Kind::ALL.into_iter().filter(|kind| *kind != Kind::Namespace) {
            // A worker takes its files with it.
            let most = if kind == Kind::Worker { 1 } else { ROWS_PER_STEP };
            while let names = self.store.document_names(kind, name, most).await?
                && !names.is_empty()
            {
                if !self.definitions.forget(name, created_at, kind, &names).await? {
                    return Ok(());
                }
            }
        }
        self.definitions.forget(name, created_at, Kind::Namespace, std::slice::from_ref(name)).await.map(drop)
    }

    async fn leaving(&self, name: &Name, created_at: Option<Time>) -> Result<Option<Arc<Namespace>>> {
        Ok(self.definitions.refresh().await?.leaving(name, created_at).cloned())
    }

    pub(super) fn next_version(&self) -> Version {
        Version(self.store.mint(self.store.now()))
    }

    /// Removes jobs and marks. Like the steps below, it says whether it found anything.
    async fn clear_queues(&self, queues: &[QueueId]) -> Result<bool> {
        let mut had_any = false;
        for (queue, counts) in self.store.counts(queues).await? {
            if counts.values().any(|count| *count > 0) {
                had_any |= self.remove_jobs(queue).await?;
            }
            let before = self.next_version();
            for kind in mark::Kind::ALL {
                while self.drop_keys(self.store.marks_of(queue, kind, ROWS_PER_STEP).await?, before).await? {
                    had_any = true;
                }
            }
        }
        Ok(had_any)
    }

    async fn remove_jobs(&self, queue: QueueId) -> Result<bool> {
        let (filter, mut after) = (JobFilter { queues: vec![queue], ..JobFilter::default() }, None);
        let mut had_any = false;
        loop {
            let page = self.store.list_jobs(&filter, after, ROWS_PER_STEP).await?;
            let (mut changes, mut unfinished, mut finished) = (Vec::new(), Vec::new(), Vec::new());
            for summary in &page.jobs {
                let job = summary.job.reference();
                match summary.fate.state() {
                    JobState::Running => {
                        changes.push(Change::event(job, Event::Cancelled("its namespace was deleted")))
                    }
                    state if state.is_finished() => finished.push(job),
                    _ => unfinished.push(job),
                }
            }
            changes
                .extend([Change::Remove(unfinished, Removal::Unfinished), Change::Remove(finished, Removal::Finished)]);
            // A job that has moved is found again.
            let verdicts = join_all(changes.into_iter().map(|change| self.store.commit(change))).await;
            verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))?;
            (had_any, after) = (had_any || !page.jobs.is_empty(), page.next);
            if after.is_none() {
                return Ok(had_any);
            }
        }
    }

    pub(super) async fn clear_state(&self, name: &Name, before: Version) -> Result<bool> {
        let mut had_any = false;
        while self.drop_keys(self.store.namespace_state(name, before, ROWS_PER_STEP).await?, before).await? {
            had_any = true;
        }
        Ok(had_any)
    }

    async fn drop_keys(&self, keys: Vec<StoredKey>, before: Version) -> Result<bool> {
        if keys.is_empty() {
            return Ok(false);
        }
        self.store.commit(Change::DropState(keys, before)).await??;
        Ok(true)
    }

    /// The collector then removes their bytes and records. They count as found until it has.
    async fn doom_blobs(&self, name: &Name, created_at: Option<Time>) -> Result<bool> {
        while let blobs = self.store.undoomed_blobs(name, ROWS_PER_STEP).await?
            && !blobs.is_empty()
            && self.leaving(name, created_at).await?.is_some()
        {
            let steps = join_all(blobs.into_iter().map(|id| self.store.step_blob(id, BlobStep::Doom))).await;
            steps.into_iter().try_for_each(|step| step.map(drop))?;
        }
        Ok(self.store.has_blobs(name).await?)
    }
}
