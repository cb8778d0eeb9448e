//! Definitions of tasks and workflows.

use std::collections::BTreeMap;

use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wharfie_model::{cut, upstream::CallFault};

use super::{Client, Error, REASON_BYTES, Result};
use crate::conductor::shapes::TaskDef;

/// The steps of one version of a workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkflowDef {
    /// Its name.
    pub name: String,
    /// Its version; 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    /// Its steps, which the server judges.
    pub tasks: Vec<Value>,
    /// Every other field, as it came.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BulkAnswer {
    bulk_error_results: BTreeMap<String, String>,
}

impl Client {
    /// Creates or replaces task definitions.
    pub async fn register_task_defs(&self, definitions: &[TaskDef]) -> Result<()> {
        self.send(Method::POST, &["metadata", "taskdefs"], definitions).await.map(drop)
    }

    /// Creates a workflow definition. One of the same name and version is a conflict.
    pub async fn create_workflow_def(&self, definition: &WorkflowDef) -> Result<()> {
        self.send(Method::POST, &["metadata", "workflow"], definition).await.map(drop)
    }

    /// Creates or replaces a workflow definition.
    pub async fn put_workflow_def(&self, definition: &WorkflowDef) -> Result<()> {
        let body = self.send(Method::PUT, &["metadata", "workflow"], &[definition]).await?;
        // Older servers answer with nothing.
        let answer: BulkAnswer = if body.is_empty() { BulkAnswer::default() } else { self.read(&body)? };
        answer.bulk_error_results.values().next().map_or(Ok(()), |reason| {
            let error = self.service.error(CallFault::Invalid, format!("refused it: {}", cut(reason, REASON_BYTES)));
            Err(Error::Refused(StatusCode::BAD_REQUEST, error.message))
        })
    }
}
