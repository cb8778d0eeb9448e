//! `wharfie schedules`.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use wharfie_model::name::Name;

use super::Format;
use crate::{
    client::{
        Client,
        shapes::{Job, Schedule},
    },
    output::{self, table, words},
};

/// How many of the coming ticks a row shows.
const TICKS_SHOWN: usize = 2;

#[derive(Subcommand)]
pub enum Verb {
    /// List the schedules with their next times and skipped ticks
    List {
        /// Only this worker's
        #[arg(long)]
        worker: Option<Name>,
    },
    /// Add a schedule's job now, and print its id
    Run {
        /// The worker
        worker: Name,
        /// The schedule
        schedule: Name,
        /// Run it as this connection
        #[arg(long, value_name = "NAME")]
        connection: Option<Name>,
    },
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::List { worker } => {
                let schedules = client.list(&["schedules"], &[("worker", worker)], "schedules", usize::MAX).await?;
                format.many(schedules, "No schedules found. Declare one as [schedules.NAME] in wharfie.toml.", list)
            }
            Self::Run { worker, schedule, connection } => {
                let request = client.request(Method::POST, &["workers", &worker, "schedules", &schedule, "run"]);
                let request = request.query(&[("connection", connection)]);
                format.one(&client.read(request).await?, |job: &Job| output::line(job.id))
            }
        }
    }
}

fn list(schedules: Vec<Schedule>) -> Result<()> {
    let rows = schedules.into_iter().map(|schedule| {
        let when = match schedule.cron {
            Some(cron) => format!("{cron} {}", words::optional(schedule.timezone)),
            None => format!("every {}", words::optional(schedule.every)),
        };
        let last_skipped = schedule.last_skipped.map(|time| format!(", last at {}", words::time(time)));
        [
            schedule.worker.to_string(),
            schedule.name.to_string(),
            schedule.queue.to_string(),
            when,
            words::joined(schedule.next_ticks.into_iter().take(TICKS_SHOWN).map(words::time), ", "),
            schedule.last_tick.map_or_else(|| "-".into(), words::time),
            format!("{}{}", schedule.skipped, words::optional(last_skipped)),
        ]
    });
    table::list(["WORKER", "NAME", "QUEUE", "WHEN", "NEXT", "LAST", "SKIPPED"], rows)
}
