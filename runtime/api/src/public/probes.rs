//! Probes for supervisors and load balancers.

use std::{sync::Arc, time::Duration};

use axum::{extract::State, http::StatusCode};
use utoipa_axum::routes;

use super::{Lobby, Routes};
use crate::problem::{Problem, Result};

/// A database that takes longer than this to answer counts as away.
const LONGEST_CHECK: Duration = Duration::from_secs(3);

pub fn routes() -> Routes {
    Routes::default().routes(routes!(health)).routes(routes!(readiness))
}

/// Check that the process is alive
#[utoipa::path(
    get, path = "/healthz", tag = "nodes",
    responses((status = 200, description = "It is.", body = String, content_type = "text/plain")),
)]
async fn health() -> &'static str {
    "ok\n"
}

/// Check that the node can take work
#[utoipa::path(
    get, path = "/readyz", tag = "nodes",
    responses(
        (status = 200, description = "It can.", body = String, content_type = "text/plain"),
        (status = 503, description = "It is shutting down, or cannot reach its database."),
    ),
)]
async fn readiness(State(lobby): State<Arc<Lobby>>) -> Result<&'static str> {
    match tokio::time::timeout(LONGEST_CHECK, lobby.engine.check_ready()).await {
        Ok(Ok(())) => return Ok("ok\n"),
        Ok(Err(cause)) => tracing::warn!(%cause, "this node is not ready"),
        Err(_) => tracing::warn!("this node is not ready: the database did not answer in time"),
    }
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this node is not ready; its log says why"))
}
