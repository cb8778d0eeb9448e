//! What a polled task comes to: a job to run, and a ticket to report it by.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use sha2::{Digest, Sha256};
use wharfie_model::{job::Body, quoted, relay::Relay};

use super::outcome::checkpoint_in;
use crate::{
    conductor::{
        client::Poll,
        shapes::{ResultStatus, Retries, Task, TaskResult},
    },
    foreign::{Fetched, Work},
};

/// What Conductor gives a task that has no definition.
const USUAL_RETRIES: u32 = 3;

/// A stored format: a field may be added, with a default, but never renamed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub task: String,
    pub workflow: String,
    pub worker_id: String,
    /// Tells this hand-out of the task from later ones.
    pub poll_count: u32,
}

/// The fields of a task that only a worker has a use for.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Extras {
    iteration: Option<u32>,
    external_input_payload_storage_path: Option<String>,
    external_output_payload_storage_path: Option<String>,
    workflow_task: Option<Step>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    retry_count: Option<u32>,
    task_definition: Option<Retries>,
}

impl Ticket {
    pub fn result(&self, status: ResultStatus) -> TaskResult {
        let worker_id = Some(self.worker_id.clone());
        TaskResult { worker_id, ..TaskResult::new(self.workflow.clone(), self.task.clone(), status) }
    }
}

/// Reads one member of a batch. It is an error only if the task cannot even be reported as failed.
pub(super) fn read(json: &str, poll: &Poll) -> Result<Fetched<Ticket>, String> {
    let ticket = |task: &str, workflow: &str, poll_count| {
        if task.is_empty() {
            return Err(format!("the server handed out a task with no id: {}", quoted(json)));
        }
        Ok(Ticket { task: task.into(), workflow: workflow.into(), worker_id: poll.worker_id.clone(), poll_count })
    };
    match serde_json::from_str::<Task>(json).and_then(|task| Ok((task, serde_json::from_str(json)?))) {
        Ok((task, extras)) => Ok(Fetched {
            ticket: ticket(&task.task_id, &task.workflow_instance_id, task.poll_count)?,
            lease: Some(Duration::from_secs(task.response_timeout_seconds)).filter(|lease| !lease.is_zero()),
            work: work(task, extras, poll),
        }),
        Err(error) => {
            let fields: Value = serde_json::from_str(json).unwrap_or_default();
            let text = |field: &str| fields[field].as_str().unwrap_or_default();
            let ticket = ticket(text("taskId"), text("workflowInstanceId"), 0)?;
            Ok(Fetched { ticket, lease: None, work: Err(format!("Wharfie cannot read the task: {error}")) })
        }
    }
}

fn work(task: Task, extras: Extras, poll: &Poll) -> Result<Work, String> {
    if extras.external_input_payload_storage_path.as_ref().is_some_and(|path| !path.is_empty()) {
        return Err(
            "the task's input is in external storage, which Wharfie does not read; pass a URL to it instead".into()
        );
    }
    // Starting over would commit the earlier rounds' effects again.
    if extras.external_output_payload_storage_path.as_ref().is_some_and(|path| !path.is_empty()) {
        return Err("the task's checkpoint is in external storage, which Wharfie does not read; keep it smaller".into());
    }
    let (own, defined) = extras.workflow_task.map_or((None, None), |step| (step.retry_count, step.task_definition));
    let retries = own.or_else(|| defined.or(task.task_definition.clone())?.retry_count).unwrap_or(USUAL_RETRIES);
    let relay = Relay {
        identity: identity(&task, extras.iteration.unwrap_or(0)),
        attempt: task.retry_count.saturating_add(1),
        max_attempts: retries.max(task.retry_count).saturating_add(1),
        has_placeholders: false,
    };
    let headers = [
        ("conductor-task-id", task.task_id),
        ("conductor-task-type", poll.task_type.clone()),
        ("conductor-reference", task.reference_task_name),
        ("conductor-workflow-id", task.workflow_instance_id),
        ("conductor-workflow-type", task.workflow_type.unwrap_or_default()),
        ("conductor-correlation-id", task.correlation_id.unwrap_or_default()),
    ];
    let headers = headers.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.into(), value));
    let input =
        task.input_data.map_or_else(|| "{}".into(), |input: Box<RawValue>| Box::<str>::from(input).into_string());
    let checkpoint = task.output_data.as_deref().and_then(checkpoint_in);
    Ok(Work { payload: Body::json(input), headers: headers.collect(), relay, checkpoint })
}

/// A retry has a new task id, but the same place in the same workflow.
fn identity(task: &Task, iteration: u32) -> String {
    let has_place = !task.workflow_instance_id.is_empty() && !task.reference_task_name.is_empty();
    let place = if has_place { &task.reference_task_name } else { &task.task_id };
    let digest = Sha256::new().chain_update(&task.workflow_instance_id).chain_update([0]).chain_update(place);
    hex::encode(&digest.chain_update(iteration.to_be_bytes()).finalize()[..16])
}
