//! Consuming a queue from inside the process, as bridges do: on short leases that are kept alive.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use wharfie_model::{
    attempt::Outcome,
    change::{Change, Effects},
    job::Job,
    life::Event,
    name::Name,
    policy::RetryPolicy,
};

use super::{LeaseToken, Leases, Loan, checked, recent::Particulars};
use crate::{
    Error, InQueue, Result,
    catalog::Queue,
    outcome::{PANICKED, RETRY_AFTER, commit_outcome, commit_until_answered},
};

/// How soon another node, or the next start, has the jobs of one that died.
const LEASE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const WAIT_FOR_JOBS: Duration = Duration::from_secs(30);
/// How long handlers may go on once consuming has ended. Their jobs then go back unspent.
const GRACE: Duration = Duration::from_secs(2);

/// What a handler made of its job. An outcome and its effects alone will do as well.
pub struct Consumed {
    /// How the attempt ended.
    pub outcome: Outcome,
    /// What commits with that.
    pub effects: Effects,
    /// What follows a failure, in place of the queue's policy.
    pub retry: Option<RetryPolicy>,
}

impl From<(Outcome, Effects)> for Consumed {
    fn from((outcome, effects): (Outcome, Effects)) -> Self {
        Self { outcome, effects, retry: None }
    }
}

impl Leases {
    /// Gives `handle` the jobs of a queue that no guest consumes, as many at once as its concurrency,
    /// until the node stops or `until` is cancelled. The effects commit with a `Done` or an `Again`;
    /// if their reads are stale, the job runs again. A handler whose job is cancelled is dropped.
    pub async fn consume<F>(&self, namespace: &Name, queue: &str, until: &CancellationToken, handle: impl Fn(Loan) -> F)
    where
        F: Future<Output: Into<Consumed>> + Send + 'static,
    {
        let (mut running, out_of_time) = (JoinSet::new(), CancellationToken::new());
        let feeding = async {
            loop {
                let Ok(InQueue { queue, item: loans }) = self.take_for_free_slots(namespace, queue, &mut running).await
                else {
                    sleep(RETRY_AFTER).await;
                    continue;
                };
                for loan in loans {
                    let (leases, queue, out_of_time) = (self.clone(), queue.clone(), out_of_time.clone());
                    let (token, job) = (loan.token, loan.job.job.clone());
                    let claim = loan.job.fate.standing().and_then(|standing| standing.claim);
                    let work = if_input_fits(queue.clone(), job.clone(), handle(loan));
                    let work = out_of_time.run_until_cancelled_owned(work);
                    running.spawn(async move {
                        leases.see_through(&queue, token, Particulars::of(&job, claim), work).await
                    });
                }
            }
        };
        self.jobs.stopping.run_until_cancelled(until.run_until_cancelled(feeding)).await;
        let mut ended = pin!(running.join_all());
        if tokio::time::timeout(GRACE, &mut ended).await.is_err() {
            out_of_time.cancel();
            ended.await;
        }
    }

    async fn take_for_free_slots(
        &self,
        namespace: &Name,
        queue: &str,
        running: &mut JoinSet<()>,
    ) -> Result<InQueue<Vec<Loan>>> {
        let concurrency = self.jobs.queue(namespace, queue).await?.policy.concurrency as usize;
        while running.len() >= concurrency && running.join_next().await.is_some() {}
        while running.try_join_next().is_some() {}
        let free = concurrency.saturating_sub(running.len());
        self.take_if(check_has_no_guest, namespace, queue, free, LEASE, WAIT_FOR_JOBS).await
    }

    async fn see_through(
        &self,
        queue: &Queue,
        LeaseToken(_, lease): LeaseToken,
        job: Particulars,
        work: impl Future<Output = Option<Consumed>>,
    ) {
        let store = &self.jobs.store;
        let keep_lease = async {
            loop {
                sleep(RENEW_EVERY).await;
                let held = Change::event(job.reference.clone(), Event::Held(lease, store.now() + LEASE, None));
                if matches!(store.commit(held).await, Ok(Err(_))) {
                    return;
                }
            }
        };
        let answer = tokio::select! {
            biased;
            answer = AssertUnwindSafe(work).catch_unwind() => {
                answer.unwrap_or_else(|_| Some((Outcome::Retry(PANICKED.into()), Effects::default()).into()))
            }
            () = keep_lease => return,
        };
        if let Some(Consumed { outcome, effects, retry }) = answer {
            let outcome = checked(outcome).unwrap_or_else(|fault| Outcome::Fatal(fault.to_string()));
            let effects = if outcome.commits_effects() { effects } else { Effects::default() };
            let mut report = job.report(queue, outcome, Vec::new(), store.now());
            report.retry = retry.unwrap_or(report.retry);
            let ended = Event::Ended(lease, report);
            if commit_outcome(store, Change::Job(job.reference.clone(), ended, effects)).await.is_none() {
                return;
            }
        }
        _ = commit_until_answered(store, Change::event(job.reference, Event::HandedBack(lease, true))).await;
    }
}

async fn if_input_fits(queue: Arc<Queue>, job: Arc<Job>, work: impl Future<Output: Into<Consumed>>) -> Consumed {
    match queue.check_input(&job).await {
        Ok(()) => work.await.into(),
        Err(fault) => (Outcome::Fatal(fault.to_string()), Effects::default()).into(),
    }
}

fn check_has_no_guest(queue: &Queue) -> Result<()> {
    match queue.guest() {
        Some(worker) => Err(Error::Conflict(format!("worker \"{}\" consumes the queue", worker.manifest.name))),
        None => Ok(()),
    }
}
