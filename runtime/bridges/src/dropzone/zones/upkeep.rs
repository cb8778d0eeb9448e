//! The zones' chores: following the directory, storing notes, finishing a clear that was cut off,
//! and mending counters after an operator has acted on a zone's queue.

use std::time::Duration;

use wharfie_engine::Strand;
use wharfie_model::{job::JobState, limits::PAGE_ENTRIES};

use super::{
    Failure, Result, Step, Zone, Zones,
    payloads::{COUNT_KEY, SIZE_KEY},
    set_json, size_of_text,
};
use crate::dropzone::NAME;

const EVERY: Duration = Duration::from_secs(1);

/// For work that is done again soon anyway.
fn unless_stale<T>(outcome: Result<T>) -> Result<()> {
    if let Err(Failure::Stale) = outcome { Ok(()) } else { outcome.map(drop) }
}

impl Zones {
    /// Never returns.
    pub async fn keep_up(&self) {
        loop {
            self.lines.forget_idle();
            let trouble = self.do_chores().await.err().map(|failure| failure.to_string());
            self.engine.bridges.health.report(NAME, "zones", trouble);
            tokio::time::sleep(EVERY).await;
        }
    }

    async fn do_chores(&self) -> Result<()> {
        for zone in self.reload().await?.zones.values() {
            if zone.record.is_clearing {
                self.finish_clearing(zone).await?;
            } else if self.notes.lock().contains_key(&zone.record.id) {
                self.audit(zone).await?;
                unless_stale(self.flush_notes(zone).await)?;
            }
        }
        let directory = self.directory.borrow();
        self.notes.lock().retain(|id, _| directory.zones.values().any(|zone| zone.record.id == *id));
        Ok(())
    }

    /// Counts a zone's payloads anew if its counters disagree with its queue, and no commit is moving them.
    pub(super) async fn audit(&self, zone: &Zone) -> Result<()> {
        let count_key = zone.key(COUNT_KEY);
        let (count, version) = self.read::<i64>(&count_key).await?;
        let (count, size) = (count.unwrap_or(0), self.counter(&zone.key(SIZE_KEY)).await?);
        let counts = self.engine.queues.get(&self.scope.namespace, &zone.queue_name()).await?.counts;
        let ready = counts.get(&JobState::Ready).copied().unwrap_or(0);
        let agree = u64::try_from(count) == Ok(ready) && (size == 0 || (size > 0 && count > 0));
        if agree || self.read::<i64>(&count_key).await?.1 != version {
            return Ok(());
        }
        let (mut count, mut size, mut after) = (0, 0, None);
        loop {
            let bridges = &self.engine.bridges;
            let page = bridges.ready_jobs(zone.record.queue, Strand::All, after.as_ref(), PAGE_ENTRIES).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.standing.clone());
            for ready in page {
                if let Some(job) = bridges.whole_job(ready).await? {
                    (count, size) = (count + 1_i64, size + size_of_text(&job.payload.bytes));
                }
            }
        }
        let writes = vec![(count_key.clone(), set_json(&count)), (zone.key(SIZE_KEY), set_json(&size))];
        unless_stale(self.commit(zone, Step { read: Some((count_key, version)), writes, ..Step::default() }).await)
    }
}
