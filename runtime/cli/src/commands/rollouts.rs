//! `wharfie rollouts`. A deploy starts one.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use wharfie_model::{limits::show_bytes, name::Name, rollout::Percent, time::Time, usage::VersionSummary};

use super::{Format, workers::now_runs};
use crate::{
    client::Client,
    output::{self, table, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// Compare a worker's candidate with its active version
    Show {
        /// The worker
        worker: Name,
    },
    /// Change the candidate's share of the jobs
    Set {
        /// The worker
        worker: Name,
        /// The new share
        #[arg(long, value_name = "PERCENT")]
        share: Percent,
    },
    /// End a rollout, and make its candidate the active version
    Promote {
        /// The worker
        worker: Name,
    },
    /// End a rollout, and keep the active version
    Drop {
        /// The worker
        worker: Name,
    },
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let request = |method, worker: &Name| client.request(method, &["workers", worker, "rollout"]);
        match self {
            Self::Show { worker } => format.one(&client.read(request(Method::GET, &worker)).await?, show),
            Self::Set { worker, share } => {
                let request = request(Method::PATCH, &worker).json(&json!({ "share": share }));
                format.one(&client.read(request).await?, show)
            }
            Self::Promote { worker } => {
                let request = client.request(Method::POST, &["workers", &worker, "rollout", "promote"]);
                format.one(&client.read(request).await?, now_runs)
            }
            Self::Drop { worker } => format.one(&client.read(request(Method::DELETE, &worker)).await?, now_runs),
        }
    }
}

#[derive(Deserialize)]
struct Comparison {
    worker: Name,
    share: Percent,
    started_at: Time,
    active: Side,
    candidate: Side,
}

#[derive(Deserialize)]
struct Side {
    version: u32,
    figures: VersionSummary,
}

fn show(Comparison { worker, share, started_at, active, candidate }: &Comparison) -> Result<()> {
    let (version, since) = (candidate.version, words::time(*started_at));
    output::line(format_args!("Version {version} of {worker} takes {share} of new jobs. Since {since}:\n"))?;
    let header = ["VERSION", "ROLE", "ATTEMPTS", "FAILED", "P50", "P95", "P99", "CPU EACH", "PEAK MEMORY"];
    table::list(header, [active.row("active"), candidate.row("candidate")])
}

impl Side {
    fn row(&self, role: &str) -> [String; 9] {
        let figures = &self.figures;
        let each = |total: f64| (figures.attempts > 0).then(|| total / figures.attempts as f64);
        let time = |seconds: Option<f64>| words::optional(seconds.map(|seconds| format!("{:.2} ms", seconds * 1e3)));
        let failed = each(figures.failures as f64).map(|part| format!("{} ({:.1}%)", figures.failures, part * 100.0));
        [
            self.version.to_string(),
            role.to_owned(),
            figures.attempts.to_string(),
            words::optional(failed),
            time(figures.p50_seconds),
            time(figures.p95_seconds),
            time(figures.p99_seconds),
            time(each(figures.cpu_seconds)),
            words::optional((figures.attempts > 0).then(|| show_bytes(figures.peak_memory_bytes as usize))),
        ]
    }
}
