//! Task definitions. Each is the policy of its type's queues; what was sent is kept in the bridge's
//! state, for the fields that mean nothing here and to tell its settings from an operator's.

use axum::{extract::Request, http::StatusCode, response::Response};
use wharfie_api::need::{Deploy, ReadOrConsume};
use wharfie_engine::{Error, Queue, QueueStatus, access::check_reaches};
use wharfie_model::{
    name::{Name, Scope},
    quoted,
    state::Write,
    token::Noun,
};

use super::{
    BRIDGE,
    caller::{Caller, Segment, Visitor},
    fault::{self, Fault, Result},
    names::Line,
    policy,
};
use crate::{
    conductor::shapes::{ErrorBody, TaskDef},
    record,
};

const BODY_BYTES: usize = 4 << 20;
const MOST_AT_ONCE: usize = 1_000;

/// List the task definitions
///
/// Every queue that no worker consumes has one, which shows the policy in force.
#[utoipa::path(
    get, path = "/conductor/api/metadata/taskdefs", operation_id = "conductor_definitions", tag = "conductor",
    security(("conductor" = ["read"]), ("conductor" = ["consume"])),
    responses(
        (status = 200, description = "The definitions.", body = Vec<TaskDef>),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn list(caller: Caller<ReadOrConsume>) -> Result<Response> {
    let mut definitions = Vec::new();
    for QueueStatus { queue, .. } in caller.outside_queues().await? {
        if Line::of(&queue.name).domain.is_none() {
            definitions.push(caller.definition(&queue).await?);
        }
    }
    Ok(fault::json(&definitions))
}

/// Register task definitions
///
/// Each declares its type's queue, and sets the policy of that and of its domains' queues.
#[utoipa::path(
    post, path = "/conductor/api/metadata/taskdefs", operation_id = "conductor_register_definitions", tag = "conductor",
    security(("conductor" = ["deploy"])), request_body = Vec<TaskDef>,
    responses(
        (status = 200, description = "They are registered."),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn register(caller: Caller<Deploy>, request: Request) -> Result<()> {
    let (definitions, _charge) = caller.read_json("the array of task definitions", BODY_BYTES, request).await?;
    caller.register(definitions).await
}

/// Register or replace one task definition
#[utoipa::path(
    put, path = "/conductor/api/metadata/taskdefs", operation_id = "conductor_replace_definition", tag = "conductor",
    security(("conductor" = ["deploy"])), request_body = TaskDef,
    responses(
        (status = 200, description = "It is registered."),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn replace(caller: Caller<Deploy>, request: Request) -> Result<()> {
    // Conductor refuses one that does not exist, but this is all that the JavaScript SDK's workers call.
    let (definition, _charge) = caller.read_json("the task definition", BODY_BYTES, request).await?;
    caller.register(vec![definition]).await
}

/// Get a task definition
#[utoipa::path(
    get, path = "/conductor/api/metadata/taskdefs/{type}", operation_id = "conductor_definition", tag = "conductor",
    security(("conductor" = ["read"]), ("conductor" = ["consume"])), params(("type" = String, Path)),
    responses(
        (status = 200, description = "The definition, with the policy in force.", body = TaskDef),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn get(caller: Caller<ReadOrConsume>, Segment(task_type): Segment) -> Result<Response> {
    let queue = caller.defined_queue(task_type).await?.queue;
    Ok(fault::json(&caller.definition(&queue).await?))
}

/// Delete a task definition
///
/// Its queue then takes no more jobs. Its domains' queues stay.
#[utoipa::path(
    delete, path = "/conductor/api/metadata/taskdefs/{type}", operation_id = "conductor_delete_definition",
    tag = "conductor", security(("conductor" = ["deploy"])), params(("type" = String, Path)),
    responses(
        (status = 200, description = "It is deleted."),
        (status = 409, description = "Its queue has unfinished jobs.", body = ErrorBody),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn delete(caller: Caller<Deploy>, Segment(task_type): Segment) -> Result<()> {
    let name = caller.defined_queue(task_type).await?.queue.name.clone();
    caller.engine.queues.undeclare(&caller.namespace, &name).await?;
    Ok(caller.engine.state.write(&caller.scope(), &name, Write::Delete).await?)
}

fn is_outside(queue: &Queue) -> bool {
    queue.worker.is_none() && queue.is_declared()
}

impl Visitor {
    pub(super) async fn outside_queues(&self) -> Result<Vec<QueueStatus>> {
        let mut queues = self.engine.queues.list(&self.namespace).await?;
        queues.retain(|status| is_outside(&status.queue));
        Ok(queues)
    }

    async fn defined_queue(&self, task_type: String) -> Result<QueueStatus> {
        let absent = format!("there is no task definition {}; register it first", quoted(&task_type));
        match self.engine.queues.get(&self.namespace, &Line::new(task_type, None).queue()?).await {
            Ok(status) if is_outside(&status.queue) => Ok(status),
            Ok(_) | Err(Error::NotFound(_)) => Err(Fault::not_found(absent)),
            Err(error) => Err(error.into()),
        }
    }

    async fn definition(&self, queue: &Queue) -> Result<TaskDef> {
        let unregistered = || TaskDef { name: Line::of(&queue.name).task_type, ..TaskDef::default() };
        Ok(policy::in_force(queue, self.registered(&queue.name).await?.unwrap_or_else(unregistered)))
    }

    async fn registered(&self, queue: &Name) -> Result<Option<TaskDef>> {
        Ok(record::read(&self.engine.bridges, &self.scope(), queue).await?.0)
    }

    /// Checks all of `definitions` before it registers any.
    async fn register(&self, definitions: Vec<TaskDef>) -> Result<()> {
        if definitions.len() > MOST_AT_ONCE {
            let count = definitions.len();
            let message = format!("there are {count} task definitions; send at most {MOST_AT_ONCE} at a time");
            return Err(Fault::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        definitions.iter().try_for_each(policy::check)?;
        let names = definitions.iter().map(|definition| Line::new(definition.name.clone(), None).queue());
        let names = names.collect::<Result<Vec<_>>>()?;
        names.iter().try_for_each(|name| check_reaches(Noun::Queue, name))?;
        let queues = self.engine.queues.list(&self.namespace).await?;
        let queues = Vec::from_iter(queues.iter().map(|status| &status.queue));
        if let Some(queue) = queues.iter().find(|queue| queue.worker.is_some() && names.contains(&queue.name)) {
            let message = format!("queue \"{}\" is consumed by a deployed worker; rename the task type", queue.name);
            return Err(Fault::new(StatusCode::CONFLICT, message));
        }
        let lines = queues.iter().filter(|queue| is_outside(queue)).map(|queue| (Line::of(&queue.name), &queue.name));
        let domains = Vec::from_iter(lines.filter(|(line, _)| line.domain.is_some()));

        for (definition, name) in definitions.iter().zip(&names) {
            let earlier = self.registered(name).await?;
            let of_type = domains.iter().filter(|(line, _)| line.task_type == definition.name);
            for queue in of_type.map(|(_, queue)| *queue).chain([name]) {
                let amend = |current| policy::registered(definition, earlier.as_ref(), current);
                self.engine.queues.amend(&self.namespace, queue, amend).await?;
            }
            self.engine.state.write(&self.scope(), name, record::write(definition, None)).await?;
        }
        Ok(())
    }

    fn scope(&self) -> Scope {
        Scope::of_server(self.namespace.clone(), BRIDGE)
    }
}
