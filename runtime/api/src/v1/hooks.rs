//! Reading a worker's hooks, and what they have lately refused, failed at and logged.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_model::hook::{HookEvent, HookEventKind};

use super::Routes;
use crate::{
    caller::{Caller, need::Read, routes},
    extract::{Path, Query},
    paging::Limit,
    problem::Result,
    reply,
    view::worker::HookView,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_hooks)).routes(routes!(list_hook_events))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    #[serde(default)]
    limit: Limit,
    /// The `next` of the previous page.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct HookPage<'a> {
    hooks: Vec<HookStatus<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<&'a str>,
}

/// A hook, and how it has fared. A node's counts are dropped a week after its last event.
#[derive(Serialize, ToSchema)]
struct HookStatus<'a> {
    #[serde(flatten)]
    hook: HookView<'a>,
    /// Requests that were at fault.
    refused: u64,
    /// Requests that the guest or the server failed at.
    failed: u64,
}

/// List a worker's hooks
#[utoipa::path(
    get, path = "/v1/workers/{name}/hooks", tag = "hooks", params(("name" = String, Path), ListQuery),
    responses((status = 200, description = "A page of hooks, by name.", body = HookPage)),
)]
async fn list_hooks(
    caller: Caller<Read>,
    Path(worker): Path<String>,
    Query(query): Query<ListQuery>,
) -> Result<Response> {
    let all = caller.engine().hooks.list(caller.namespace(), &worker).await?;
    let start = query.cursor.map_or(0, |after| all.partition_point(|endpoint| *endpoint.name <= *after));
    let (page, last) = query.limit.cut(&all[start..]);
    let mut hooks = Vec::new();
    for endpoint in page {
        let history = caller.engine().hooks.history(endpoint).await?;
        let hook = HookView::of(&endpoint.worker, &endpoint.name, endpoint.hook(), caller.public_url());
        hooks.push(HookStatus { hook, refused: history.refused, failed: history.failed });
    }
    reply::json(StatusCode::OK, &HookPage { hooks, next: last.map(|last| &*last.name) })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct EventsQuery {
    /// Only events of this kind.
    #[param(inline)]
    kind: Option<HookEventKind>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, ToSchema)]
struct HookEvents<'a> {
    events: &'a [HookEvent],
}

/// List a hook's latest events
///
/// Each node keeps up to 100 refusals, 100 failures and 100 replies that logged something. Those
/// of other nodes appear within about a second.
#[utoipa::path(
    get, path = "/v1/workers/{name}/hooks/{hook}/events", tag = "hooks",
    params(("name" = String, Path), ("hook" = String, Path), EventsQuery),
    responses((status = 200, description = "The events, newest first.", body = HookEvents)),
)]
async fn list_hook_events(
    caller: Caller<Read>,
    Path((worker, hook)): Path<(String, String)>,
    Query(query): Query<EventsQuery>,
) -> Result<Response> {
    let hooks = &caller.engine().hooks;
    let mut events = hooks.history(&hooks.find(caller.namespace(), &worker, &hook).await?).await?.events;
    events.retain(|event| query.kind.is_none_or(|kind| event.kind == kind));
    reply::json(StatusCode::OK, &HookEvents { events: query.limit.cut(&events).0 })
}
