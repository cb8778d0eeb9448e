//! Starting workflows, finding them, and stepping in.

use std::collections::BTreeMap;

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Answer, Client, Result};
use crate::conductor::shapes::Task;

/// A request to start a workflow.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    /// The name of its definition.
    pub name: String,
    /// The version of that; the highest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    /// A JSON object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Box<RawValue>>,
    /// The caller's own id for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    /// From 0 to 99; higher goes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    /// The domains of its tasks, by type or `*`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub task_to_domain: BTreeMap<String, String>,
}

/// One run of a workflow definition. Times are milliseconds since the epoch, and 0 or absent when unset.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workflow {
    /// Its id.
    pub workflow_id: String,
    /// The name of its definition.
    pub workflow_name: Option<String>,
    /// The version of that.
    pub workflow_version: Option<u32>,
    /// `RUNNING`, `PAUSED`, `COMPLETED`, `FAILED`, `TIMED_OUT` or `TERMINATED`.
    pub status: String,
    /// The caller's own id for it.
    pub correlation_id: Option<String>,
    /// Why it did not complete.
    pub reason_for_incompletion: Option<String>,
    /// When it started.
    pub start_time: Option<i64>,
    /// When it ended.
    pub end_time: Option<i64>,
    /// What it was given.
    pub input: Option<Box<RawValue>>,
    /// What it gave.
    pub output: Option<Box<RawValue>>,
    /// Every try of each of its tasks.
    #[serde(default)]
    pub tasks: Vec<Task>,
}

/// Which workflows to find, newest first.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Comparisons joined by `AND`, like `status IN (FAILED)`.
    pub query: Option<String>,
    /// Words to look for.
    pub free_text: Option<String>,
    /// How many to pass over.
    pub start: u32,
    /// How many to give.
    pub size: u32,
}

/// One page of a search.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    /// How many match in all.
    pub total_hits: u64,
    /// Those on this page.
    #[serde(default)]
    pub results: Vec<WorkflowSummary>,
}

/// A workflow, as a search gives it.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowSummary {
    /// Its id.
    pub workflow_id: String,
    /// The name of its definition.
    pub workflow_type: Option<String>,
    /// The version of that.
    pub version: Option<u32>,
    /// As in [`Workflow`].
    pub status: Option<String>,
    /// The caller's own id for it.
    pub correlation_id: Option<String>,
    /// When it started, as the server writes it.
    pub start_time: Option<String>,
    /// Why it did not complete.
    pub reason_for_incompletion: Option<String>,
}

impl Client {
    /// Starts a workflow, and gives its id.
    pub async fn start(&self, start: &Start) -> Result<String> {
        let body = self.send(Method::POST, &["workflow"], start).await?;
        let id = str::from_utf8(&body).map(str::trim).ok();
        let id = id.filter(|id| !id.is_empty() && !id.contains(['<', '{']) && !id.contains(char::is_whitespace));
        id.map(str::to_owned).ok_or_else(|| self.nonsense(&body, "expected the workflow's id"))
    }

    /// One workflow, with its tasks.
    pub async fn workflow(&self, id: &str) -> Result<Answer<Workflow>> {
        self.get_whole(&["workflow", id], &[("includeTasks", Some("true"))]).await
    }

    /// Finds workflows.
    pub async fn search(&self, search: &Search) -> Result<Answer<Found>> {
        let (start, size) = (search.start.to_string(), search.size.to_string());
        let query = [
            ("start", Some(&*start)),
            ("size", Some(&*size)),
            ("sort", Some("startTime:DESC")),
            ("query", search.query.as_deref()),
            ("freeText", search.free_text.as_deref()),
        ];
        self.get_whole(&["workflow", "search"], &query).await
    }

    /// Has a workflow schedule no more tasks.
    pub async fn pause(&self, id: &str) -> Result<()> {
        self.command(Method::PUT, &["workflow", id, "pause"], &[]).await
    }

    /// Has a paused workflow go on.
    pub async fn resume(&self, id: &str) -> Result<()> {
        self.command(Method::PUT, &["workflow", id, "resume"], &[]).await
    }

    /// Gives the failed tasks of a workflow that has ended another try.
    pub async fn retry(&self, id: &str) -> Result<()> {
        self.command(Method::POST, &["workflow", id, "retry"], &[]).await
    }

    /// Ends a workflow, and cancels its tasks.
    pub async fn terminate(&self, id: &str, reason: Option<&str>) -> Result<()> {
        self.command(Method::DELETE, &["workflow", id], &[("reason", reason)]).await
    }
}
