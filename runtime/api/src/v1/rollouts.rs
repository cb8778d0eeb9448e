//! Following a gradual rollout, and ending it. A deploy starts one.

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wharfie_engine::Worker;
use wharfie_model::{name::Name, rollout::Percent, time::Time, usage::VersionSummary};

use super::Routes;
use crate::{
    caller::{
        Caller, Visitor,
        need::{Deploy, Read},
        routes,
    },
    extract::{NoParameters, Path, Query},
    json,
    problem::{Problem, Result},
    reply,
    view::worker::WorkerView,
};

const CHANGE_BYTES: usize = 1 << 10;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_rollout, change_rollout, drop_rollout)).routes(routes!(promote_rollout))
}

/// A rollout's two versions, side by side.
#[derive(Serialize, ToSchema)]
struct RolloutComparison<'a> {
    worker: &'a Name,
    /// What the candidate takes of new jobs and of requests to reply hooks.
    share: Percent,
    started_at: Time,
    active: RolloutSide,
    candidate: RolloutSide,
}

#[derive(Serialize, ToSchema)]
struct RolloutSide {
    version: u32,
    /// Its first attempts and replies since the rollout began, on all nodes.
    figures: VersionSummary,
}

async fn compare(caller: &Visitor, worker: &Worker) -> Result<Response> {
    let (rollout, name) = (worker.rollout()?, &worker.manifest.name);
    let mut sides = Vec::new();
    for version in [worker.version.number, rollout.version].into_iter().filter_map(|it| worker.definition.version(it)) {
        let figures = caller.engine().usage.of_version(&worker.namespace, name, version, Some(rollout.started_at));
        sides.push(RolloutSide { version: version.number, figures: figures.await?.summary() });
    }
    let [active, candidate]: [RolloutSide; 2] =
        sides.try_into().map_err(|_| Problem::internal("a rollout names no version"))?;
    let (share, started_at) = (rollout.share, rollout.started_at);
    reply::json(StatusCode::OK, &RolloutComparison { worker: name, share, started_at, active, candidate })
}

/// Compare a rollout's versions
#[utoipa::path(
    get, path = "/v1/workers/{name}/rollout", tag = "workers", params(("name" = String, Path)),
    responses((status = 200, description = "The rollout.", body = RolloutComparison)),
)]
async fn get_rollout(caller: Caller<Read>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    let worker = caller.engine().workers.get(caller.namespace(), &name).await?;
    compare(&caller, &worker).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RolloutChange {
    share: Percent,
}

/// Change a rollout's share
#[utoipa::path(
    patch, path = "/v1/workers/{name}/rollout", tag = "workers", params(("name" = String, Path)),
    request_body = RolloutChange,
    responses((status = 200, description = "The rollout.", body = RolloutComparison)),
)]
async fn change_rollout(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let (bytes, _charge) = caller.intake().read("the body", CHANGE_BYTES, &head.headers, body).await?;
    let RolloutChange { share } = json::object(&bytes, r#"Send a percentage, like {"share": 50}"#)?;
    let worker = caller.engine().workers.set_rollout_share(caller.namespace(), &name, share).await?;
    compare(&caller, &worker).await
}

/// Promote a rollout's candidate
#[utoipa::path(
    post, path = "/v1/workers/{name}/rollout/promote", tag = "workers", params(("name" = String, Path)),
    responses(
        (status = 200, description = "The worker, on that version.", body = WorkerView),
        (status = 409, description = "The candidate no longer fits how things stand."),
    ),
)]
async fn promote_rollout(caller: Caller<Deploy>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    let worker = caller.engine().workers.promote_rollout(caller.namespace(), &name).await?;
    reply::json(StatusCode::OK, &WorkerView::of(&worker, caller.public_url()))
}

/// Drop a rollout
///
/// The active version takes all new runs. Jobs in mid-flow stay on the candidate.
#[utoipa::path(
    delete, path = "/v1/workers/{name}/rollout", tag = "workers", params(("name" = String, Path)),
    responses((status = 200, description = "The worker.", body = WorkerView)),
)]
async fn drop_rollout(caller: Caller<Deploy>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    let worker = caller.engine().workers.drop_rollout(caller.namespace(), &name).await?;
    reply::json(StatusCode::OK, &WorkerView::of(&worker, caller.public_url()))
}
