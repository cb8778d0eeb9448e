//! Reading queues, overriding their policies, and pausing them.

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use wharfie_model::{name::Name, policy::QueueSettings};

use super::Routes;
use crate::{
    caller::{
        Caller, Visitor,
        need::{Admin, Deploy, Read},
        routes,
    },
    extract::{NoParameters, Path, Query},
    json,
    merge_patch::patched,
    paging::ByName,
    problem::Result,
    reply,
    view::queue::QueueView,
};

const SETTINGS_BYTES: usize = 64 << 10;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_queues))
        .routes(routes!(get_queue, put_queue, patch_queue, delete_queue))
        .routes(routes!(pause_queue))
        .routes(routes!(resume_queue))
}

#[derive(Serialize, ToSchema)]
struct QueuePage<'a> {
    queues: Vec<QueueView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<&'a Name>,
}

/// List queues
#[utoipa::path(
    get, path = "/v1/queues", tag = "queues", params(ByName),
    responses((status = 200, description = "A page of queues, by name.", body = QueuePage)),
)]
async fn list_queues(caller: Caller<Read>, Query(paging): Query<ByName>) -> Result<Response> {
    let all = caller.engine().queues.list(caller.namespace()).await?;
    let (page, next) = paging.page(&all, |status| &status.queue.name);
    reply::json(StatusCode::OK, &QueuePage { queues: page.iter().map(QueueView::of).collect(), next })
}

/// Show a queue
#[utoipa::path(
    get, path = "/v1/queues/{queue}", tag = "queues", params(("queue" = String, Path)),
    responses((status = 200, description = "The queue.", body = QueueView)),
)]
async fn get_queue(caller: Caller<Read>, Path(queue): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    reply::json(StatusCode::OK, &QueueView::of(&caller.engine().queues.get(caller.namespace(), &queue).await?))
}

/// Declare a queue, or replace its overrides
///
/// Overrides win over the manifest and survive deploys. `{}` clears them.
#[utoipa::path(
    put, path = "/v1/queues/{queue}", tag = "queues", params(("queue" = String, Path)),
    request_body = QueueSettings,
    responses((status = 200, description = "The queue.", body = QueueView)),
)]
async fn put_queue(
    caller: Caller<Deploy>,
    Path(queue): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let name: Name = queue.parse()?;
    let overrides = read_settings(&caller, request).await?;
    let status = caller.engine().queues.set_overrides(caller.namespace(), &name, overrides).await?;
    reply::json(StatusCode::OK, &QueueView::of(&status))
}

/// Change some of a queue's overrides
///
/// The body is a JSON merge patch: what it leaves out stays, and `null` drops an override.
#[utoipa::path(
    patch, path = "/v1/queues/{queue}", tag = "queues", params(("queue" = String, Path)),
    request_body = QueueSettings,
    responses((status = 200, description = "The queue.", body = QueueView)),
)]
async fn patch_queue(
    caller: Caller<Deploy>,
    Path(queue): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let name: Name = queue.parse()?;
    let patch: Map<String, Value> = read_settings(&caller, request).await?;
    let revise = |before: &QueueSettings| patched(before, patch.clone());
    let status = caller.engine().queues.revise(caller.namespace(), &name, revise).await?;
    reply::json(StatusCode::OK, &QueueView::of(&status))
}

async fn read_settings<T: DeserializeOwned>(caller: &Visitor, request: Request) -> Result<T> {
    let (head, body) = request.into_parts();
    let (bytes, _charge) = caller.intake().read("the body", SETTINGS_BYTES, &head.headers, body).await?;
    Ok(json::object(&bytes, r#"Send settings like {"concurrency": 8}, or {} for none"#)?)
}

/// Drop a queue's overrides
///
/// Unless a worker consumes it, it then takes no more jobs. Its finished jobs stay.
#[utoipa::path(
    delete, path = "/v1/queues/{queue}", tag = "queues", params(("queue" = String, Path)),
    responses(
        (status = 200, description = "The queue.", body = QueueView),
        (status = 409, description = "No worker consumes it, and it has unfinished jobs."),
    ),
)]
async fn delete_queue(caller: Caller<Deploy>, Path(queue): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    let status = caller.engine().queues.undeclare(caller.namespace(), &queue.parse()?).await?;
    reply::json(StatusCode::OK, &QueueView::of(&status))
}

/// Pause a queue
///
/// Running attempts finish, and no other starts. It still takes new jobs.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/pause", tag = "queues", params(("queue" = String, Path)),
    responses((status = 200, description = "The queue.", body = QueueView)),
)]
async fn pause_queue(caller: Caller<Admin>, Path(queue): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    set_paused(&caller, &queue, true).await
}

/// Resume a queue
#[utoipa::path(
    post, path = "/v1/queues/{queue}/resume", tag = "queues", params(("queue" = String, Path)),
    responses((status = 200, description = "The queue.", body = QueueView)),
)]
async fn resume_queue(caller: Caller<Admin>, Path(queue): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    set_paused(&caller, &queue, false).await
}

async fn set_paused(caller: &Visitor, queue: &str, is_paused: bool) -> Result<Response> {
    let status = caller.engine().queues.set_paused(caller.namespace(), &queue.parse()?, is_paused).await?;
    reply::json(StatusCode::OK, &QueueView::of(&status))
}
