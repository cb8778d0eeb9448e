//! Being Conductor's worker: its side of the loop for foreign tasks.

mod outcome;
mod section;
mod task;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use http::StatusCode;
use wharfie_engine::RelayEnd;
use wharfie_model::{name::Name, relay::Relayed, time::Time};

use self::{section::Planner, task::Ticket};
use super::{
    client::{Client, Error, Poll},
    shapes::{ResultStatus, TaskResult, TaskStatus},
};
use crate::{
    Bridge, Footing,
    foreign::{Batch, Foreign, Source, Undelivered},
};

const BRIDGE: &str = "conductor";

/// Runs the tasks that manifests bind, from the servers that the operator names.
pub struct TaskWorker {
    foreign: Arc<Foreign<Client>>,
    planner: Arc<Planner>,
}

impl TaskWorker {
    /// Also lets manifests have a `[bridges.conductor]` section.
    pub fn new(Footing { engine, .. }: &Footing, servers: BTreeMap<Name, Client>) -> Self {
        let planner = Arc::new(Planner { bridges: engine.bridges.clone(), servers: servers.keys().cloned().collect() });
        let judge = planner.clone();
        engine.bridges.register(BRIDGE, Box::new(move |worker| judge.check(worker)));
        let judge = planner.clone();
        engine.bridges.open_to_tenants(BRIDGE, Box::new(move |worker| judge.claims(worker)));
        Self { foreign: Foreign::new(engine.clone(), BRIDGE, servers), planner }
    }
}

#[async_trait]
impl Bridge for TaskWorker {
    async fn run(self: Arc<Self>) {
        self.foreign.run(|worker| Vec::from_iter(self.planner.plan(worker))).await;
    }
}

impl Source for Client {
    type Kind = Poll;
    type Ticket = Ticket;

    async fn fetch(&self, poll: &Poll, most: usize, wait: Duration) -> Result<Batch<Ticket>, String> {
        let polled = self.poll(poll, most, wait).await.map_err(|error| error.to_string())?;
        Ok(polled.iter().map(|json| task::read(json.get(), poll)).collect())
    }

    async fn extend(&self, ticket: &Ticket) -> Result<(), Undelivered> {
        Ok(self.update_task(&TaskResult { extend_lease: true, ..ticket.result(ResultStatus::InProgress) }).await?)
    }

    async fn report(
        &self,
        ticket: &Ticket,
        end: &RelayEnd,
        is_repeat: bool,
        now: Time,
    ) -> Result<&'static str, Undelivered> {
        let kind = match end.outcome {
            Relayed::Done(_) => "completed",
            Relayed::Later { .. } => "put off",
            Relayed::Failed(_) | Relayed::Fatal(_) => "failed",
        };
        // Conductor ignores a second end, but a second hand-back would take the task from its next
        // worker, and bring back an old checkpoint.
        if is_repeat && matches!(end.outcome, Relayed::Later { .. }) {
            let task = Box::pin(self.task(&ticket.task)).await?;
            let has_moved_on = task.status != TaskStatus::InProgress || task.poll_count > ticket.poll_count;
            if task.task_id == ticket.task && has_moved_on {
                return Ok(kind);
            }
        }
        match self.update_task(&outcome::result(ticket, end, now)).await {
            // The workflow should hear why now, and not wait for the task to time out.
            Err(Error::Refused(StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE, cause)) => {
                let failure = Relayed::Failed(format!("the task's result was not taken: {cause}")).into();
                Ok(Box::pin(self.update_task(&outcome::result(ticket, &failure, now))).await.map(|()| "failed")?)
            }
            answer => Ok(answer.map(|()| kind)?),
        }
    }

    fn title(ticket: &Ticket) -> String {
        format!("task {}", ticket.task)
    }
}

impl From<Error> for Undelivered {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(status, cause) if matches!(status.as_u16(), 400 | 404 | 409 | 410 | 413 | 422) => {
                Self::ForGood(cause)
            }
            other => Self::ForNow(other.to_string()),
        }
    }
}
