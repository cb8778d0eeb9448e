//! Following what attempts log.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{InQueue, JobQuery};
use wharfie_model::{attempt::Attempt, id::JobId, name::Name};

use super::Routes;
use crate::{
    caller::{Caller, need::Read, routes},
    extract::Query,
    paging::{Limit, bad_cursor},
    problem::Result,
    reply::{self, sized_work},
    view::job::attempt_size,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_logs))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct LogQuery {
    /// Only this queue's attempts.
    queue: Option<String>,
    /// Only those in the queues that this worker consumes.
    worker: Option<String>,
    #[serde(default)]
    limit: Limit,
    /// The `next` of an earlier answer. Without it, the latest attempts are given.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct LogPage<'a> {
    /// Oldest first.
    attempts: Vec<LoggedAttempt<'a>>,
    /// The cursor to poll on with.
    next: String,
}

#[derive(Serialize, ToSchema)]
struct LoggedAttempt<'a> {
    job: JobId,
    queue: &'a Name,
    #[serde(flatten)]
    attempt: &'a Attempt,
}

/// List the attempts that logged something or did not plainly succeed
#[utoipa::path(
    get, path = "/v1/logs", tag = "jobs", params(LogQuery),
    responses((status = 200, description = "A page of attempts.", body = LogPage)),
)]
async fn list_logs(caller: Caller<Read>, Query(query): Query<LogQuery>) -> Result<Response> {
    let selection = JobQuery { queue: query.queue.as_deref(), worker: query.worker.as_deref(), ..JobQuery::default() };
    let after = query.cursor.as_deref().map(str::parse::<i64>).transpose().map_err(|_| bad_cursor())?;
    let found = caller.engine().jobs.logs(caller.namespace(), selection, after, query.limit.0).await?;
    let size = found.iter().map(|logged| attempt_size(&logged.item.attempt)).sum();
    let render = move || {
        let next = found.last().map(|logged| logged.item.cursor).or(after).unwrap_or(0).to_string();
        let attempts = found.iter().map(|InQueue { queue, item }| LoggedAttempt {
            job: item.job,
            queue: &queue.name,
            attempt: &item.attempt,
        });
        reply::json_of_size(StatusCode::OK, size, &LogPage { attempts: attempts.collect(), next })
    };
    sized_work(size, render).await
}
