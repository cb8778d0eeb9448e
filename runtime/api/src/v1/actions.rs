//! Cancelling, retrying and deleting jobs, singly or by a filter, and purging a queue.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{Action, JobQuery};
use wharfie_model::{audit::Deed, cut, id::JobId, job::JobState};

use super::{Routes, jobs, recordings::RetryQuery};
use crate::{
    caller::{Caller, Visitor, need::Admin, routes},
    extract::{NoParameters, Path, Query},
    filter::BulkQuery,
    problem::Result,
    reply,
    view::job::JobView,
};

/// How much of each part of a filter the audit log keeps.
const FILTER_BYTES: usize = 256;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(cancel_job))
        .routes(routes!(retry_job))
        .routes(routes!(delete_job))
        .routes(routes!(cancel_jobs))
        .routes(routes!(retry_jobs))
        .routes(routes!(delete_jobs))
        .routes(routes!(purge_queue))
}

#[derive(Serialize, ToSchema)]
struct Affected {
    /// How many jobs it was done to.
    count: u64,
}

async fn act_and_show(caller: &Visitor, id: JobId, action: Action) -> Result<Response> {
    caller.engine().jobs.act_on(caller.namespace(), id, action).await?;
    jobs::show_changed(caller, StatusCode::OK, id).await
}

async fn act_and_count(caller: &Visitor, filter: JobQuery<'_>, action: Action) -> Result<Response> {
    let (engine, namespace) = (caller.engine(), caller.namespace());
    let work = engine.jobs.act_on_all(namespace, filter, action);
    let count = engine.audit.around(namespace, deed(filter, action), work, |count| (*count).into()).await?;
    reply::json(StatusCode::OK, &Affected { count })
}

fn deed(filter: JobQuery<'_>, action: Action) -> Deed {
    let action = match action {
        Action::Cancel => "jobs.cancel",
        Action::Retry | Action::RetryAndRecord => "jobs.retry",
        Action::Delete => "jobs.delete",
        Action::Purge => "jobs.purge",
    };
    let texts = [
        ("worker", filter.worker),
        ("connection", filter.connection),
        ("tag", filter.tag),
        ("error", filter.error),
        ("error_group", filter.error_group),
    ];
    let deed = Deed::new(action, &cut(filter.queue.unwrap_or("*"), FILTER_BYTES));
    let deed =
        texts.into_iter().fold(deed, |deed, (name, text)| deed.with(name, text.map(|text| cut(text, FILTER_BYTES))));
    deed.with("state", filter.state).with("since", filter.since).with("until", filter.until)
}

/// Cancel a job
///
/// A running guest is stopped, and nothing of its attempt commits.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = JobId, Path)),
    responses(
        (status = 200, description = "The job, cancelled.", body = JobView),
        (status = 409, description = "It has already ended."),
    ),
)]
async fn cancel_job(caller: Caller<Admin>, Path(id): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    act_and_show(&caller, id.parse()?, Action::Cancel).await
}

/// Retry a job
///
/// A dead, cancelled or expired job goes back to its queue with a full set of retries.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/retry", tag = "jobs", params(("id" = JobId, Path), RetryQuery),
    responses(
        (status = 200, description = "The job, as it now stands.", body = JobView),
        (status = 409, description = "It is unfinished or done, or its queue is no longer declared."),
    ),
)]
async fn retry_job(caller: Caller<Admin>, Path(id): Path<String>, Query(query): Query<RetryQuery>) -> Result<Response> {
    act_and_show(&caller, id.parse()?, query.action(&caller)?).await
}

/// Delete a finished job
#[utoipa::path(
    delete, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = JobId, Path)),
    responses(
        (status = 204, description = "The job and its history are gone."),
        (status = 409, description = "It is unfinished."),
    ),
)]
async fn delete_job(caller: Caller<Admin>, Path(id): Path<String>, _: Query<NoParameters>) -> Result<StatusCode> {
    caller.engine().jobs.act_on(caller.namespace(), id.parse()?, Action::Delete).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Cancel the unfinished jobs that match a filter
#[utoipa::path(
    post, path = "/v1/jobs/cancel", tag = "jobs", params(BulkQuery),
    responses((status = 200, description = "How many were cancelled.", body = Affected)),
)]
async fn cancel_jobs(caller: Caller<Admin>, Query(query): Query<BulkQuery>) -> Result<Response> {
    act_and_count(&caller, query.guarded_filter()?, Action::Cancel).await
}

/// Retry the jobs that match a filter
///
/// It covers dead jobs unless `state` says otherwise.
#[utoipa::path(
    post, path = "/v1/jobs/retry", tag = "jobs", params(BulkQuery),
    responses(
        (status = 200, description = "How many went back to their queues.", body = Affected),
        (status = 409, description = "The queue is no longer declared."),
    ),
)]
async fn retry_jobs(caller: Caller<Admin>, Query(query): Query<BulkQuery>) -> Result<Response> {
    act_and_count(&caller, query.guarded_filter()?, Action::Retry).await
}

/// Delete the finished jobs that match a filter
///
/// It covers dead jobs unless `state` says otherwise.
#[utoipa::path(
    post, path = "/v1/jobs/delete", tag = "jobs", params(BulkQuery),
    responses((status = 200, description = "How many were deleted.", body = Affected)),
)]
async fn delete_jobs(caller: Caller<Admin>, Query(query): Query<BulkQuery>) -> Result<Response> {
    act_and_count(&caller, query.guarded_filter()?, Action::Delete).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PurgeQuery {
    /// Only jobs in this state.
    state: Option<JobState>,
    /// Only those with this tag.
    tag: Option<String>,
}

/// Remove a queue's unfinished jobs that are not running
#[utoipa::path(
    post, path = "/v1/queues/{queue}/purge", tag = "queues", params(("queue" = String, Path), PurgeQuery),
    responses((status = 200, description = "How many were removed.", body = Affected)),
)]
async fn purge_queue(
    caller: Caller<Admin>,
    Path(queue): Path<String>,
    Query(query): Query<PurgeQuery>,
) -> Result<Response> {
    let filter = JobQuery { queue: Some(&queue), state: query.state, tag: query.tag.as_deref(), ..JobQuery::default() };
    act_and_count(&caller, filter, Action::Purge).await
}
