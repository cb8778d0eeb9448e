//! One claimed job's runs, from the first to the one whose outcome commits.

use std::sync::Arc;

use tokio::time::sleep;
use wharfie_model::{
    attempt::{Outcome, Run},
    change::{Change, Effects},
    life::{Event, FREE_CONFLICTS, Report, conflict_message},
    policy::Jitter,
};
use wharfie_sandbox::{Reusable, Task, TaskRun};
use wharfie_store::{Claimed, Store};

use super::{
    Consumer, Dispatch,
    belt::Belt,
    host::{AttemptHost, Hold},
    recording::Recording,
    runner::Reports,
    source,
};
use crate::{
    connections::{Gate, gate},
    outcome::{RETRY_AFTER, commit_outcome, commit_outcome_then},
};

/// A runner moves on without waiting for the commit of a plain result up to this weight.
const LIGHT_OUTCOME: usize = 16 << 10;

#[derive(PartialEq, Eq)]
pub(super) enum End {
    /// The outcome is committed, on its way, or refused because the job has another holder.
    Reported,
    /// The job must be handed back.
    Unspent,
}

pub(super) async fn attempt(
    dispatch: &Arc<Dispatch>,
    active: &Arc<Consumer>,
    claimed: &Claimed,
    belt: &Arc<Belt>,
    reports: &Arc<Reports>,
) -> End {
    let Dispatch { store, sandbox, .. } = &**dispatch;
    let pinned = match active.other_version_for(&claimed.standing) {
        Some(version) => match Box::pin(active.on_version(dispatch, version)).await {
            Ok(pinned) => Some(pinned),
            Err(error) => {
                tracing::error!(job = %claimed.standing.id, "cannot load version {version}, which the job is on: {error}");
                return unspent_after_pause().await;
            }
        },
        None => None,
    };
    let consumer = pinned.as_ref().unwrap_or(active);
    let Consumer { assignment, program, .. } = &**consumer;
    let slot = sandbox.slot(&assignment.resident.share).await;
    // Handing back a job that is too late is what expires it.
    if dispatch.stopping.is_cancelled()
        || !active.is_current(&dispatch.definitions)
        || claimed.standing.has_expired(store.now())
    {
        return End::Unspent;
    }
    let Some(mut task) = task_of(store, consumer, claimed).await else { return unspent_after_pause().await };
    let mut connection = None;
    if let Some(name) = &task.job.connection {
        let worker = &assignment.resident.worker;
        let set_aside = |event| {
            commit_in_the_background(dispatch, belt, claimed.change(event));
            End::Reported
        };
        match gate(&dispatch.definitions, &worker.namespace, &worker.manifest.name, name).await {
            Ok(Gate::Open(open)) => connection = Some(open),
            Ok(Gate::Closed(wait)) => return set_aside(Event::Parked(claimed.claim.lease, wait)),
            Ok(Gate::Gone) => return set_aside(Event::Cancelled("its connection was deleted")),
            Err(_) => return unspent_after_pause().await,
        }
    }
    let mut retry = assignment.queue.policy.retry.of_job(&task.job);
    claimed.start();

    let (mut conflicts, mut contested) = (Vec::new(), Vec::new());
    let mut recorded = claimed.standing.flow.as_ref().map_or(0, |flow| flow.steps);
    let mut free_conflicts = FREE_CONFLICTS.saturating_sub(claimed.standing.tally.conflicts);
    loop {
        let recorded_before_run = recorded;
        let steps = (!consumer.is_for_source && !claimed.standing.is_relayed).then_some(recorded);
        let (lease, round) = (claimed.claim.lease, claimed.standing.tally.round);
        let hold = Hold { lease, round, steps, reports: reports.clone() };
        let host = AttemptHost::new(
            dispatch.clone(),
            assignment.resident.clone(),
            connection.clone(),
            task.job.clone(),
            Some(hold),
        );
        if !contested.is_empty() {
            Box::pin(dispatch.turns.take_before_run(&host.scope, &contested, &host.turns)).await;
        }
        let started_at = store.now();
        let (ran, effects) = if consumer.is_for_source {
            Box::pin(source::run(&host, &slot, program, &task, &mut retry)).await
        } else {
            let checked = async {
                let task = host.with_secrets(&task)?;
                // A later version's schema has no say over a job in mid-flow.
                if recorded > 0 { Ok(task) } else { assignment.queue.check_input(&task.job).await.map(|()| task) }
            };
            let mut recording = Recording::default();
            let mut ran = match checked.await {
                Ok(task) => {
                    let host = recording.begin(&host, &claimed.standing, &task);
                    sandbox.run_task(&slot, program, task, host).await
                }
                Err(fault) => TaskRun { outcome: Some(Outcome::Fatal(fault.to_string())), ..TaskRun::default() },
            };
            let flow = host.close_steps(&mut ran, &mut recorded).await;
            let effects = Effects { flow, ..host.settle(&mut ran) };
            recording.keep_if_failed(&host, &task, (&ran.outcome, &ran.logs), started_at).await;
            (ran, effects)
        };
        let version = Some(assignment.resident.worker.version.number);
        let run = Run { version, started_at, finished_at: store.now(), logs: ran.logs, failure: ran.failure };
        let (outcome, known_stale) = match ran.outcome {
            Some(outcome) => {
                (outcome, dispatch.turns.take_before_commit(effects.state.as_deref(), &host.turns).map(|key| vec![key]))
            }
            None => match host.stale_keys() {
                Some(keys) => (Outcome::Retry(conflict_message(&keys[0])), Some(keys)),
                None => return unspent_after_pause().await,
            },
        };
        let is_plain = matches!(outcome, Outcome::Done(_)) && effects.is_empty();
        let report = Report { conflicts, run, outcome, retry, jitter: Jitter(rand::random()) };
        let change =
            Change::Job(claimed.standing.reference(), Event::Ended(claimed.claim.lease, Box::new(report)), effects);

        let keep_instance = || ran.instance.into_iter().for_each(Reusable::keep);

        // No later job can tell whether a plain result has committed yet.
        if is_plain && change.weight() <= LIGHT_OUTCOME {
            claimed.stop();
            keep_instance();
            commit_in_the_background(dispatch, belt, change);
            return End::Reported;
        }
        let stale = match known_stale {
            Some(keys) => Some((keys, change)),
            None => Box::pin(commit_outcome_then(store, change, keep_instance)).await,
        };
        let Some((keys, Change::Job(_, Event::Ended(lease, mut report), _))) = stale else { return End::Reported };
        dispatch.turns.note_conflict(&host.scope, &keys);
        // Each step has a full set of retries and of free conflicts, and no use for the turns of those before it.
        if recorded > recorded_before_run {
            (task.attempt, free_conflicts) = (1, FREE_CONFLICTS);
            contested.clear();
        }
        if free_conflicts == 0 {
            report.outcome = Outcome::Retry(conflict_message(&keys[0]));
            Box::pin(commit_outcome(store, claimed.change(Event::Ended(lease, report)))).await;
            return End::Reported;
        }
        free_conflicts -= 1;
        conflicts = report.conflicts;
        // A long flow may have any number, and the history keeps the latest.
        if conflicts.len() == FREE_CONFLICTS as usize {
            conflicts.remove(0);
        }
        conflicts.push((report.run, keys[0].clone()));
        contested.extend(keys);
    }
}

