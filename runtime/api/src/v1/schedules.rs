//! Reading schedules, and running one now.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Routes, jobs};
use crate::{
    caller::{
        Caller,
        need::{Enqueue, Read},
        routes,
    },
    extract::{AsConnection, Path, Query},
    paging::{Limit, bad_cursor},
    problem::Result,
    reply,
    view::{job::JobView, schedule::ScheduleView},
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_schedules)).routes(routes!(run_schedule))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// Only this worker's schedules.
    worker: Option<String>,
    #[serde(default)]
    limit: Limit,
    /// The `next` of the previous page.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct SchedulePage<'a> {
    schedules: Vec<ScheduleView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<String>,
}

/// List schedules
#[utoipa::path(
    get, path = "/v1/schedules", tag = "schedules", params(ListQuery),
    responses((status = 200, description = "A page of schedules, by worker and name.", body = SchedulePage)),
)]
async fn list_schedules(caller: Caller<Read>, Query(query): Query<ListQuery>) -> Result<Response> {
    let after = query.cursor.as_deref().map(|cursor| cursor.split_once('/').ok_or_else(bad_cursor)).transpose()?;
    let all = caller.engine().schedules.list(caller.namespace(), query.worker.as_deref()).await?;
    let start = after.map_or(0, |after| all.partition_point(|status| (&*status.worker, &*status.name) <= after));
    let (page, last) = query.limit.cut(&all[start..]);
    let next = last.map(|last| format!("{}/{}", last.worker, last.name));
    reply::json(StatusCode::OK, &SchedulePage { schedules: page.iter().map(ScheduleView::of).collect(), next })
}

/// Run a schedule now
///
/// This makes a job as a tick would, and moves no tick. Unless the schedule allows overlap, the
/// job waits for the one before it.
#[utoipa::path(
    post, path = "/v1/workers/{name}/schedules/{schedule}/run", tag = "schedules",
    params(("name" = String, Path), ("schedule" = String, Path), AsConnection),
    responses((status = 202, description = "The job is stored.", body = JobView)),
)]
async fn run_schedule(
    caller: Caller<Enqueue>,
    Path((worker, schedule)): Path<(String, String)>,
    Query(query): Query<AsConnection>,
) -> Result<Response> {
    let id =
        caller.engine().schedules.run_now(caller.namespace(), &worker, &schedule, query.connection.as_deref()).await?;
    jobs::show_changed(&caller, StatusCode::ACCEPTED, id).await
}
