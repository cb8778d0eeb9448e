//! Reading workers, rolling them back, and deleting them.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_model::name::Name;

use super::Routes;
use crate::{
    caller::{
        Caller,
        need::{Deploy, Read},
        routes,
    },
    extract::{NoParameters, Path, Query},
    paging::ByName,
    problem::Result,
    reply,
    view::worker::WorkerView,
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_workers))
        .routes(routes!(get_worker, delete_worker))
        .routes(routes!(roll_back))
}

#[derive(Serialize, ToSchema)]
struct WorkerPage<'a> {
    workers: Vec<WorkerView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<&'a Name>,
}

/// List workers
#[utoipa::path(
    get, path = "/v1/workers", tag = "workers", params(ByName),
    responses((status = 200, description = "A page of workers, by name.", body = WorkerPage)),
)]
async fn list_workers(caller: Caller<Read>, Query(paging): Query<ByName>) -> Result<Response> {
    let all = caller.engine().workers.list(caller.namespace()).await?;
    let (page, next) = paging.page(&all, |worker| &worker.manifest.name);
    let workers = page.iter().map(|worker| WorkerView::of(worker, caller.public_url())).collect();
    reply::json(StatusCode::OK, &WorkerPage { workers, next })
}

#[derive(Serialize, ToSchema)]
struct WorkerWithManifest<'a> {
    #[serde(flatten)]
    worker: WorkerView<'a>,
    /// The text of the active version's manifest.
    manifest: String,
}

/// Show a worker
#[utoipa::path(
    get, path = "/v1/workers/{name}", tag = "workers", params(("name" = String, Path)),
    responses((status = 200, description = "The worker.", body = WorkerWithManifest)),
)]
async fn get_worker(caller: Caller<Read>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    let worker = caller.engine().workers.get(caller.namespace(), &name).await?;
    let manifest = caller.engine().workers.manifest_text(&worker).await?;
    reply::json(StatusCode::OK, &WorkerWithManifest { worker: WorkerView::of(&worker, caller.public_url()), manifest })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RollbackQuery {
    /// The number of the version to activate. By default, the one that was active before.
    to: Option<u32>,
}

/// Activate an earlier version
#[utoipa::path(
    post, path = "/v1/workers/{name}/rollback", tag = "workers", params(("name" = String, Path), RollbackQuery),
    responses(
        (status = 200, description = "The worker, on that version.", body = WorkerView),
        (status = 409, description = "There is no earlier version, or its queues do not fit how things stand."),
    ),
)]
async fn roll_back(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    Query(query): Query<RollbackQuery>,
) -> Result<Response> {
    let worker = caller.engine().workers.roll_back(caller.namespace(), &name.parse()?, query.to).await?;
    reply::json(StatusCode::OK, &WorkerView::of(&worker, caller.public_url()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DeleteQuery {
    /// Cancels the worker's unfinished jobs, which are otherwise a reason to refuse.
    #[serde(default)]
    force: bool,
}

/// Delete a worker
///
/// Its versions, schedules and state go. Its finished jobs stay.
#[utoipa::path(
    delete, path = "/v1/workers/{name}", tag = "workers", params(("name" = String, Path), DeleteQuery),
    responses(
        (status = 204, description = "The worker is gone."),
        (status = 409, description = "It has unfinished jobs."),
    ),
)]
async fn delete_worker(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    Query(query): Query<DeleteQuery>,
) -> Result<StatusCode> {
    caller.engine().workers.delete(caller.namespace(), &name.parse()?, query.force).await?;
    Ok(StatusCode::NO_CONTENT)
}
