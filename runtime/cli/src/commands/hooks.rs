//! `wharfie hooks`.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use clap::Subcommand;
use wharfie_model::{hook::HookEvent, limits::PAGE_ENTRIES, name::Name, time::Time};

use super::Format;
use crate::{
    client::{
        Client, Listing,
        shapes::{HookStatus, Worker},
    },
    output::{self, table, words},
};

const POLL_EVERY: Duration = Duration::from_millis(500);

#[derive(Subcommand)]
pub enum Verb {
    /// List a worker's hooks, with how many requests each has refused and failed at
    List {
        /// The worker
        worker: Name,
    },
    /// Show why a hook's latest requests were refused or failed, and what its replies logged
    Events {
        /// The worker
        worker: Name,
        /// The hook
        hook: Name,
        /// Only events of this kind
        #[arg(long, value_parser = ["refused", "failed", "logged"])]
        kind: Option<String>,
        /// How many of the latest to show
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=PAGE_ENTRIES as i64))]
        limit: u16,
    },
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::List { worker } => {
                let hooks = client.list(&["workers", &worker, "hooks"], &(), "hooks", usize::MAX).await?;
                format.many(hooks, "No hooks found. Declare one as [hooks.NAME] in wharfie.toml.", |hooks| {
                    list(client, hooks)
                })
            }
            Self::Events { worker, hook, kind, limit } => {
                let latest = events(client, &worker, &hook, kind, limit.into()).await?;
                format.many(
                    latest,
                    "Nothing lately. A request appears here if it is refused, fails or logs.",
                    |events| events.iter().rev().try_for_each(|event| print(&hook, event)),
                )
            }
        }
    }
}

/// Prints the events of every hook as they come.
pub(super) async fn follow(client: &Client) -> Result<()> {
    let (start, mut printed_to) = (Time::from(jiff::Timestamp::now()), HashMap::new());
    loop {
        tokio::time::sleep(POLL_EVERY).await;
        for worker in client.list::<Worker>(&["workers"], &(), "workers", usize::MAX).await?.entries {
            for hook in worker.value.hooks {
                // A deploy may just have dropped the hook.
                let Ok(latest) = events(client, &worker.value.name, &hook.name, None, PAGE_ENTRIES).await else {
                    continue;
                };
                let printed_to = printed_to.entry(hook.path).or_insert(start);
                let since = *printed_to;
                for event in latest.entries.iter().rev().map(|entry| &entry.value).filter(|event| event.at > since) {
                    print(&hook.name, event)?;
                    *printed_to = event.at;
                }
            }
        }
    }
}

async fn events(
    client: &Client,
    worker: &str,
    hook: &str,
    kind: Option<String>,
    most: usize,
) -> Result<Listing<HookEvent>> {
    client.list(&["workers", worker, "hooks", hook, "events"], &[("kind", kind)], "events", most).await
}

fn list(client: &Client, hooks: Vec<HookStatus>) -> Result<()> {
    let rows = hooks.into_iter().map(|HookStatus { hook, refused, failed }| {
        let url = client.url_of(&hook);
        [
            hook.name.to_string(),
            hook.verify,
            hook.queue.map_or_else(|| "(replies)".into(), |queue| queue.to_string()),
            refused.to_string(),
            failed.to_string(),
            url,
        ]
    });
    table::list(["NAME", "VERIFY", "QUEUE", "REFUSED", "FAILED", "URL"], rows)
}

fn print(hook: &Name, HookEvent { at, kind, status, reason, logs }: &HookEvent) -> Result<()> {
    // Further lines are indented, so that no message can pass for another event's line.
    let entry = |at: Time, label: String, text: &str| {
        let text = text.trim_end().replace('\n', "\n    ");
        output::line(format_args!("{}  {hook}  {status}  {label:<7}  {text}", words::precise_time(at)))
    };
    logs.iter().try_for_each(|line| entry(line.at, words::variant(line.level), &line.message))?;
    reason.as_ref().map_or(Ok(()), |reason| entry(*at, words::variant(kind), reason))
}