fn commit_in_the_background(dispatch: &Arc<Dispatch>, belt: &Arc<Belt>, change: Change) {
    let (open, later) = ((belt.uncommitted(), dispatch.tasks.token()), dispatch.clone());
    dispatch.store.commit_then(change, move |(_, unmade)| {
        if let Some(change) = unmade {
            tokio::spawn(async move {
                commit_outcome(&later.store, change).await;
                drop(open);
            });
        }
    });
}

/// Gathers what the guest is given, or nothing if the store cannot be read.
async fn task_of(store: &Store, consumer: &Consumer, claimed: &Claimed) -> Option<Task> {
    let (standing, assignment) = (&claimed.standing, &consumer.assignment);
    let job = match &claimed.job {
        Some(job) => job.clone(),
        None => Box::pin(store.job_content(standing.id)).await.ok()??,
    };
    let checkpoint = if standing.tally.round > 0 { Box::pin(store.checkpoint(standing.id)).await.ok()? } else { None };
    let (attempt, max_attempts) = match job.relay.as_ref().filter(|_| standing.is_relayed) {
        Some(relay) => (relay.attempt, relay.max_attempts),
        None => (standing.tally.failures + 1, assignment.queue.policy.retry.of_job(&job).attempts),
    };
    Some(Task {
        max_attempts,
        job,
        queue: assignment.queue.name.clone(),
        checkpoint,
        attempt,
        limits: assignment.resident.worker.manifest.limits,
    })
}

/// The store or the node's memory is in trouble, and trying again at once would add to it.
async fn unspent_after_pause() -> End {
    Box::pin(sleep(RETRY_AFTER)).await;
    End::Unspent
}
