//! Claims one queue's jobs as fast as its runners take them, and no faster.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::{sync::watch, time::sleep};
use wharfie_store::Claimed;

use super::{Assignment, Consumer, Dispatch, belt::Belt, outcome, runner};

/// Jobs that have sat on the belt for this long go back, for another node or a later claim.
const STALE_AFTER: Duration = Duration::from_millis(250);
const RETRY_CLAIM_AFTER: Duration = Duration::from_millis(500);
const RETRY_LOAD_AFTER: Duration = Duration::from_secs(5);

/// Feeds the belt until the assignment's sender is dropped.
pub(super) async fn feed(dispatch: Arc<Dispatch>, mut assignments: watch::Receiver<Assignment>) {
    let belt = Arc::new(Belt::new(dispatch.sandbox.runtime().metrics().num_workers()));
    while assignments.has_changed().is_ok() {
        let assignment = assignments.borrow_and_update().clone();
        let loading = dispatch.programs.get(&assignment.worker.version.component);
        let loaded = tokio::select! {
            loaded = loading => loaded,
            () = dispatch.stopping.cancelled() => return,
        };
        match loaded {
            Ok(program) => {
                let consumer = Arc::new(Consumer { assignment, program });
                feed_until_reassigned(&dispatch, &belt, consumer, &mut assignments).await;
                hand_back(&dispatch, belt.clear_if_older_than(Duration::ZERO)).await;
            }
            Err(error) => {
                tracing::error!(worker = %assignment.worker.manifest.name, "cannot load the worker, so its jobs wait: {error}");
                _ = tokio::time::timeout(RETRY_LOAD_AFTER, assignments.changed()).await;
            }
        }
    }
}

async fn feed_until_reassigned(
    dispatch: &Arc<Dispatch>,
    belt: &Arc<Belt>,
    consumer: Arc<Consumer>,
    assignments: &mut watch::Receiver<Assignment>,
) {
    let (queue, worker) = (&consumer.assignment.queue, &consumer.assignment.worker);
    let ready = dispatch.store.signals().ready(queue.id());
    belt.assign(consumer.clone());
    let mut may_have_work = true;
    while assignments.has_changed().is_ok_and(|has_changed| !has_changed) {
        hand_back(dispatch, belt.clear_if_older_than(STALE_AFTER)).await;
        let wanted = if may_have_work { belt.demand() } else { 0 };
        if wanted == 0 {
            tokio::select! {
                biased;
                () = ready.notified(), if !may_have_work => may_have_work = true,
                () = belt.hungry(), if may_have_work => {}
                _ = assignments.changed() => return,
                () = sleep(STALE_AFTER), if !belt.is_empty() => {}
            }
            continue;
        }
        let claimed = match dispatch.store.claim(queue.id(), wanted).await {
            Ok(claimed) => claimed,
            Err(error) => {
                tracing::warn!(queue = %queue.name, "cannot claim jobs: {error}");
                sleep(RETRY_CLAIM_AFTER).await;
                continue;
            }
        };
        may_have_work = claimed.len() == wanted;
        // A job that was accepted after a deploy must not run on the version before it, and the
        // catalog knows of the deploy sooner than the assignment does.
        let known = dispatch.definitions.known(&worker.namespace);
        if !known.is_ok_and(|known| {
            known.queues_by_id.get(&queue.id()).is_some_and(|now| consumer.assignment.is_same_as(now))
        }) {
            hand_back(dispatch, claimed).await;
            _ = assignments.changed().await;
            return;
        }
        runner::start(dispatch, belt, belt.load(claimed));
    }
}

/// Gives back jobs that never started. The next claim waits for this, or it would pass them by.
async fn hand_back(dispatch: &Dispatch, jobs: Vec<Claimed>) {
    join_all(jobs.iter().map(|job| outcome::commit_until_answered(&dispatch.store, outcome::handing_back(job)))).await;
}
