//! `wharfie conductor register`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wharfie_bridges::conductor::{
    client::{Client, Error, WorkflowDef},
    shapes::TaskDef,
};
use wharfie_model::{limits::PAYLOAD_BYTES, quoted, text};

use super::{Format, input};
use crate::output;

#[derive(Default)]
struct Definitions {
    tasks: Vec<TaskDef>,
    workflows: Vec<WorkflowDef>,
}

/// Reads every file before it sends anything, and sends tasks before the workflows that use them.
pub(super) async fn run(client: &Client, files: &[PathBuf], overwrite: bool, format: Format) -> Result<()> {
    let mut all = Definitions::default();
    files.iter().try_for_each(|path| all.read(path))?;
    let tell = |kind: &str, name: &str| match format {
        Format::Text => output::line(format_args!("Registered {kind} {}.", quoted(name))),
        Format::Json => Ok(()),
    };
    if !all.tasks.is_empty() {
        client.register_task_defs(&all.tasks).await.context("cannot register the task definitions")?;
        all.tasks.iter().try_for_each(|task| tell("task", &task.name))?;
    }
    for workflow in &all.workflows {
        let sent = if overwrite {
            client.put_workflow_def(workflow).await
        } else {
            client.create_workflow_def(workflow).await
        };
        let exists = matches!(&sent, Err(Error::Refused(status, _)) if status.as_u16() == 409);
        let remedy = if exists { " (raise its version, or pass --overwrite)" } else { "" };
        sent.with_context(|| format!("cannot register workflow {}{remedy}", quoted(&workflow.name)))?;
        tell("workflow", &workflow.name)?;
    }
    if format == Format::Json {
        let tasks = Vec::from_iter(all.tasks.iter().map(|task| &task.name));
        let workflows = Vec::from_iter(all.workflows.iter().map(|workflow| &workflow.name));
        output::json(&json!({"tasks": tasks, "workflows": workflows}))?;
    }
    Ok(())
}

impl Definitions {
    fn read(&mut self, path: &Path) -> Result<()> {
        let bytes = input::file(path, PAYLOAD_BYTES)?;
        self.add(text::read(path.display(), &bytes)?).with_context(|| format!("cannot use {}", path.display()))
    }

    fn add(&mut self, text: &str) -> Result<()> {
        let members = match serde_json::from_str(text).context("it is not JSON")? {
            Value::Array(members) => members,
            single => vec![single],
        };
        ensure!(!members.is_empty(), "it holds no definition");
        for (number, member) in (1..).zip(members) {
            ensure!(member.is_object(), "definition {number} is not a JSON object");
            // Any of these marks a workflow, so that one with a slip in `tasks` is not registered as a task.
            if ["tasks", "version", "schemaVersion", "outputParameters"].iter().any(|field| member.get(field).is_some())
            {
                self.workflows.push(typed(member).with_context(|| format!("definition {number}, a workflow"))?);
            } else {
                self.tasks.push(typed(member).with_context(|| format!("definition {number}, a task"))?);
            }
        }
        Ok(())
    }
}

fn typed<T: DeserializeOwned>(definition: Value) -> Result<T> {
    serde_path_to_error::deserialize(definition).map_err(|error| anyhow::Error::msg(error.to_string()))
}
