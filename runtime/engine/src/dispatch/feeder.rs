//! Claims one queue's jobs as fast as its runners take them, and no faster.
//!
//! A feeder holds a program only while its queue is in use. An idle one is a task that awaits a signal.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use wharfie_model::job::JobState;
use wharfie_sandbox::Slot;

use super::{Assignment, Consumer, Dispatch, belt::Belt, runner};
use crate::{Queue, intake::Taken, outcome::hand_back};

/// Jobs that have sat on the belt for this long go back, for another node or a later claim.
const STALE_AFTER: Duration = Duration::from_millis(250);
const RETRY_CLAIM_AFTER: Duration = Duration::from_millis(500);
const RETRY_LOAD_AFTER: Duration = Duration::from_secs(5);
/// A feeder lets go of its program once it has claimed nothing for this long, or up to twice that.
const IDLE_AFTER: Duration = Duration::from_secs(300);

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
        tokio::select! {
            biased;
            _ = assignments.changed() => continue,
            () = until_needed(&dispatch, &belt, &assignment.queue) => {}
        }
        let loading = dispatch.programs.get(&assignment.resident.worker.version.component);
        let loaded = tokio::select! {
            loaded = Box::pin(loading) => loaded,
            () = dispatch.stopping.cancelled() => return,
        };
        match loaded {
            Ok(program) => {
                let consumer = Consumer::new(assignment, program);
                Box::pin(feed_while_in_use(&dispatch, &belt, consumer, &mut assignments)).await;
                hand_back(&dispatch.store, belt.clear_if_older_than(Duration::ZERO)).await;
                belt.free_idle_slot();
            }
            Err(error) => {
                let worker = &assignment.resident.worker;
                tracing::error!(namespace = %worker.namespace, worker = %worker.manifest.name, "cannot load the worker, so its jobs wait: {error}");
                _ = tokio::time::timeout(RETRY_LOAD_AFTER, assignments.changed()).await;
            }
        }
    }
}

/// Waits until the queue may have a job to start.
async fn until_needed(dispatch: &Dispatch, belt: &Belt, queue: &Queue) {
    let counts = Box::pin(dispatch.store.counts(&[queue.id()])).await;
    if !queue.is_stopped() && counts.map_or(true, |counts| counts[&queue.id()][&JobState::Ready] > 0) {
        return;
    }
    belt.unassign();
    if queue.is_stopped() { pending().await } else { dispatch.store.signals().ready(queue.id()).notified().await }
}

/// Returns when the assignment changes, or the queue has long been idle.
async fn feed_while_in_use(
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
    let (mut idle, mut has_claimed) = (pin!(sleep(IDLE_AFTER)), false);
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
                () = &mut idle, if claim_at.is_none() => {
                    if !std::mem::take(&mut has_claimed) {
                        return;
                    }
                    idle.as_mut().reset(Instant::now() + IDLE_AFTER);
                }
            }
            continue;
        }
        let Taken { jobs: claimed, more_in } =
            dispatch.intake.take(queue, wanted, None).await.unwrap_or_else(|error| {
                tracing::debug!(namespace = %queue.namespace, queue = %queue.name, "cannot claim jobs: {error}");
                Taken { jobs: Vec::new(), more_in: Some(RETRY_CLAIM_AFTER) }
            });
        has_claimed |= !claimed.is_empty();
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
