//! `wharfie jobs`.

use std::{num::NonZeroUsize, time::Duration};

use anyhow::Result;
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use serde::Serialize;
use serde_json::value::RawValue;
use wharfie_model::{attempt::Attempt, id::JobId, job::JobState, name::Name, time::Period};

use super::Format;
use crate::{
    client::{
        Client,
        shapes::{Encoding, Job},
    },
    output::{self, escape, table, words},
};

/// How much of a payload or a result `show` prints, in characters.
const BODY_SHOWN: usize = 1_000;

#[derive(Subcommand)]
pub enum Verb {
    /// List jobs: the unfinished in line, then the finished, latest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// How many to list
        #[arg(long, value_name = "N", default_value = "50")]
        limit: NonZeroUsize,
    },
    /// Show a job with its payload, result and attempts
    Show {
        /// The job's id
        id: JobId,
    },
}

#[derive(Args, Serialize)]
pub struct Filter {
    /// Only this queue's jobs
    #[arg(long)]
    queue: Option<Name>,
    /// Only this worker's jobs
    #[arg(long)]
    worker: Option<Name>,
    /// Only jobs in this state
    #[arg(long, value_parser = PossibleValuesParser::new(JobState::ALL.map(|state| state.to_string()))
        .try_map(|name| serde_json::from_value::<JobState>(name.into())))]
    state: Option<JobState>,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::List { filter, limit } => {
                let jobs = client.list(&["jobs"], &filter, "jobs", limit.get()).await?;
                format.many(jobs, "No jobs found. Add one with `wharfie enqueue QUEUE PAYLOAD`.", list)
            }
            Self::Show { id } => format.one(&client.read(client.get(&["jobs", &id.to_string()])).await?, show),
        }
    }
}

/// The start of an error on one line, without the backtrace that may follow a blank line.
pub fn gist(error: &str, most: usize) -> String {
    let lines = error.trim_start().lines().map(str::trim).take_while(|line| !line.is_empty());
    words::shortened(&words::joined(lines, " "), most)
}

fn list(jobs: Vec<Job>) -> Result<()> {
    let rows = jobs.iter().map(|job| {
        [
            job.id.to_string(),
            job.queue.to_string(),
            job.state.to_string(),
            job.attempt_count.to_string(),
            words::time(job.created_at),
            words::optional(job.error.as_deref().map(|error| gist(error, 60))),
        ]
    });
    table::list(["ID", "QUEUE", "STATE", "ATTEMPTS", "CREATED", "ERROR"], rows)
}

fn show(job: &Job) -> Result<()> {
    let headers = job.headers.iter().map(|(name, value)| escape::inline(&format!("{name}: {value}")));
    table::fields([
        ("Job", job.id.to_string()),
        ("Queue", job.queue.to_string()),
        ("State", job.state.to_string()),
        ("Priority", words::optional((job.priority != 0).then_some(job.priority))),
        ("Parent", words::optional(job.parent)),
        ("Created", words::time(job.created_at)),
        ("Due", words::optional(job.due_at.map(words::time))),
        ("Finished", words::optional(job.finished_at.map(words::time))),
        ("Headers", words::joined(headers, "\n")),
        ("Payload", body(&job.payload, job.payload_encoding, &job.content_type)?),
        ("Result", body(&job.result, job.result_encoding, job.result_content_type.as_deref().unwrap_or_default())?),
        ("Error", words::optional(job.error.as_ref())),
    ])?;
    if job.attempts.is_empty() {
        return Ok(());
    }
    output::line("")?;
    table::list(["ATTEMPT", "OUTCOME", "VERSION", "STARTED", "TOOK", "ERROR"], job.attempts.iter().map(attempt_row))?;
    if job.attempts.iter().any(|attempt| !attempt.logs.is_empty()) {
        output::note(format_args!("\nRead what it logged with `wharfie logs {}`.", job.id));
    }
    Ok(())
}

fn attempt_row(attempt: &Attempt) -> [String; 6] {
    let took = attempt.finished_at.since(attempt.started_at);
    let took =
        if took.as_millis() > 0 { Duration::new(took.as_secs(), took.subsec_millis() * 1_000_000) } else { took };
    [
        attempt.number.to_string(),
        words::variant(attempt.outcome),
        words::optional(attempt.version),
        words::time(attempt.started_at),
        Period(took).to_string(),
        words::optional(attempt.error.as_deref().map(|error| gist(error, 60))),
    ]
}

fn body(value: &RawValue, encoding: Option<Encoding>, content_type: &str) -> Result<String> {
    let whole = match encoding {
        None => String::new(),
        Some(Encoding::Json) => escape::json(value.get()),
        Some(Encoding::Text) => serde_json::from_str(value.get())?,
        Some(Encoding::Opaque) => format!("(binary data, {content_type}; --json has it in base64)"),
    };
    let shown = words::shortened(&whole, BODY_SHOWN);
    Ok(if shown == whole { shown } else { shown + "\n(cut short; --json has all of it)" })
}
