//! Dead letters, grouped by their errors.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::JobQuery;
use wharfie_model::{
    failure::groups::{ErrorGroup, ErrorGroups},
    id::JobId,
    name::Name,
    time::Time,
};

use super::Routes;
use crate::{
    caller::{Caller, need::Read, routes},
    extract::Query,
    paging::Limit,
    problem::Result,
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_error_groups))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct GroupsQuery {
    /// Only this queue's dead letters.
    queue: Option<String>,
    /// Only those in the queues that this worker consumes.
    worker: Option<String>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, ToSchema)]
struct ErrorGroupList<'a> {
    /// The largest first.
    groups: Vec<GroupView<'a>>,
    /// How many dead letters the queues have.
    dead: u64,
    /// How many of them were looked at.
    examined: u64,
}

/// One queue's dead letters whose errors differ only in their particulars.
#[derive(Serialize, ToSchema)]
#[schema(as = ErrorGroup)]
struct GroupView<'a> {
    queue: &'a Name,
    /// The error's first line, with `*` for numbers, ids and addresses. As `error_group`, it picks these jobs.
    #[schema(examples("order * has no address"))]
    pattern: &'a str,
    /// How many were seen.
    count: u64,
    /// False if the queue has older dead letters that were not looked at.
    exact: bool,
    /// When the first of those that were seen died.
    first_at: Time,
    last_at: Time,
    last_job: JobId,
}

impl<'a> GroupView<'a> {
    fn of(
        &ErrorGroup { ref queue, ref pattern, count, is_exact, first_at, last_at, last_job }: &'a ErrorGroup,
    ) -> Self {
        Self { queue, pattern, count, exact: is_exact, first_at, last_at, last_job }
    }
}

/// Group dead letters by their errors
///
/// It looks at the latest 2,000, shared between the 50 queues that have most.
#[utoipa::path(
    get, path = "/v1/jobs/errors", tag = "jobs", params(GroupsQuery),
    responses((status = 200, description = "The groups.", body = ErrorGroupList)),
)]
async fn list_error_groups(caller: Caller<Read>, Query(query): Query<GroupsQuery>) -> Result<Response> {
    let selection = JobQuery { queue: query.queue.as_deref(), worker: query.worker.as_deref(), ..JobQuery::default() };
    let ErrorGroups { groups, dead, examined } =
        caller.engine().jobs.error_groups(caller.namespace(), selection).await?;
    let groups = query.limit.cut(&groups).0.iter().map(GroupView::of).collect();
    reply::json(StatusCode::OK, &ErrorGroupList { groups, dead, examined })
}
