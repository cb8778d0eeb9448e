//! Runners: each takes jobs off a belt, one at a time, and keeps the claim of the one that it has.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use wharfie_model::{
    attempt::{Outcome, Progress},
    life::{Event, Report},
    policy::Jitter,
};
use wharfie_store::{Claimed, Interest, Store};

use super::{
    Consumer, Dispatch,
    attempt::{End, Station, attempt},
    belt::{Belt, LastJob},
};
use crate::outcome::{PANICKED, commit_outcome, hand_back};

/// The least time between two writes of one attempt's progress.
const REPORT_EVERY: Duration = Duration::from_millis(200);

/// The latest progress of a runner's job.
#[derive(Default)]
pub(super) struct Reports {
    latest: Mutex<Option<Arc<Progress>>>,
    arrived: Notify,
}

impl Reports {
    pub fn set(&self, progress: Progress) {
        *self.latest.lock() = Some(Arc::new(progress));
        self.arrived.notify_one();
    }
}

pub(super) fn start(dispatch: &Arc<Dispatch>, belt: &Arc<Belt>, runners: usize) {
    for _ in 0..runners {
        dispatch.tasks.spawn_on(run(dispatch.clone(), belt.clone()), dispatch.sandbox.runtime());
    }
}

async fn run(dispatch: Arc<Dispatch>, belt: Arc<Belt>) {
    let Dispatch { store, sandbox, .. } = &*dispatch;
    let (mut pace, mut last) = (sandbox.pace(belt.share()), LastJob::None);
    let mut reports = Arc::<Reports>::default();
    loop {
        pace.turn().await;
        let Some((consumer, claimed, slot)) = belt.next(last, sandbox.try_slot(belt.share())) else { return };
        if reports.latest.lock().is_some() {
            reports = Arc::default();
        }
        last = LastJob::RanThrough;
        // This needs no turn, so a claim is renewed however long its attempt stands in line.
        let meanwhile = async {
            // This is reached only if the attempt does not end in its first poll.
            last = LastJob::Paused;
            start(&dispatch, &belt, belt.pause());
            tokio::select! {
                () = Box::pin(keep_claim(store, &consumer, &claimed, &reports)) => End::Reported,
                () = dispatch.out_of_time.cancelled() => End::Unspent,
            }
        };
        let ended = {
            let station = Station { dispatch: &dispatch, belt: &belt, reports: &reports };
            let attempt = pin!(AssertUnwindSafe(attempt(station, &consumer, &claimed, slot)).catch_unwind());
            tokio::select! {
                biased;
                ended = pace.run(attempt) => ended,
                end = meanwhile => Ok(end),
            }
        };
        match ended {
            Ok(End::Reported) => {}
            Ok(End::Unspent) => {
                pace.end_turn();
                Box::pin(hand_back(store, vec![claimed])).await;
            }
            Err(_) => {
                pace.end_turn();
                Box::pin(fail_for_panic(store, &consumer, &claimed)).await;
            }
        }
    }
}

/// Records and renews the claim when the store asks for it, and passes on the guest's progress.
/// Ends only if the job is cancelled or the claim is lost.
async fn keep_claim(store: &Store, consumer: &Consumer, claimed: &Claimed, reports: &Reports) {
    // Most attempts are over before this, and cost nothing more.
    sleep(REPORT_EVERY).await;
    let watch = store.signals().watch(claimed.standing.id, Interest::Attempt);
    let renew = async {
        let mut renewed_until = None;
        loop {
            let pause = store.renew_in(renewed_until.unwrap_or(claimed.claim.until), renewed_until.is_some());
            _ = timeout(pause.unwrap_or(Duration::MAX), reports.arrived.notified()).await;
            let (until, progress) = (store.claim_lapses_at(store.now()), reports.latest.lock().clone());
            match store.commit(claimed.change(Event::Held(claimed.claim.lease, until, progress))).await {
                Ok(Ok(_)) => renewed_until = Some(until),
                Ok(Err(_)) => return,
                Err(_) => {}
            }
            sleep(REPORT_EVERY).await;
        }
    };
    let (namespace, job) = (&consumer.assignment.queue.namespace, claimed.standing.id);
    tokio::select! {
        _ = watch.ended() => {}
        () = renew => tracing::warn!(%namespace, %job, "stopping an attempt, because the job is no longer this node's"),
    }
}

/// A fault of ours must cost one attempt, and not leave the job claimed and its runner gone.
async fn fail_for_panic(store: &Store, consumer: &Consumer, claimed: &Claimed) {
    let run = claimed.claim.cut_off_at(store.now());
    let outcome = Outcome::Retry(PANICKED.into());
    let retry = consumer.assignment.queue.policy.retry;
    let report = Report { conflicts: Vec::new(), run, outcome, retry, jitter: Jitter(rand::random()) };
    let ended = Event::Ended(claimed.claim.lease, Box::new(report));
    commit_outcome(store, claimed.change(ended)).await;
}
