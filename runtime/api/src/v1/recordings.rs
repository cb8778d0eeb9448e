//! Downloading the recording of a failed attempt.

use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use wharfie_engine::Action;
use wharfie_model::{audit::Deed, id::JobId};

use super::Routes;
use crate::{
    caller::{Caller, Visitor, need::Admin, routes},
    extract::{Path, Query},
    problem::Result,
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_recording))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RetryQuery {
    /// Whether to record its attempts until it ends again, for `wharfie replay`.
    record: Option<bool>,
}

impl RetryQuery {
    pub fn action(&self, caller: &Visitor) -> Result<Action> {
        if self.record != Some(true) {
            return Ok(Action::Retry);
        }
        caller.engine().check_can_record()?;
        Ok(Action::RetryAndRecord)
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RecordingQuery {
    /// Whether the file holds the component that ran, as it does by default.
    component: Option<bool>,
}

/// Download a job's recording
///
/// The file that `wharfie replay` runs: all that the job's last recorded failure was given, but for
/// secrets. Each download is in the audit log.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/recording", tag = "jobs", params(("id" = JobId, Path), RecordingQuery),
    responses(
        (status = 200, description = "The file.", content_type = "application/octet-stream"),
        (status = 404, description = "There is no such job, or it has no recording."),
        (status = 409, description = "Such a job cannot be recorded, or this node lacks the key."),
    ),
)]
async fn get_recording(
    caller: Caller<Admin>,
    Path(id): Path<String>,
    Query(query): Query<RecordingQuery>,
) -> Result<Response> {
    let file = caller.engine().recording(caller.namespace(), id.parse()?, query.component.unwrap_or(true)).await?;
    caller.engine().audit.record(caller.namespace(), Deed::new("recording.read", &id)).await?;
    Ok(reply::uncached(reply::download(reply::BINARY, file.into())))
}
