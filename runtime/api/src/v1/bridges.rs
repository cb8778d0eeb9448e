//! The health of bridges.

use std::collections::BTreeMap;

use axum::{http::StatusCode, response::Response};
use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::{Activity, Health};
use wharfie_model::time::Time;

use super::Routes;
use crate::{
    caller::{Caller, need::Operator, routes},
    extract::{NoParameters, Query},
    problem::Result,
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_bridges))
}

#[derive(Serialize, ToSchema)]
struct BridgeList {
    bridges: Vec<BridgeHealth>,
}

/// How one part of a bridge is doing.
#[derive(Serialize, ToSchema)]
struct BridgeHealth {
    bridge: String,
    /// Such as a task type that it polls for.
    part: String,
    healthy: bool,
    /// Why it is not.
    reason: Option<String>,
    /// Since when it has been healthy, or not.
    since: Time,
    /// How often each kind of thing has happened since the part began on this node.
    counts: BTreeMap<String, u64>,
    /// The last few of those, newest first.
    recent: Vec<BridgeEvent>,
}

#[derive(Serialize, ToSchema)]
struct BridgeEvent {
    at: Time,
    /// What it is counted as.
    kind: String,
    detail: String,
}

/// List bridges
///
/// Each node speaks for its own.
#[utoipa::path(
    get, path = "/v1/bridges", tag = "bridges",
    responses((status = 200, description = "Every part of a bridge that runs on this node.", body = BridgeList)),
)]
async fn list_bridges(caller: Caller<Operator>, _: Query<NoParameters>) -> Result<Response> {
    let parts = caller.engine().bridge_health(caller.namespace()).await?.into_iter();
    let event = |Activity { at, kind, detail }| BridgeEvent { at, kind: kind.to_owned(), detail };
    let bridges = parts.map(|Health { bridge, part, trouble, since, counts, recent }| BridgeHealth {
        bridge: bridge.to_owned(),
        part,
        healthy: trouble.is_none(),
        reason: trouble,
        since,
        counts: counts.into_iter().map(|(kind, count)| (kind.to_owned(), count)).collect(),
        recent: recent.into_iter().rev().map(event).collect(),
    });
    reply::json(StatusCode::OK, &BridgeList { bridges: bridges.collect() })
}
