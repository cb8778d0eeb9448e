//! What is unhealthy.

use axum::{http::StatusCode, response::Response};
use serde::Deserialize;
use utoipa::IntoParams;
use wharfie_connectors::Connectors;
use wharfie_engine::status::Examination;
use wharfie_model::{name::Name, status::Diagnosis, time::Period};

use super::Routes;
use crate::{
    caller::{Caller, need::Read, routes},
    extract::Query,
    problem::Result,
    reply,
};

const LATE_AFTER: Period = Period::seconds(5 * 60);

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_status))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Thresholds {
    /// How long a ready job may wait before that is a finding. The default is 5 minutes.
    late_after: Option<Period>,
}

/// Find out what is unhealthy
///
/// The operator hears of every node and namespace, unless the path names a tenant's. The operator gets an answer
/// even while the database is away.
#[utoipa::path(
    get, path = "/v1/status", tag = "nodes", params(Thresholds),
    responses((status = 200, description = "What was found, healthy or not.", body = Diagnosis)),
)]
async fn get_status(caller: Caller<Read>, Query(thresholds): Query<Thresholds>) -> Result<Response> {
    caller.check_unlimited("the status")?;
    let (engine, namespace) = (caller.engine(), caller.namespace());
    let only = Some(namespace).filter(|name| !caller.is_operator() || **name != Name::default_namespace());
    let Examination { findings, reading } = engine.examine(only, thresholds.late_after.unwrap_or(LATE_AFTER).0).await?;
    let failing = Connectors::new(engine).findings(&reading).await?;
    reply::json(StatusCode::OK, &Diagnosis::from_iter(findings.into_iter().chain(failing)))
}
