//! Deleting zones. A zone is marked first and emptied afterwards, so any node can finish the work.

use wharfie_engine::{Action, JobQuery, Strand};
use wharfie_model::{job::JobState, limits::PAGE_ENTRIES, state::Write};

use super::{Failure, Result, Step, Zone, Zones};

impl Zones {
    /// Deletes the zone with this name, or without one every zone.
    pub async fn clear(&self, only: Option<&str>) -> Result<()> {
        let is_meant = |name: &str| only.is_none_or(|only| only == name);
        let marking = self.edit(|records| {
            let meant = records.iter_mut().filter(|(name, record)| is_meant(name) && !record.is_clearing);
            meant.map(|(_, record)| record.is_clearing = true).count() > 0
        });
        for zone in marking.await?.zones.values() {
            if zone.record.is_clearing && is_meant(&zone.name) {
                self.finish_clearing(zone).await?;
            }
        }
        Ok(())
    }

    /// Empties a marked zone, and frees its slot.
    pub(super) async fn finish_clearing(&self, marked: &Zone) -> Result<()> {
        let (name, id) = (&marked.name, marked.record.id);
        self.remove_strays(marked).await?;
        loop {
            let directory = self.reload().await?;
            let Some(zone) = directory.zones.get(name).filter(|zone| zone.record.id == id) else { return Ok(()) };
            let jobs = self.engine.bridges.ready_jobs(zone.record.queue, Strand::All, None, PAGE_ENTRIES).await?;
            let keys = self.engine.state.list(&self.scope, &zone.prefix, None, PAGE_ENTRIES).await?.keys;
            if jobs.is_empty() && keys.is_empty() {
                self.edit(|records| records.remove(name).is_some_and(|record| record.id == id)).await?;
                return Ok(());
            }
            let taken = jobs.iter().map(|ready| ready.job.reference()).collect();
            let writes = keys.into_iter().map(|key| (key, Write::Delete)).collect();
            match self.commit(zone, Step { taken, writes, ..Step::default() }).await {
                Ok(_) | Err(Failure::Stale) => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Removes what an operator has leased, delayed or cancelled, which could come back in the slot's next zone.
    async fn remove_strays(&self, zone: &Zone) -> Result<()> {
        let (namespace, queue) = (&self.scope.namespace, zone.queue_name());
        let counts = self.engine.queues.get(namespace, &queue).await?.counts;
        if counts.iter().all(|(state, count)| *state == JobState::Ready || *count == 0) {
            return Ok(());
        }
        for state in JobState::ALL.into_iter().filter(|state| *state != JobState::Ready) {
            let action = if state.is_finished() { Action::Delete } else { Action::Cancel };
            let query = JobQuery { queue: Some(&queue), state: Some(state), ..JobQuery::default() };
            self.engine.jobs.act_on_all(namespace, query, action).await?;
        }
        Ok(())
    }
}
