//! One claimed job's runs, from the first to the one whose outcome commits.

use std::sync::Arc;

use tokio::time::sleep;
use wharfie_model::{
    attempt::{Ending, Outcome, Run},
    change::{Change, Effects},
    id::Lease,
    life::{Event, FREE_CONFLICTS, Report, conflict_message},
    policy::{Jitter, RetryPolicy},
    time::Time,
};
use wharfie_sandbox::{Reusable, Slot, Task, TaskRun};
use wharfie_store::{Claimed, Store};

use super::{
    Consumer, Dispatch,
    belt::Belt,
    host::{AttemptHost, Hold},
    observation::{Observation, Occasion},
    recording::Recording,
    runner::Reports,
    source,
    unpaced::unpaced,
    versions::Trial,
};
use crate::{
    Connection,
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

/// What a runner brings to each of its jobs.
#[derive(Clone, Copy)]
pub(super) struct Station<'a> {
    pub dispatch: &'a Arc<Dispatch>,
    pub belt: &'a Arc<Belt>,
    pub reports: &'a Arc<Reports>,
}

/// A job that has begun, and what passes from one of its runs to the next.
struct Attempt<'a> {
    station: Station<'a>,
    consumer: &'a Consumer,
    trial: Option<Trial>,
    claimed: &'a Claimed,
    slot: &'a Slot,
    task: Task,
    connection: Option<Arc<Connection>>,
    retry: RetryPolicy,
    /// How many steps the job has on record.
    recorded: u32,
    free_conflicts: u32,
    /// The runs whose reads went stale, and all the keys that they lost.
    conflicts: Vec<(Run, String)>,
    contested: Vec<String>,
}

/// A run's outcome, ready to commit.
struct Concluded {
    change: Change,
    /// Whether it is a small result with no effects.
    is_plain: bool,
    /// The keys that are already known to have changed since it read them.
    stale: Option<Vec<String>>,
    instance: Option<Reusable>,
}

/// A run whose reads went stale: the keys that changed, and what it would have reported.
struct Conflict(Vec<String>, Lease, Box<Report>);

pub(super) async fn attempt(station: Station<'_>, active: &Arc<Consumer>, claimed: &Claimed, slot: Slot) -> End {
    let Some((consumer, trial)) = active.for_job(station.dispatch, claimed).await else {
        return unspent_after_pause().await;
    };
    if !may_start(station.dispatch, active, claimed) {
        return End::Unspent;
    }
    let mut attempt = match Attempt::begin(station, &consumer, trial, claimed, &slot).await {
        Ok(attempt) => attempt,
        Err(end) => return end,
    };
    loop {
        let host = attempt.host().await;
        let (started_at, recorded_before) = (station.dispatch.store.now(), attempt.recorded);
        let mut observation = Observation::begin(&host, &slot, attempt.occasion(started_at));
        let (ran, effects) = attempt.run(&host, started_at).await;
        observation.ran(ran.outcome.as_ref());
        let Some(concluded) = attempt.conclude(&host, ran, effects, started_at) else {
            return unspent_after_pause().await;
        };
        let Some(conflict) = attempt.commit(concluded, &mut observation).await else { return End::Reported };
        observation.turned_out(Ending::Conflict);
        if let Some(failure) = attempt.after_conflict(&host, conflict, recorded_before) {
            Box::pin(commit_outcome(&station.dispatch.store, failure)).await;
            return End::Reported;
        }
    }
}

/// Handing back a job that is too late is what expires it.
fn may_start(dispatch: &Dispatch, active: &Consumer, claimed: &Claimed) -> bool {
    !dispatch.stopping.is_cancelled()
        && active.is_current(&dispatch.definitions)
        && !claimed.standing.has_expired(dispatch.store.now())
}

impl<'a> Attempt<'a> {
    async fn begin(
        station: Station<'a>,
        consumer: &'a Consumer,
        trial: Option<Trial>,
        claimed: &'a Claimed,
        slot: &'a Slot,
    ) -> Result<Self, End> {
        let Some(task) = task_of(&station.dispatch.store, consumer, claimed).await else {
            return Err(unspent_after_pause().await);
        };
        let connection = connection_of(station, consumer, claimed, &task).await?;
        claimed.start();
        Ok(Self {
            retry: consumer.assignment.queue.policy.retry.of_job(&task.job),
            recorded: claimed.standing.flow.as_ref().map_or(0, |flow| flow.steps),
            free_conflicts: FREE_CONFLICTS.saturating_sub(claimed.standing.tally.conflicts),
            conflicts: Vec::new(),
            contested: Vec::new(),
            station,
            consumer,
            trial,
            claimed,
            slot,
            task,
            connection,
        })
    }

