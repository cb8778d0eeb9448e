//! Runners: each takes jobs off a belt, one at a time, and keeps the claim of the one that it has.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use tokio::time::sleep;
use wharfie_model::{
    attempt::{Outcome, Run},
    change::{Change, Effects},
    life::{Event, Report},
    policy::Jitter,
};
use wharfie_store::{Claimed, Store};

use super::{
    Consumer, Dispatch,
    attempt::{End, attempt},
    belt::{Belt, LastJob},
    outcome::{RETRY_AFTER, commit_outcome, commit_until_answered, handing_back},
};

/// A runner whose jobs never pause lets other queues' runners have its thread this often.
const SLICE: Duration = Duration::from_micros(500);

pub(super) fn start(dispatch: &Arc<Dispatch>, belt: &Arc<Belt>, runners: usize) {
    for _ in 0..runners {
        dispatch.tasks.spawn_on(run(dispatch.clone(), belt.clone()), dispatch.sandbox.runtime());
    }
}

async fn run(dispatch: Arc<Dispatch>, belt: Arc<Belt>) {
    let (mut last, mut yielded_at) = (LastJob::None, Instant::now());
    while let Some((consumer, claimed)) = belt.next(last) {
        last = LastJob::RanThrough;
        let meanwhile = async {
            // This is reached only if the attempt does not end in its first poll.
            last = LastJob::Paused;
            start(&dispatch, &belt, belt.pause());
            tokio::select! {
                () = Box::pin(keep_claim(&dispatch.store, &claimed)) => End::Reported,
                () = dispatch.out_of_time.cancelled() => End::Unspent,
            }
        };
        let ended = tokio::select! {
            biased;
            ended = AssertUnwindSafe(attempt(&dispatch, &consumer, &claimed, &belt)).catch_unwind() => ended,
            end = meanwhile => Ok(end),
        };
        match ended {
            Ok(End::Reported) => {}
            Ok(End::Unspent) => _ = Box::pin(commit_until_answered(&dispatch.store, handing_back(&claimed))).await,
            Err(_) => Box::pin(fail_for_panic(&dispatch.store, &consumer, &claimed)).await,
        }
        if yielded_at.elapsed() >= SLICE {
            tokio::task::yield_now().await;
            yielded_at = Instant::now();
        }
    }
}

/// Records and renews the claim when the store asks for it. Ends only if the claim is lost.
async fn keep_claim(store: &Store, claimed: &Claimed) {
    let mut renewed_at = None;
    while let Some(due) = store.renewal_due(claimed.claim, renewed_at) {
        sleep(due.since(store.now())).await;
        let now = store.now();
        let held = Event::Held(claimed.claim.lease, store.claim_lapses_at(now));
        match store.commit(Change::Job(claimed.standing.id, held, Effects::default())).await {
            Ok(Ok(())) => renewed_at = Some(now),
            Ok(Err(_)) => {
                return tracing::warn!(job = %claimed.standing.id, "stopping an attempt, because the job is no longer this node's");
            }
            Err(_) => sleep(RETRY_AFTER).await,
        }
    }
    std::future::pending().await
}

/// A fault of ours must cost one attempt, and not leave the job claimed and its runner gone.
async fn fail_for_panic(store: &Store, consumer: &Consumer, claimed: &Claimed) {
    let run =
        Run { version: None, started_at: claimed.claim.lease.since(), finished_at: store.now(), logs: Vec::new() };
    let outcome = Outcome::Retry("the server hit an internal fault during the attempt; its log has the details".into());
    let retry = consumer.assignment.queue.policy.retry;
    let report = Report { conflicts: Vec::new(), run, outcome, retry, jitter: Jitter(rand::random()) };
    let ended = Event::Ended(claimed.claim.lease, Box::new(report));
    commit_outcome(store, Change::Job(claimed.standing.id, ended, Effects::default())).await;
}
