//! Jobs as people read them.

use std::time::Duration;

use anyhow::Result;
use serde_json::value::RawValue;
use wharfie_model::{
    attempt::{Attempt, Progress},
    hindrance::{Hindrance, Reason},
    time::Period,
};

use crate::{
    client::shapes::{Encoding, Job},
    output::{self, escape, table, words},
};

/// How much of a payload or a result `show` prints, in characters.
const BODY_SHOWN: usize = 1_000;

/// The start of an error on one line, without the backtrace that may follow a blank line.
pub fn gist(error: &str, most: usize) -> String {
    let lines = error.trim_start().lines().map(str::trim).take_while(|line| !line.is_empty());
    words::shortened(&words::joined(lines, " "), most)
}

pub fn list(jobs: Vec<Job>) -> Result<()> {
    let rows = jobs.iter().map(|job| {
        [
            job.id.to_string(),
            job.queue.to_string(),
            job.state.to_string(),
            job.attempt_count.to_string(),
            words::time(job.created_at),
            words::shortened(job.key.as_deref().unwrap_or_default(), 30),
            words::shortened(&words::joined(&job.tags, ","), 40),
            words::optional(job.progress.as_ref().map(percent)),
            words::optional(job.waiting_for.as_ref().map(brief_wait)),
            words::optional(job.error.as_deref().map(|error| gist(error, 60))),
        ]
    });
    table::sparse(
        ["ID", "QUEUE", "STATE", "ATTEMPTS", "CREATED", "KEY", "TAGS", "PROGRESS", "WAITS FOR", "ERROR"],
        rows,
    )
}

fn percent(progress: &Progress) -> String {
    format!("{:.0}%", progress.fraction * 100.0)
}

fn brief_wait(hindrance: &Hindrance) -> String {
    match hindrance {
        Hindrance { until: Some(time), .. } => words::time(*time),
        Hindrance { job: Some(head), .. } => format!("key, behind {head}"),
        Hindrance { reason: Reason::Pause, .. } => "paused queue".into(),
        Hindrance { reason, .. } => words::variant(reason),
    }
}

pub fn show(job: &Job) -> Result<()> {
    let headers = job.headers.iter().map(|(name, value)| escape::inline(&format!("{name}: {value}")));
    let wait = |hindrance: &Hindrance| format!("{}: {}", words::variant(hindrance.reason), hindrance.detail);
    let progress = |progress: &Progress| format!("{} {}", percent(progress), escape::inline(&progress.message));
    table::fields([
        ("Job", job.id.to_string()),
        ("Queue", job.queue.to_string()),
        ("Connection", words::optional(job.connection.as_ref())),
        ("State", job.state.to_string()),
        ("Waits for", words::optional(job.waiting_for.as_ref().map(wait))),
        ("Progress", words::optional(job.progress.as_ref().map(progress))),
        ("Key", escape::inline(job.key.as_deref().unwrap_or_default())),
        ("Unique", escape::inline(job.unique.as_deref().unwrap_or_default())),
        ("Tags", escape::inline(&words::joined(&job.tags, ", "))),
        ("Priority", words::optional((job.priority != 0).then_some(job.priority))),
        ("Parent", words::optional(job.parent)),
        ("Flow", words::optional(job.flow.as_ref().map(super::flow::brief))),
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