    /// The host for the next run, once it has the turn at every key that an earlier run lost.
    async fn host(&self) -> Arc<AttemptHost> {
        let (Station { dispatch, reports, .. }, Claimed { standing, claim, .. }) = (self.station, self.claimed);
        let steps = (!self.consumer.is_for_source && !standing.is_relayed).then_some(self.recorded);
        let hold = Hold { lease: claim.lease, round: standing.tally.round, steps, reports: reports.clone() };
        let (resident, job) = (self.consumer.assignment.resident.clone(), self.task.job.clone());
        let host = AttemptHost::new(dispatch.clone(), resident, self.connection.clone(), job, Some(hold));
        if !self.contested.is_empty() {
            Box::pin(dispatch.turns.take_before_run(&host.scope, &self.contested, &host.turns)).await;
        }
        host
    }

    fn occasion(&self, started_at: Time) -> Occasion<'a> {
        let wait = self.conflicts.is_empty().then(|| started_at.since(self.claimed.standing.due_at));
        Occasion { queue: Some(&self.consumer.assignment.queue), wait, trial: self.trial }
    }

    /// Runs the guest once, and gives what came of it with all that is to commit.
    async fn run(&mut self, host: &Arc<AttemptHost>, started_at: Time) -> (TaskRun, Effects) {
        let Consumer { assignment, program, is_for_source, .. } = self.consumer;
        if *is_for_source {
            return Box::pin(source::run(host, self.slot, program, &self.task, &mut self.retry)).await;
        }
        let checked = async {
            let task = host.with_secrets(&self.task)?;
            // A later version's schema has no say over a job in mid-flow.
            if self.recorded > 0 { Ok(task) } else { assignment.queue.check_input(&task.job).await.map(|()| task) }
        };
        let mut recording = Recording::default();
        let mut ran = match checked.await {
            Ok(task) => {
                let host = recording.begin(host, &self.claimed.standing, &task);
                self.station.dispatch.sandbox.run_task(self.slot, program, task, host).await
            }
            Err(fault) => TaskRun { outcome: Some(Outcome::Fatal(fault.to_string())), ..TaskRun::default() },
        };
        let flow = host.close_steps(&mut ran, &mut self.recorded).await;
        let effects = Effects { flow, ..host.settle(&mut ran) };
        recording.keep_if_failed(host, &self.task, (&ran.outcome, &ran.logs), started_at).await;
        (ran, effects)
    }

    /// Makes the change that reports a run, unless its job must go back unspent.
    fn conclude(&mut self, host: &AttemptHost, ran: TaskRun, effects: Effects, started_at: Time) -> Option<Concluded> {
        let (Dispatch { store, turns, .. }, claimed) = (&**self.station.dispatch, self.claimed);
        let version = Some(host.resident.worker.version.number);
        let run = Run { version, started_at, finished_at: store.now(), logs: ran.logs, failure: ran.failure };
        let (outcome, stale) = match ran.outcome {
            Some(outcome) => {
                (outcome, turns.take_before_commit(effects.state.as_deref(), &host.turns).map(|key| vec![key]))
            }
            None => host.stale_keys().map(|keys| (Outcome::Retry(conflict_message(&keys[0])), Some(keys)))?,
        };
        let has_only_result = matches!(outcome, Outcome::Done(_)) && effects.is_empty();
        let conflicts = std::mem::take(&mut self.conflicts);
        let mut report = Report { conflicts, run, outcome, retry: self.retry, jitter: Jitter(rand::random()) };
        self.spare_job(&mut report);
        let change =
            Change::Job(claimed.standing.reference(), Event::Ended(claimed.claim.lease, Box::new(report)), effects);
        let is_plain = has_only_result && change.weight() <= LIGHT_OUTCOME;
        Some(Concluded { change, is_plain, stale, instance: ran.instance })
    }

    /// Leaves the last word on a job to the active version, unless its steps tie it to a rollout's candidate.
    fn spare_job(&self, report: &mut Report) {
        if self.recorded == 0 && self.trial.is_some_and(|trial| trial.is_on_candidate) {
            report.retry.attempts = report.retry.attempts.max(2);
            if let Outcome::Fatal(error) = &mut report.outcome {
                report.outcome = Outcome::Retry(std::mem::take(error));
            }
        }
    }

    /// Commits a run's outcome, unless its reads are stale.
    async fn commit(
        &self,
        Concluded { change, is_plain, stale, instance }: Concluded,
        observation: &mut Observation<'_>,
    ) -> Option<Conflict> {
        let Station { dispatch, belt, .. } = self.station;
        let keep_instance = || instance.into_iter().for_each(Reusable::keep);
        // No later job can tell whether a plain result has committed yet.
        if is_plain {
            self.claimed.stop();
            keep_instance();
            commit_in_the_background(dispatch, belt, change);
            return None;
        }
        let on_failure = |report: &mut Report| {
            observation.turned_out(report.outcome.recorded_as().0);
            self.spare_job(report);
        };
        let (keys, change) = match stale {
            Some(keys) => (keys, change),
            None => Box::pin(commit_outcome_then(&dispatch.store, change, keep_instance, on_failure)).await?,
        };
        let Change::Job(_, Event::Ended(lease, report), _) = change else { return None };
        Some(Conflict(keys, lease, report))
    }

    /// Makes ready for another run, or gives the failure to commit once no conflict is free.
    fn after_conflict(&mut self, host: &AttemptHost, conflict: Conflict, recorded_before: u32) -> Option<Change> {
        let Conflict(keys, lease, mut report) = conflict;
        self.station.dispatch.turns.note_conflict(&host.scope, &keys);
        // Each step has a full set of retries and of free conflicts, and no use for the turns of those before it.
        if self.recorded > recorded_before {
            (self.task.attempt, self.free_conflicts) = (1, FREE_CONFLICTS);
            self.contested.clear();
        }
        if self.free_conflicts == 0 {
            report.outcome = Outcome::Retry(conflict_message(&keys[0]));
            return Some(self.claimed.change(Event::Ended(lease, report)));
        }
        self.free_conflicts -= 1;
        self.conflicts = report.conflicts;
        // A long flow may have any number, and the history keeps the latest.
        if self.conflicts.len() == FREE_CONFLICTS as usize {
            self.conflicts.remove(0);
        }
        self.conflicts.push((report.run, keys[0].clone()));
        self.contested.extend(keys);
        None
    }
}

