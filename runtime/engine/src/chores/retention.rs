//! Removes what nobody needs any more: finished jobs past their retention, and expired state and recordings.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::sleep;
use wharfie_model::{
    change::{Change, Removal},
    id::{JobId, QueueId},
    job::JobState,
    time::Time,
};
use wharfie_store::Store;

use super::ROWS_PER_PASS;
use crate::{Result, definitions::Definitions};

const EVERY: Duration = Duration::from_secs(1);
/// How many steps are queued at once. Under a flood of jobs, one would get a commit too seldom.
const STEPS_AT_ONCE: usize = 4;
const RECORDINGS_PER_PASS: usize = 32;

pub(super) async fn run(store: &Store, definitions: &Definitions) {
    loop {
        sleep(EVERY).await;
        let (jobs, state) = tokio::join!(remove_old_jobs(store, definitions), remove_expired_state(store));
        if let Err(error) = jobs.and(state).and(remove_expired_recordings(store).await) {
            tracing::debug!("cannot remove old data: {error}");
        }
    }
}

async fn remove_old_jobs(store: &Store, definitions: &Definitions) -> Result<()> {
    // A pass must not act on a retention that another node has just lengthened.
    let catalog = definitions.refresh().await?;
    let queues = catalog.namespaces.values().flat_map(|known| known.queues.values());
    let retentions: HashMap<QueueId, Duration> = queues.map(|queue| (queue.id(), queue.policy.retention.0)).collect();
    let runs = store.oldest_finished().await?.into_iter().filter_map(|(queue, state, oldest)| {
        let until = store.now().before(*retentions.get(&queue)?);
        (state != JobState::Dead && oldest <= until).then_some((queue, state, until, (Time(0), JobId(0))))
    });
    let mut runs = std::collections::VecDeque::from_iter(runs);
    while let Some((queue, state, until, after)) = runs.pop_front() {
        let old = store.finished_by(queue, state, after, until, STEPS_AT_ONCE * ROWS_PER_PASS).await?;
        let step = |jobs: &[(Time, _)]| {
            store.commit(Change::Remove(jobs.iter().map(|(_, job)| Clone::clone(job)).collect(), Removal::Aged(until)))
        };
        for verdict in futures_util::future::join_all(old.chunks(ROWS_PER_PASS).map(step)).await {
            verdict??;
        }
        if definitions.revision() != catalog.revision {
            break;
        }
        runs.extend(old.get(STEPS_AT_ONCE * ROWS_PER_PASS - 1).map(|(at, last)| (queue, state, until, (*at, last.id))));
    }
    Ok(())
}

/// Recordings are large, so each commit takes few.
async fn remove_expired_recordings(store: &Store) -> Result<()> {
    loop {
        let expired = store.expired_recordings(RECORDINGS_PER_PASS).await?;
        if expired.is_empty() {
            return Ok(());
        }
        store.commit(Change::SweepRecordings(expired)).await??;
    }
}

async fn remove_expired_state(store: &Store) -> Result<()> {
    loop {
        let expired = store.expired_state(ROWS_PER_PASS).await?;
        let is_last = expired.len() < ROWS_PER_PASS;
        if !expired.is_empty() {
            store.commit(Change::SweepState(expired)).await??;
        }
        if is_last {
            return Ok(());
        }
    }
}
