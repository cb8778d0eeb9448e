//! Workflows, for people.

use anyhow::Result;
use serde_json::value::RawValue;
use wharfie_bridges::conductor::client::{Found, Workflow};
use wharfie_model::time::Time;

use crate::output::{self, table, words};

const JSON_SHOWN: usize = 2000;
const REASON_SHOWN: usize = 100;

pub(super) fn workflow(workflow: Workflow) -> Result<()> {
    let json = |json: Option<Box<RawValue>>| words::optional(json.map(|json| words::shortened(json.get(), JSON_SHOWN)));
    table::fields([
        ("Id", workflow.workflow_id),
        ("Name", words::optional(workflow.workflow_name)),
        ("Version", words::optional(workflow.workflow_version)),
        ("Status", workflow.status),
        ("Reason", words::optional(workflow.reason_for_incompletion)),
        ("Correlation id", words::optional(workflow.correlation_id)),
        ("Started", time(workflow.start_time.unwrap_or(0))),
        ("Ended", time(workflow.end_time.unwrap_or(0))),
        ("Input", json(workflow.input)),
        ("Output", json(workflow.output)),
    ])?;
    if workflow.tasks.is_empty() {
        return Ok(());
    }
    let rows = workflow.tasks.into_iter().map(|task| {
        let (status, tries) = (words::variant(task.status), task.retry_count.saturating_add(1).to_string());
        let (started, worker) = (time(task.start_time), words::optional(task.worker_id));
        [task.reference_task_name, task.task_type, status, tries, started, worker, reason(task.reason_for_incompletion)]
    });
    output::line("")?;
    table::sparse(["TASK", "TYPE", "STATUS", "TRY", "STARTED", "WORKER", "REASON"], rows)
}

pub(super) fn found(Found { total_hits, results }: Found, skipped: u32) -> Result<()> {
    if results.is_empty() {
        output::note("No workflow matches.");
        return Ok(());
    }
    let shown = results.len() as u64;
    let rows = results.into_iter().map(|found| {
        let [name, status, started, correlation] =
            [found.workflow_type, found.status, found.start_time, found.correlation_id].map(words::optional);
        let version = words::optional(found.version);
        [found.workflow_id, name, version, status, started, correlation, reason(found.reason_for_incompletion)]
    });
    table::sparse(["ID", "NAME", "VERSION", "STATUS", "STARTED", "CORRELATION", "REASON"], rows)?;
    if u64::from(skipped) + shown < total_hits {
        output::note(format_args!("These are {shown} of {total_hits}; raise --limit or --skip for more."));
    }
    Ok(())
}

fn reason(text: Option<String>) -> String {
    words::shortened(&text.unwrap_or_default(), REASON_SHOWN)
}

fn time(milliseconds: i64) -> String {
    if milliseconds > 0 { words::time(Time(milliseconds.saturating_mul(1000))) } else { String::new() }
}
