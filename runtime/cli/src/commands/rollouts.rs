//! How `wharfie workers rollout` shows a rollout.

use anyhow::Result;
use serde::Deserialize;
use wharfie_model::{limits::show_bytes, name::Name, rollout::Percent, time::Time, usage::VersionSummary};

use crate::output::{self, table, words};

#[derive(Deserialize)]
pub struct Comparison {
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

pub fn show(Comparison { worker, share, started_at, active, candidate }: &Comparison) -> Result<()> {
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
