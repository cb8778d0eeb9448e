//! Sees a claimed job through: runs it, commits its outcome, and keeps its claim meanwhile.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::sleep;
use wharfie_model::{
    attempt::{Outcome, Run},
    change::{Change, Effects, Refusal, Verdict},
    life::{Event, FREE_CONFLICTS, Report, conflict_message},
    policy::{Jitter, RetryPolicy},
};
use wharfie_sandbox::{Task, TaskRun};
use wharfie_store::{Claimed, Store, StoreError};

use super::{Consumer, Dispatch, belt::Belt, host::AttemptHost};

/// A runner moves on without waiting for the commit of a plain result up to this weight.
const LIGHT_OUTCOME: usize = 16 << 10;
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// One runner: takes jobs off the belt until it is empty.
pub(super) async fn run_belt(dispatch: Arc<Dispatch>, belt: Arc<Belt>) {
    let mut had_job = false;
    while let Some((consumer, claimed)) = belt.next(had_job) {
        if had_job {
            // Other queues' runners share this thread.
            tokio::task::yield_now().await;
        }
        had_job = true;
        let attempt = AssertUnwindSafe(attempt(&dispatch, &consumer, &claimed, &belt)).catch_unwind();
        let unspent = tokio::select! {
            biased;
            ended = attempt => match ended {
                Ok(end) => end == End::Unspent,
                Err(_) => {
                    Box::pin(fail_for_panic(&dispatch.store, &consumer, &claimed)).await;
                    false
                }
            },
            () = keep_claim(&dispatch.store, &claimed) => false,
            () = dispatch.out_of_time.cancelled() => true,
        };
        if unspent {
            _ = commit_until_answered(&dispatch.store, handing_back(&claimed)).await;
        }
    }
}

#[derive(PartialEq, Eq)]
enum End {
    /// The outcome is committed, on its way, or refused because the job has another holder.
    Reported,
    /// The job must be handed back.
    Unspent,
}

async fn attempt(dispatch: &Arc<Dispatch>, consumer: &Arc<Consumer>, claimed: &Claimed, belt: &Arc<Belt>) -> End {
    let Dispatch { store, sandbox, .. } = &**dispatch;
    let Consumer { assignment, program } = &**consumer;
    let slot = sandbox.slot(&assignment.share).await;
    // Handing back a job that is too late is what expires it.
    if dispatch.stopping.is_cancelled() || claimed.standing.has_expired(store.now()) {
        return End::Unspent;
    }
    let Some(task) = task_of(store, consumer, claimed).await else { return unspent_after_pause().await };
    let retry = RetryPolicy { attempts: task.max_attempts, ..assignment.queue.policy.retry };

    let (mut conflicts, mut contested) = (Vec::new(), Vec::new());
    loop {
        let host = Arc::new(AttemptHost::new(
            dispatch.clone(),
            consumer.clone(),
            task.job.clone(),
            claimed.standing.tally.round,
        ));
        if !contested.is_empty() {
            Box::pin(dispatch.turns.take_before_run(&host.scope, &contested, &host.turns)).await;
        }
        let started_at = store.now();
        let TaskRun { outcome, state, jobs, logs } = sandbox.run_task(&slot, program, task.clone(), host.clone()).await;
        let run = Run { version: Some(assignment.worker.version.number), started_at, finished_at: store.now(), logs };
        let Some(outcome) = outcome else { return unspent_after_pause().await };

        let mut effects = Effects::default();
        if outcome.commits_effects() {
            effects = Effects { jobs, state: state.into_change(&host.scope).map(Box::new) };
        }
        let out_of_turn = dispatch.turns.take_before_commit(effects.state.as_deref(), &host.turns);
        let is_plain = matches!(outcome, Outcome::Done(_)) && effects.is_empty();
        let report = Report { conflicts, run, outcome, retry, jitter: Jitter(rand::random()) };
        let change = Change::Job(claimed.standing.id, Event::Ended(claimed.claim.lease, Box::new(report)), effects);

        // No later job can tell whether a plain result has committed yet.
        if is_plain && change.weight() <= LIGHT_OUTCOME {
            let (committing, counted) = (commit_outcome(store, change), belt.uncommitted());
            dispatch.tasks.spawn(committing.map(move |_| drop(counted)));
            return End::Reported;
        }
        let stale = match out_of_turn {
            Some(key) => Some((vec![key], change)),
            None => commit_outcome(store, change).await,
        };
        let Some((keys, Change::Job(id, Event::Ended(lease, mut report), _))) = stale else { return End::Reported };
        dispatch.turns.note_conflict(&host.scope, &keys);
        if claimed.standing.tally.conflicts as usize + report.conflicts.len() >= FREE_CONFLICTS as usize {
            report.outcome = Outcome::Retry(conflict_message(&keys[0]));
            commit_outcome(store, Change::Job(id, Event::Ended(lease, report), Effects::default())).await;
            return End::Reported;
        }
        conflicts = report.conflicts;
        conflicts.push((report.run, keys[0].clone()));
        contested.extend(keys);
    }
}