/// The connection that a job runs as, if any. A job whose connection is not open is set aside.
async fn connection_of(
    Station { dispatch, belt, .. }: Station<'_>,
    consumer: &Consumer,
    claimed: &Claimed,
    task: &Task,
) -> Result<Option<Arc<Connection>>, End> {
    let Some(name) = &task.job.connection else { return Ok(None) };
    let worker = &consumer.assignment.resident.worker;
    let event = match gate(&dispatch.definitions, &worker.namespace, &worker.manifest.name, name).await {
        Ok(Gate::Open(open)) => return Ok(Some(open)),
        Ok(Gate::Closed(wait)) => Event::Parked(claimed.claim.lease, wait),
        Ok(Gate::Gone) => Event::Cancelled("its connection was deleted"),
        Err(_) => return Err(unspent_after_pause().await),
    };
    commit_in_the_background(dispatch, belt, claimed.change(event));
    Err(End::Reported)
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
    let (id, standing, assignment) = (claimed.standing.id, &claimed.standing, &consumer.assignment);
    let job = match &claimed.job {
        Some(job) => job.clone(),
        None => unpaced(store, |store| async move { store.job_content(id).await }).await.ok()??,
    };
    let checkpoint = match standing.tally.round {
        0 => None,
        _ => unpaced(store, |store| async move { store.checkpoint(id).await }).await.ok()?,
    };
    let (attempt, max_attempts) = match job.relay.as_ref().filter(|_| standing.is_relayed) {
        Some(relay) => (relay.attempt, relay.max_attempts),
        None => (standing.tally.failures + 1, assignment.queue.policy.retry.of_job(&job).attempts),
    };
    Some(Task {
        // A failure on a rollout's candidate may have earned it one more.
        max_attempts: max_attempts.max(attempt),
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
