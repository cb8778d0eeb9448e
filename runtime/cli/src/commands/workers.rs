//! `wharfie workers`.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use wharfie_model::name::Name;

use super::{Format, confirm::Consent};
use crate::{
    client::{Client, Reply, shapes::Worker},
    output::{self, table, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// List the workers
    List,
    /// Show a worker with its queues, hooks, limits and manifest
    Show {
        /// The worker
        worker: Name,
    },
    /// List a worker's versions
    Versions {
        /// The worker
        worker: Name,
    },
    /// Make an earlier version the active one
    Rollback {
        /// The worker
        worker: Name,
        /// The version [default: the one that was active before]
        #[arg(long, value_name = "VERSION")]
        to: Option<u32>,
    },
    /// Delete a worker with its versions and state; its finished jobs stay
    Delete {
        /// The worker
        worker: Name,
        /// Cancel its unfinished jobs, which otherwise prevent this
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Deserialize)]
struct Versions {
    versions: Box<RawValue>,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::List => {
                let workers = client.list(&["workers"], &(), "workers", usize::MAX).await?;
                format.many(
                    workers,
                    "No workers yet. Make one with `wharfie new NAME`, then `wharfie deploy NAME`.",
                    list,
                )
            }
            Self::Show { worker } => {
                format.one(&client.read(client.get(&["workers", &worker])).await?, |worker| show(client, worker))
            }
            Self::Versions { worker } => {
                let Reply { value, sent } = client.read(client.get(&["workers", &worker])).await?;
                format.one(&Reply { value, sent: Reply::<Versions>::read(sent)?.value.versions }, versions)
            }
            Self::Rollback { worker, to } => {
                let request = client.request(Method::POST, &["workers", &worker, "rollback"]).query(&[("to", to)]);
                format.one(&client.read(request).await?, now_runs)
            }
            Self::Delete { worker, force, consent } => {
                if force {
                    consent
                        .to(&format!("cancel the unfinished jobs of {worker}, and delete its versions and state"))?;
                }
                let request = client.request(Method::DELETE, &["workers", &worker]).query(&[("force", force)]);
                client.send(request).await?;
                match format {
                    Format::Json => output::json(&json!({"name": worker})),
                    Format::Text => output::line(format_args!("Deleted {worker}")),
                }
            }
        }
    }
}

pub fn now_runs(Worker { name, version, .. }: &Worker) -> Result<()> {
    output::line(format_args!("{name} now runs version {version}"))
}

fn list(workers: Vec<Worker>) -> Result<()> {
    let rows = workers.into_iter().map(|worker| {
        [
            worker.name.to_string(),
            worker.version.to_string(),
            words::shortened(&words::joined(worker.queues, ", "), 60),
            words::shortened(&words::joined(worker.hooks.iter().map(|hook| &hook.name), ", "), 60),
        ]
    });
    table::list(["NAME", "VERSION", "QUEUES", "HOOKS"], rows)
}

fn show(client: &Client, worker: &Worker) -> Result<()> {
    let hooks = worker.hooks.iter().map(|hook| {
        let purpose = hook.queue.as_ref().map_or_else(|| "replies".into(), |queue| format!("feeds {queue}"));
        format!("{} {purpose}", client.url_of(hook))
    });
    table::fields([
        ("Worker", worker.name.to_string()),
        ("Version", format!("{} of {}", worker.version, worker.versions.len())),
        ("Rollout", words::optional(worker.rollout.map(|it| format!("version {} takes {}", it.version, it.share)))),
        ("Queues", words::joined(&worker.queues, ", ")),
        ("Hooks", words::joined(hooks, "\n")),
        ("Memory", worker.limits.memory.clone()),
        ("Timeout", worker.limits.timeout.clone()),
        ("Manifest", words::optional(worker.manifest.as_ref())),
    ])
}

fn versions(worker: &Worker) -> Result<()> {
    let short = |digest: &str| digest.chars().take(12).collect();
    let rows = worker.versions.iter().map(|version| {
        [
            version.number.to_string(),
            words::time(version.created_at),
            short(&version.component),
            short(&version.manifest),
            match worker.rollout.filter(|rollout| rollout.version == version.number) {
                Some(rollout) => format!("candidate, {}", rollout.share),
                None => words::optional((version.number == worker.version).then_some("active")),
            },
        ]
    });
    table::list(["VERSION", "CREATED", "COMPONENT", "MANIFEST", "STATUS"], rows)
}
