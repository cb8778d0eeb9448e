//! `wharfie queues`.

use std::num::NonZeroU32;

use anyhow::Result;
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use reqwest::Method;
use wharfie_model::{
    job::JobState,
    name::Name,
    policy::{Backoff, QueueSettings, RetrySettings},
    time::Period,
};

use super::Format;
use crate::{
    client::{Client, Listing, shapes::Queue},
    output::{table, words},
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
}

#[derive(Args)]
#[group(required = true)]
pub struct Changes {
    /// How many jobs each node runs at a time
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU32>,
    /// How many tries a job gets, the first included
    #[arg(long, value_name = "N")]
    attempts: Option<NonZeroU32>,
    /// The wait after the first failure, like 5s
    #[arg(long, value_name = "LENGTH")]
    delay: Option<Period>,
    /// How the wait grows
    #[arg(long, value_parser = PossibleValuesParser::new(["fixed", "linear", "exponential"])
        .try_map(|name| serde_json::from_value::<Backoff>(name.into())))]
    backoff: Option<Backoff>,
    /// The longest wait
    #[arg(long, value_name = "LENGTH")]
    max_delay: Option<Period>,
    /// Whether waits are spread out
    #[arg(long, value_name = "BOOL")]
    jitter: Option<bool>,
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
                // The API replaces all overrides, and declares a queue that a slip of the hand names.
                let current: Queue = client.read(client.get(&["queues", &queue])).await?.value;
                let request = client.request(Method::PUT, &["queues", &queue]).json(&changes.over(current.overrides));
                format.one(&client.read(request).await?, show)
            }
        }
    }
}

impl Changes {
    fn over(self, earlier: QueueSettings) -> QueueSettings {
        let QueueSettings { concurrency, retry } = if self.reset { QueueSettings::default() } else { earlier };
        QueueSettings {
            concurrency: self.concurrency.or(concurrency),
            retry: RetrySettings {
                attempts: self.attempts.or(retry.attempts),
                delay: self.delay.or(retry.delay),
                backoff: self.backoff.or(retry.backoff),
                max_delay: self.max_delay.or(retry.max_delay),
                jitter: self.jitter.or(retry.jitter),
            },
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
            count(JobState::Ready),
            count(JobState::Running),
            count(JobState::Done),
            count(JobState::Dead),
        ]
    });
    table::list(["NAME", "WORKER", "SCHEDULED", "READY", "RUNNING", "DONE", "DEAD"], rows)
}

fn show(Queue { name, worker, policy, overrides, counts }: &Queue) -> Result<()> {
    let marked = |value: String, is_set: bool| if is_set { value + " (override)" } else { value };
    let (retry, set) = (&policy.retry, &overrides.retry);
    let counts = counts.iter().filter(|(_, count)| **count > 0).map(|(state, count)| format!("{count} {state}"));
    let counts = Some(words::joined(counts, ", ")).filter(|counts| !counts.is_empty());
    table::fields([
        ("Queue", name.to_string()),
        ("Worker", worker.as_deref().unwrap_or("none").to_owned()),
        ("Jobs", counts.unwrap_or_else(|| "none".into())),
        ("Concurrency", marked(policy.concurrency.to_string(), overrides.concurrency.is_some())),
        ("Attempts", marked(retry.attempts.to_string(), set.attempts.is_some())),
        ("Delay", marked(retry.delay.to_string(), set.delay.is_some())),
        ("Backoff", marked(words::variant(retry.backoff), set.backoff.is_some())),
        ("Max delay", marked(retry.max_delay.to_string(), set.max_delay.is_some())),
        ("Jitter", marked(retry.jitter.to_string(), set.jitter.is_some())),
    ])
}
