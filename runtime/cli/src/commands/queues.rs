//! `wharfie queues`.

use std::num::NonZeroU32;

use anyhow::Result;
use clap::{
    Args, Subcommand,
    builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser},
};
use reqwest::{Method, StatusCode};
use wharfie_model::{
    job::JobState,
    name::Name,
    policy::{Backoff, ConcurrencyScope, QueuePolicy, QueueSettings, RetrySettings},
    quoted,
    rate::Rate,
    time::Period,
};

use super::{Format, confirm::Consent, jobs::state_among};
use crate::{
    client::{
        Client, Listing, Refusal,
        shapes::{Count, Queue},
    },
    output::{self, table, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// List the queues with their counts of jobs
    List,
    /// Show a queue's policy and counts
    Show {
        /// The queue
        queue: Name,
    },
    /// Override parts of a queue's policy; overrides outlast deploys
    Set {
        /// The queue
        queue: Name,
        #[command(flatten)]
        changes: Changes,
    },
    /// Start no more of a queue's jobs; running ones finish, and new ones are still taken
    Pause {
        /// The queue
        queue: Name,
    },
    /// Let a paused queue's jobs start again
    Resume {
        /// The queue
        queue: Name,
    },
    /// Remove a queue's unfinished jobs, except those that are running
    Purge {
        /// The queue
        queue: Name,
        /// Only jobs in this state
        #[arg(long, value_parser = state_among(|state| !state.is_finished() && *state != JobState::Running))]
        state: Option<JobState>,
        /// Only jobs with this tag
        #[arg(long, value_parser = NonEmptyStringValueParser::new())]
        tag: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Drop a queue's overrides; a drained queue with no worker then takes no more jobs
    Delete {
        /// The queue
        queue: Name,
    },
}

#[derive(Args)]
#[group(required = true)]
pub struct Changes {
    /// How many jobs run at a time, over all nodes
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU32>,
    /// How many tries a job gets, the first included
    #[arg(long, value_name = "N")]
    attempts: Option<NonZeroU32>,
    /// The wait after the first failure, like 5s
    #[arg(long, value_name = "DURATION")]
    delay: Option<Period>,
    /// How the wait grows
    #[arg(long, value_parser = PossibleValuesParser::new(["fixed", "linear", "exponential"])
        .try_map(|name| serde_json::from_value::<Backoff>(name.into())))]
    backoff: Option<Backoff>,
    /// The longest wait
    #[arg(long, value_name = "DURATION")]
    max_delay: Option<Period>,
    /// Whether waits are spread out
    #[arg(long, value_name = "BOOL")]
    jitter: Option<bool>,
    /// How fast jobs start, over all nodes, like 100/s
    #[arg(long)]
    rate: Option<Rate>,
    /// How fast the jobs of each key start, like 10/min
    #[arg(long, value_name = "RATE")]
    key_rate: Option<Rate>,
    /// Whether a dead or cancelled job holds up its key until it is retried or deleted
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    hold_key: Option<bool>,
    /// The queue that gets a job for each job that dies here
    #[arg(long, value_name = "QUEUE")]
    on_dead: Option<Name>,
    /// How long finished jobs are kept, like 30d; dead ones stay
    #[arg(long, value_name = "DURATION")]
    retention: Option<Period>,
    /// Declare the queue if there is none, for outside workers to consume
    #[arg(long)]
    create: bool,
    /// Drop the earlier overrides, going back to the manifest and the defaults
    #[arg(long)]
    reset: bool,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::List => {
                let queues: Listing<Queue> = client.list(&["queues"], &(), "queues", usize::MAX).await?;
                format.many(queues, "No queues yet. `wharfie deploy` declares a worker's queues.", list)
            }
            Self::Show { queue } => format.one(&client.read(client.get(&["queues", &queue])).await?, show),
            Self::Set { queue, changes } => {
                let settings = changes.settings();
                let send = |method| client.read(client.request(method, &["queues", &queue]).json(&settings));
                // A PUT alone would declare a queue that a slip of the hand names.
                let changed = match send(Method::PATCH).await {
                    Ok(_) if changes.reset => send(Method::PUT).await,
                    Err(error) if changes.create && Refusal::status_of(&error) == Some(StatusCode::NOT_FOUND) => {
                        send(Method::PUT).await
                    }
                    changed => changed,
                };
                format.one(&changed?, show)
            }
            Self::Pause { queue } => {
                let paused = client.read(client.request(Method::POST, &["queues", &queue, "pause"])).await?;
                format.one(&paused, |_: &Queue| output::line(format_args!("Paused {queue}")))
            }
            Self::Resume { queue } => {
                let resumed = client.read(client.request(Method::POST, &["queues", &queue, "resume"])).await?;
                format.one(&resumed, |_: &Queue| output::line(format_args!("Resumed {queue}")))
            }
            Self::Purge { queue, state, tag, consent } => {
                let kind = state.map_or_else(|| "unfinished".into(), |state| state.to_string());
                let tagged = words::optional(tag.as_deref().map(|tag| format!(" tagged {}", quoted(tag))));
                consent.to(&format!("remove every {kind} job in queue {queue}{tagged} that is not running"))?;
                let request = client.request(Method::POST, &["queues", &queue, "purge"]);
                let purged = client.read(request.query(&[("state", state)]).query(&[("tag", tag)])).await?;
                format.one(&purged, |Count { count }| {
                    output::line(format_args!("Removed {} from {queue}", words::counted(*count, "job")))
                })
            }
            Self::Delete { queue } => {
                let deleted = client.read(client.request(Method::DELETE, &["queues", &queue])).await?;
                format.one(&deleted, |Queue { worker, .. }| match worker {
                    Some(worker) => output::line(format_args!(
                        "Dropped the overrides of {queue}, which stays because {worker} consumes it"
                    )),
                    None => output::line(format_args!("Deleted {queue}")),
                })
            }
        }
    }
}

