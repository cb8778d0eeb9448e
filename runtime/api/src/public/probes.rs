//! Probes for supervisors and load balancers.

use std::{sync::Arc, time::Duration};

use axum::{extract::State, http::StatusCode};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Lobby, Routes};
use crate::{
    extract::Query,
    problem::{Problem, Result},
};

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

/// Other parameters pass, since some probers add their own.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Leniency {
    /// With `room`, a full disk or database does not count. That is for the way in by which things get deleted.
    #[param(inline)]
    ignore: Option<Ignored>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Ignored {
    Room,
}

/// Check that the node can take work
#[utoipa::path(
    get, path = "/readyz", tag = "nodes", params(Leniency),
    responses(
        (status = 200, description = "It can.", body = String, content_type = "text/plain"),
        (status = 400, description = "`ignore` is not `room`."),
        (status = 503, description = "It is shutting down, cannot reach its database, or has no room."),
    ),
)]
async fn readiness(State(lobby): State<Arc<Lobby>>, Query(leniency): Query<Leniency>) -> Result<&'static str> {
    let check = async {
        lobby.engine.check_ready().await?;
        match leniency.ignore {
            Some(Ignored::Room) => Ok(()),
            None => lobby.engine.check_room().await,
        }
    };
    match tokio::time::timeout(LONGEST_CHECK, check).await {
        Ok(Ok(())) => return Ok("ok\n"),
        Ok(Err(cause)) => tracing::warn!(%cause, "this node is not ready"),
        Err(_) => tracing::warn!("this node is not ready: the database did not answer in time"),
    }
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this node is not ready; its log says why"))
}
