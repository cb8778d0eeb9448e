//! Claims one queue's jobs as fast as its runners take them, and no faster.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use wharfie_sandbox::Slot;

use super::{Assignment, Consumer, Dispatch, belt::Belt, runner};
use crate::{intake::Taken, outcome::hand_back};

/// Jobs that have sat on the belt for this long go back, for another node or a later claim.
const STALE_AFTER: Duration = Duration::from_millis(250);
const RETRY_CLAIM_AFTER: Duration = Duration::from_millis(500);
const RETRY_LOAD_AFTER: Duration = Duration::from_secs(5);

/// Feeds the belt until the assignment's sender is dropped.
pub(super) async fn feed(dispatch: Arc<Dispatch>, mut assignments: watch::Receiver<Assignment>) {
    let new_belt = |assignment: &Assignment| {
        let (sandbox, share) = (&dispatch.sandbox, assignment.resident.share.clone());
        Arc::new(Belt::new(sandbox.runtime().metrics().num_workers(), sandbox.most_slots_per_share(), share))
    };
    let mut belt = new_belt(&assignments.borrow());
    while assignments.has_changed().is_ok() {
        let assignment = assignments.borrow_and_update().clone();
        if *belt.share() != assignment.resident.share {
            belt = new_belt(&assignment);
        }
        let loading = dispatch.programs.get(&assignment.resident.worker.version.component);
        let loaded = tokio::select! {
            loaded = loading => loaded,
            () = dispatch.stopping.cancelled() => return,
        };
        match loaded {
            Ok(program) => {
                let consumer = Consumer::new(assignment, program);
                feed_until_reassigned(&dispatch, &belt, consumer, &mut assignments).await;
                hand_back(&dispatch.store, belt.clear_if_older_than(Duration::ZERO)).await;
                belt.free_idle_slot();
            }
            Err(error) => {
                tracing::error!(worker = %assignment.resident.worker.manifest.name, "cannot load the worker, so its jobs wait: {error}");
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
    let queue = &consumer.assignment.queue;
    let ready = dispatch.store.signals().ready(queue.id());
    belt.assign(consumer.clone());
    // When there may be a job to claim. If absent, only after a signal.
    let mut claim_at = Some(Instant::now());
    while assignments.has_changed().is_ok_and(|has_changed| !has_changed) {
        // The next claim waits for this, or it would pass these jobs by.
        hand_back(&dispatch.store, belt.clear_if_older_than(STALE_AFTER)).await;
        let is_due = claim_at.is_some_and(|time| time <= Instant::now());
        let wanted = if is_due { belt.demand() } else { 0 };
        if belt.lacks_slot(wanted > 0) {
            let Some(slot) = Box::pin(wait_for_slot(dispatch, belt, assignments)).await else { return };
            runner::start(dispatch, belt, belt.admit(slot));
            // Jobs may have gone back meanwhile, and the slot must not be lost before they are claimed.
            claim_at = Some(Instant::now());
            continue;
        }
        if wanted == 0 {
            belt.free_idle_slot();
            tokio::select! {
                biased;
                () = ready.notified(), if claim_at.is_none() => claim_at = Some(Instant::now()),
                () = belt.hungry(), if is_due => {}
                () = belt.held_back() => {}
                _ = assignments.changed() => return,
                () = sleep_until(claim_at.unwrap_or_else(Instant::now)), if claim_at.is_some() && !is_due => {}
                () = sleep(STALE_AFTER), if !belt.is_empty() => {}
            }
            continue;
        }
        let Taken { jobs: claimed, more_in } =
            dispatch.intake.take(queue, wanted, None).await.unwrap_or_else(|error| {
                tracing::debug!(queue = %queue.name, "cannot claim jobs: {error}");
                Taken { jobs: Vec::new(), more_in: Some(RETRY_CLAIM_AFTER) }
            });
        claim_at = more_in.map(|pause| Instant::now() + pause);
        if !consumer.is_current(&dispatch.definitions) {
            belt.free_idle_slot();
            hand_back(&dispatch.store, claimed).await;
            // Two changes that undo each other may leave the assignment as it was.
            _ = tokio::time::timeout(STALE_AFTER, assignments.changed()).await;
            return;
        }
        runner::start(dispatch, belt, belt.load(claimed));
    }
}

/// Stands in line for a slot, unless the assignment changes first.
async fn wait_for_slot(
    dispatch: &Dispatch,
    belt: &Belt,
    assignments: &mut watch::Receiver<Assignment>,
) -> Option<Slot> {
    let mut slot = pin!(dispatch.sandbox.slot(belt.share()));
    loop {
        tokio::select! {
            biased;
            slot = &mut slot => return Some(slot),
            _ = assignments.changed() => return None,
            () = sleep(STALE_AFTER), if !belt.is_empty() => {
                hand_back(&dispatch.store, belt.clear_if_older_than(STALE_AFTER)).await;
            }
        }
    }
}
