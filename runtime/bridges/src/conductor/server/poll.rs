//! Polls: lending a queue's jobs as tasks.

use std::time::Duration;

use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use wharfie_api::{need::Consume, sized_work};
use wharfie_engine::{Error, InQueue, Loan};
use wharfie_model::BadInput;

use super::{
    caller::{Caller, Query, Segment, Visitor},
    fault::{self, Fault, Result},
    names::Line,
    task,
};
use crate::conductor::shapes::{ErrorBody, Task};

const USUAL_WAIT_MS: u64 = 100;
const LONGEST_WAIT_MS: u64 = 5_000;
const MOST_TASKS: usize = 1_000;

/// One request for tasks.
pub struct Poll {
    pub line: Line,
    pub worker_id: Option<String>,
    pub most: usize,
    pub wait: Duration,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Poller {
    /// Comes back as the task's `workerId`.
    workerid: Option<String>,
    /// Polls the queue `TYPE..DOMAIN`.
    domain: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Batch {
    /// The most tasks to take; 1 by default. No reply has more than 1,000.
    count: Option<usize>,
    /// How many milliseconds to wait for the first, up to 5,000; 100 by default.
    timeout: Option<u64>,
}

/// Poll for one task
#[utoipa::path(
    get, path = "/conductor/api/tasks/poll/{type}", operation_id = "conductor_poll", tag = "conductor",
    security(("conductor" = ["consume"])), params(("type" = String, Path), Poller),
    responses(
        (status = 200, description = "The task.", body = Task),
        (status = 204, description = "None came within 100 ms."),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn one(
    caller: Caller<Consume>,
    Segment(task_type): Segment,
    Query(poller): Query<Poller>,
) -> Result<Response> {
    let (line, wait) = (Line::new(task_type, poller.domain), Duration::from_millis(USUAL_WAIT_MS));
    caller.poll(Poll { line, worker_id: poller.workerid, most: 1, wait }, first_or_nothing).await
}

/// Poll for several tasks
///
/// The answer comes as soon as there is one.
#[utoipa::path(
    get, path = "/conductor/api/tasks/poll/batch/{type}", operation_id = "conductor_batch_poll", tag = "conductor",
    security(("conductor" = ["consume"])), params(("type" = String, Path), Poller, Batch),
    responses(
        (status = 200, description = "The tasks, or none.", body = Vec<Task>),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn batch(
    caller: Caller<Consume>,
    Segment(task_type): Segment,
    Query(poller): Query<Poller>,
    Query(batch): Query<Batch>,
) -> Result<Response> {
    let (most, wait) = (batch.count.unwrap_or(1).min(MOST_TASKS), batch.timeout.unwrap_or(USUAL_WAIT_MS));
    if wait > LONGEST_WAIT_MS {
        return Err(Fault::invalid(format!("`timeout` is {wait}; give at most {LONGEST_WAIT_MS} milliseconds")));
    }
    if most == 0 {
        return Ok(all(&[]));
    }
    let (line, wait) = (Line::new(task_type, poller.domain), Duration::from_millis(wait));
    caller.poll(Poll { line, worker_id: poller.workerid, most, wait }, all).await
}

fn all(tasks: &[Task]) -> Response {
    fault::json(&tasks)
}

pub fn first_or_nothing(tasks: &[Task]) -> Response {
    tasks.first().map_or_else(fault::nothing, fault::json)
}

impl Visitor {
    /// Takes tasks, and gives the `reply` that is made of them.
    pub(super) async fn poll(&self, poll: Poll, reply: fn(&[Task]) -> Response) -> Result<Response> {
        let Poll { line, worker_id, most, wait } = poll;
        let name = line.queue()?;
        let taking = async {
            let length = task::lease_length(&*self.engine.jobs.queue(&self.namespace, &name).await?);
            self.engine.leases.take(&self.namespace, &name, most, length, wait).await
        };
        let InQueue { queue, item: loans } = match taking.await {
            Err(Error::NotFound(cause)) => {
                // The health board is the operator's, and a tenant must not fill it.
                if self.namespace == self.home {
                    self.undeclared.note(name, cause);
                }
                // An answer at once would make a long poller spin.
                self.engine.bridges.stopping().run_until_cancelled(tokio::time::sleep(wait)).await;
                return Ok(reply(&[]));
            }
            taken => taken?,
        };
        let (size, now) = (loans.iter().map(Loan::weight).sum(), self.engine.bridges.now());
        let render = move || {
            let tasks = loans.into_iter().filter_map(|Loan { job, checkpoint, .. }| {
                let task = task::open(&queue, &line, &job.job, job.fate.standing()?, checkpoint, now);
                Some(Task { worker_id: worker_id.clone(), ..task })
            });
            Ok::<_, BadInput>(reply(&Vec::from_iter(tasks)))
        };
        Ok(sized_work(size, render).await?)
    }
}
