//! The nodes that share a store.

use axum::{http::StatusCode, response::Response};
use serde::Serialize;
use utoipa::ToSchema;
use wharfie_model::{name::Name, time::Time};

use super::Routes;
use crate::{
    caller::{Caller, need::Operator, routes},
    extract::{NoParameters, Query},
    problem::Result,
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_nodes))
}

#[derive(Serialize, ToSchema)]
struct NodeList {
    nodes: Vec<Node>,
}

/// A server that is running, or was lost recently.
#[derive(Serialize, ToSchema)]
struct Node {
    /// New at every start.
    id: String,
    /// The name of its machine.
    host: String,
    /// The address of its API.
    listen: String,
    /// Its release of Wharfie.
    release: String,
    /// The workers that it runs: null for all, and empty if it only serves the API.
    workers: Option<Vec<Name>>,
    started_at: Time,
    /// Its last sign of life.
    seen_at: Time,
    /// Whether that was recent.
    up: bool,
}

/// List nodes
#[utoipa::path(
    get, path = "/v1/nodes", tag = "nodes",
    responses((status = 200, description = "Every node.", body = NodeList)),
)]
async fn list_nodes(caller: Caller<Operator>, _: Query<NoParameters>) -> Result<Response> {
    let nodes = caller.engine().nodes(caller.namespace()).await?.into_iter().map(|node| Node {
        id: node.id.to_string(),
        host: node.profile.host,
        listen: node.profile.listen,
        release: node.profile.release,
        workers: node.profile.workers,
        started_at: node.started_at,
        seen_at: node.seen_at,
        up: node.is_up,
    });
    reply::json(StatusCode::OK, &NodeList { nodes: nodes.collect() })
}