/// Gathers what the guest is given, or nothing if the store cannot be read.
async fn task_of(store: &Store, consumer: &Consumer, claimed: &Claimed) -> Option<Task> {
    let (standing, assignment) = (&claimed.standing, &consumer.assignment);
    let job = match &claimed.job {
        Some(job) => job.clone(),
        None => Box::pin(store.job_content(standing.id)).await.ok()??,
    };
    let checkpoint = if standing.tally.round > 0 { Box::pin(store.checkpoint(standing.id)).await.ok()? } else { None };
    Some(Task {
        max_attempts: job.max_attempts.map_or(assignment.queue.policy.retry.attempts, u32::from),
        job,
        queue: assignment.queue.name.clone(),
        checkpoint,
        attempt: standing.tally.failures + 1,
        limits: assignment.worker.manifest.limits,
    })
}

/// The store or the node's memory is in trouble, and trying again at once would add to it.
async fn unspent_after_pause() -> End {
    sleep(RETRY_AFTER).await;
    End::Unspent
}

/// Commits an attempt's outcome, or the failure that it turns out to be. If its reads are stale,
/// gives the keys that changed, and the change back.
fn commit_outcome(store: &Store, change: Change) -> impl Future<Output = Option<(Vec<String>, Change)>> + use<> {
    let (committing, store) = (commit_until_answered(store, change), store.clone());
    async move {
        let (answer, Some(change)) = committing.await else { return None };
        let error = match answer {
            Ok(Err(Refusal::Conflict(keys))) => return Some((keys, change)),
            Ok(Err(Refusal::BadWrite(bad))) => bad.to_string(),
            Err(refused) => format!("the attempt's outcome cannot be stored: {refused}"),
            Ok(_) => {
                tracing::warn!("an attempt's outcome was refused, because the job is no longer this node's");
                return None;
            }
        };
        let Change::Job(id, Event::Ended(lease, mut report), _) = change else { return None };
        report.outcome = Outcome::Fatal(error);
        let failure = Change::Job(id, Event::Ended(lease, report), Effects::default());
        if let (Err(error), _) = Box::pin(commit_until_answered(&store, failure)).await {
            tracing::error!(job = %id, "cannot store a job's failure: {error}");
        }
        None
    }
}

/// Queues a change that shows a lease, and repeats it for as long as the store cannot take it. The
/// lease makes that safe: once the change is made, a repeat is refused.
pub(super) fn commit_until_answered(
    store: &Store,
    change: Change,
) -> impl Future<Output = (Result<Verdict, StoreError>, Option<Change>)> + use<> {
    let (mut committing, store) = (store.commit_or_return(change), store.clone());
    async move {
        loop {
            match (&mut committing).await {
                (Err(StoreError::Unavailable(_) | StoreError::Full(_) | StoreError::InDoubt(_)), Some(change)) => {
                    Box::pin(sleep(RETRY_AFTER)).await;
                    committing = store.commit_or_return(change);
                }
                answer => return answer,
            }
        }
    }
}

pub(super) fn handing_back(claimed: &Claimed) -> Change {
    Change::Job(claimed.standing.id, Event::HandedBack(claimed.claim.lease), Effects::default())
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
    let run = Run { version: None, started_at: claimed.claim.since, finished_at: store.now(), logs: Vec::new() };
    let outcome = Outcome::Retry("the server hit an internal fault during the attempt; its log has the details".into());
    let retry = consumer.assignment.queue.policy.retry;
    let report = Report { conflicts: Vec::new(), run, outcome, retry, jitter: Jitter(rand::random()) };
    let ended = Event::Ended(claimed.claim.lease, Box::new(report));
    commit_outcome(store, Change::Job(claimed.standing.id, ended, Effects::default())).await;
}
