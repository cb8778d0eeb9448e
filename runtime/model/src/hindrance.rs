//! Why an unfinished job has not ended yet.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    flow::StepKind, id::JobId, job::JobState, life::Standing, name::Name, policy::QueuePolicy, quota::Stall, quoted,
    time::Time, wait::Awaited,
};

/// What an unfinished job waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hindrance {
    /// The kind of thing.
    pub reason: Reason,
    /// The same in words, with the remedy if there is one.
    #[schema(value_type = String)]
    pub detail: Cow<'static, str>,
    /// The time that it waits for.
    pub until: Option<Time>,
    /// The job that it waits for.
    pub job: Option<JobId>,
}

/// The kinds of things that a job waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// A delay, a backoff or its key's rate.
    Time,
    /// The end of a pause that an upstream asked for.
    Upstream,
    /// The head of its key.
    Key,
    /// Its connection to be enabled or authorised.
    Connection,
    /// The end of a step's sleep.
    Sleep,
    /// A signal, or the time-out of the wait for it.
    Signal,
    /// The end of the children that it awaits.
    Children,
    /// The end of the members of its batch.
    Batch,
    /// Someone to resume its queue.
    Pause,
    /// The operator to resume its namespace.
    Suspension,
    /// A worker, a node that runs it, or an outside process.
    Consumer,
    /// One of the running jobs to end.
    Concurrency,
    /// One of its namespace's attempts to end, since as many run as the operator allows.
    Ceiling,
    /// Its queue's rate.
    Rate,
    /// Room in one of its namespace's quotas.
    Quota,
    /// The jobs before it to be claimed.
    Turn,
    /// Its running attempt.
    Attempt,
}

/// Who would take a queue's jobs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Consumer {
    /// A worker, which a node runs.
    Worker,
    /// A worker that is not running, for this reason.
    Absent(String),
    /// One that a quota holds back.
    Stalled(Stall),
    /// A bridge, for the worker that declares the queue.
    Bridge(Name),
    /// Outside processes, if there are any.
    Outside,
}

/// What holds for all the jobs of a queue at one moment.
#[derive(Clone, Debug)]
pub struct Surroundings<'a> {
    /// Its policy.
    pub policy: &'a QueuePolicy,
    /// Whether it is paused.
    pub is_paused: bool,
    /// Whether its namespace is suspended.
    pub is_suspended: bool,
    /// Who would take its jobs.
    pub consumer: Consumer,
    /// Whether as many jobs are running as may.
    pub is_full: bool,
}

/// The head of a blocked job's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// The job.
    pub id: JobId,
    /// Whether it has ended, and yet holds the key.
    pub has_ended: bool,
}

impl Hindrance {
    /// This hindrance in a namespace that runs all the attempts which its `ceiling` allows.
    #[must_use]
    pub fn at_ceiling(self, ceiling: u32) -> Self {
        if !matches!(self.reason, Reason::Turn | Reason::Rate) {
            return self;
        }
        let attempts = if ceiling == 1 { "attempt" } else { "attempts" };
        let detail = format!(
            "its namespace may run {ceiling} {attempts} at once on a node, and does; \
             the operator can raise the ceiling `concurrency`"
        );
        Self { reason: Reason::Ceiling, detail: detail.into(), ..self }
    }

    /// Explains the wait of `job`.
    pub fn of(job: &Standing, queue: &Surroundings<'_>, head: Option<Head>) -> Self {
        let because = |reason, detail: Cow<'static, str>| Self { reason, detail, until: None, job: None };
        let policy = queue.policy;
        match job.state {
            JobState::Running => because(Reason::Attempt, "it is running".into()),
            JobState::Scheduled if job.tally.is_throttled => {
                let detail = "an upstream has asked for a pause; its last attempt says which";
                Self { until: Some(job.due_at), ..because(Reason::Upstream, detail.into()) }
            }
            JobState::Scheduled => {
                let detail = match job.tally {
                    tally if tally.failures > 0 => "its retry is not due yet",
                    _ if job.turn.is_some() && policy.key_rate.is_some() => {
                        "it is not due yet, or its key's rate allows no start"
                    }
                    _ => "it is not due yet",
                };
                Self { until: Some(job.due_at), ..because(Reason::Time, detail.into()) }
            }
            JobState::Waiting if let Some(wait) = &job.wait => {
                let (reason, detail) = explain_wait(job.id, &wait.on);
                Self { until: wait.until, ..because(reason, detail.into()) }
            }
            JobState::Blocked => {
                let line = match &job.keys.key {
                    Some(key) => format!("key {}", quoted(key)),
                    None => "its `unique`".to_owned(),
                };
                let detail = match head {
                    Some(Head { id, has_ended: true }) => {
                        format!("{id} has failed, and holds {line}; retry or delete that job")
                    }
                    Some(Head { id, .. }) => format!("it is behind {id}, which has the turn at {line}"),
                    None => format!("it is behind another job with {line}"),
                };
                Self { job: head.map(|head| head.id), ..because(Reason::Key, detail.into()) }
            }
            _ if queue.is_suspended => {
                because(Reason::Suspension, "its namespace is suspended, until the operator resumes it".into())
            }
            _ if queue.is_paused => because(Reason::Pause, "its queue is paused; resume it".into()),
            _ => match (&queue.consumer, policy.rate) {
                (Consumer::Absent(cause), _) => because(Reason::Consumer, cause.clone().into()),
                (Consumer::Stalled(stall), _) => because(Reason::Quota, stall.to_string().into()),
                _ if queue.is_full => {
                    let detail = format!("its queue's concurrency of {} is in use", policy.concurrency);
                    because(Reason::Concurrency, detail.into())
                }
                (Consumer::Outside, None) => because(
                    Reason::Consumer,
                    "no worker consumes its queue, so an outside process must lease it".into(),
                ),
                (_, Some(rate)) => because(Reason::Rate, format!("its queue starts no more than {rate}").into()),
                (Consumer::Bridge(bridge), None) => {
                    let detail =
                        format!("it is in line for bridge \"{bridge}\"; `wharfie bridges list` shows its health");
                    because(Reason::Consumer, detail.into())
                }
                (Consumer::Worker, None) => because(Reason::Turn, "it is in line for a free sandbox".into()),
            },
        }
    }
}

fn explain_wait(job: JobId, awaited: &Awaited) -> (Reason, String) {
    match awaited {
        Awaited::Connection(_, name) => (
            Reason::Connection,
            format!("connection \"{name}\" is disabled or needs consent; `wharfie connections show {name}` says which"),
        ),
        Awaited::Storage(cause) => (Reason::Quota, format!("it could not write a blob, and will try again: {cause}")),
        Awaited::Step(_, step) => match (&step.kind, quoted(&step.name)) {
            (StepKind::Run | StepKind::Failed | StepKind::Sleep(_), step) => {
                (Reason::Sleep, format!("it sleeps in step {step}"))
            }
            (StepKind::Signal { name, .. }, _) => {
                let name = quoted(name);
                (Reason::Signal, format!("it waits for signal {name}; `wharfie jobs signal {job} {name}` sends it"))
            }
            (StepKind::Children(census), step) => {
                let (left, total) = (census.unfinished(), census.total);
                (Reason::Children, format!("step {step} waits for {left} of its {total} child jobs"))
            }
        },
        Awaited::Batch { census, is_open } => {
            let rest = if *is_open { ", and for the batch's last part; send that, or cancel this job" } else { "" };
            (Reason::Batch, format!("it waits for {} of its batch's {} jobs{rest}", census.unfinished(), census.total))
        }
    }
}