impl Changes {
    fn settings(&self) -> QueueSettings {
        let Self {
            concurrency, attempts, delay, backoff, max_delay, jitter, rate, key_rate, hold_key, retention, ..
        } = *self;
        QueueSettings {
            concurrency,
            rate,
            key_rate,
            hold_key,
            on_dead: self.on_dead.clone(),
            retention,
            retry: RetrySettings { attempts, delay, backoff, max_delay, jitter },
            ..QueueSettings::default()
        }
    }
}

fn list(queues: Vec<Queue>) -> Result<()> {
    let rows = queues.iter().map(|queue| {
        let count = |state| queue.counts.get(&state).unwrap_or(&0).to_string();
        [
            queue.name.to_string(),
            queue.worker.as_deref().unwrap_or("-").to_owned(),
            count(JobState::Scheduled),
            count(JobState::Blocked),
            count(JobState::Ready),
            count(JobState::Running),
            count(JobState::Done),
            count(JobState::Dead),
            words::optional(queue.paused.then_some("paused")),
            limits(&queue.policy),
        ]
    });
    table::sparse(
        ["NAME", "WORKER", "SCHEDULED", "BLOCKED", "READY", "RUNNING", "DONE", "DEAD", "STATUS", "LIMITS"],
        rows,
    )
}

fn limits(policy: &QueuePolicy) -> String {
    let limits = [
        policy.shared_limit().map(|most| format!("{most} at a time")),
        policy.rate.map(|rate| rate.to_string()),
        policy.key_rate.map(|rate| format!("{rate} per key")),
    ];
    words::joined(limits.into_iter().flatten(), ", ")
}

fn show(Queue { name, worker, policy, overrides, counts, paused }: &Queue) -> Result<()> {
    let scope = match policy.concurrency_scope {
        ConcurrencyScope::Node => "on each node",
        ConcurrencyScope::Cluster => "in all",
    };
    let marked = |value: String, is_set: bool| if is_set { value + " (override)" } else { value };
    let (retry, set) = (&policy.retry, &overrides.retry);
    let counts = counts.iter().filter(|(_, count)| **count > 0).map(|(state, count)| format!("{count} {state}"));
    let counts = Some(words::joined(counts, ", ")).filter(|counts| !counts.is_empty());
    table::fields([
        ("Queue", name.to_string()),
        ("Worker", worker.as_deref().unwrap_or("none").to_owned()),
        ("Status", words::optional(paused.then(|| format!("paused; undo it with `wharfie queues resume {name}`")))),
        ("Jobs", counts.unwrap_or_else(|| "none".into())),
        ("Concurrency", marked(format!("{} {scope}", policy.concurrency), overrides.concurrency.is_some())),
        ("Rate", marked(words::optional(policy.rate), overrides.rate.is_some())),
        ("Key rate", marked(words::optional(policy.key_rate), overrides.key_rate.is_some())),
        ("Hold key", marked(policy.hold_key.to_string(), overrides.hold_key.is_some())),
        ("On dead", marked(words::optional(policy.on_dead.as_ref()), overrides.on_dead.is_some())),
        ("Retention", marked(policy.retention.to_string(), overrides.retention.is_some())),
        ("Attempts", marked(retry.attempts.to_string(), set.attempts.is_some())),
        ("Delay", marked(retry.delay.to_string(), set.delay.is_some())),
        ("Backoff", marked(words::variant(retry.backoff), set.backoff.is_some())),
        ("Max delay", marked(retry.max_delay.to_string(), set.max_delay.is_some())),
        ("Jitter", marked(retry.jitter.to_string(), set.jitter.is_some())),
    ])
}
