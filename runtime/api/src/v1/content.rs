//! What can be asked of a connector's connection: sync, backfill, reset, dispose and report.

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::ToSchema;
use wharfie_connectors::Connectors;
use wharfie_model::{audit::Deed, content::Disposal, id::JobId, time::Time};

use super::Routes;
use crate::{
    caller::{
        Caller, Visitor,
        need::{Admin, Deploy},
        routes,
    },
    extract::{NoParameters, Path, Query},
    json,
    problem::Result,
    reply,
};

const BODY_BYTES: usize = 1 << 20;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(sync_connection))
        .routes(routes!(reset_connection))
        .routes(routes!(backfill_connection))
        .routes(routes!(dispose_of_record))
        .routes(routes!(report_content))
}

#[derive(Serialize, ToSchema)]
#[schema(as = ContentJob)]
struct Begun {
    /// The job that sees to it. While the connection is disabled, it waits.
    job: JobId,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = BackfillRange)]
struct Range {
    /// The start, which is included.
    from: Option<Time>,
    /// The end, which is not.
    to: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

async fn optional_body<T: DeserializeOwned + Default>(caller: &Visitor, request: Request, remedy: &str) -> Result<T> {
    let (head, body) = request.into_parts();
    let (bytes, _charge) = caller.intake().read("the body", BODY_BYTES, &head.headers, body).await?;
    Ok(json::optional_object(&bytes, remedy)?)
}

fn begun(job: JobId) -> Result<Response> {
    reply::json(StatusCode::ACCEPTED, &Begun { job })
}

async fn begun_on_record(
    caller: &Visitor,
    deed: Deed,
    work: impl Future<Output = wharfie_engine::Result<JobId>>,
) -> Result<Response> {
    begun(caller.engine().audit.around(caller.namespace(), deed, work, |job| job.to_string().into()).await?)
}

/// Read a connection's source now
///
/// Discovery and every channel go on from their cursors, including those that have failed.
#[utoipa::path(
    post, path = "/v1/connections/{name}/sync", tag = "connections", params(("name" = String, Path)),
    responses((status = 202, description = "It will begin.", body = Begun)),
)]
async fn sync_connection(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let Nothing {} = optional_body(&caller, request, "Send no body").await?;
    let connection = caller.engine().connections.get(caller.namespace(), &name).await?;
    begun(Connectors::new(caller.engine()).sync_now(&connection).await?)
}

/// Forget a connection's cursors
///
/// Every channel is read again from its start.
#[utoipa::path(
    post, path = "/v1/connections/{name}/reset", tag = "connections", params(("name" = String, Path)),
    responses((status = 202, description = "The cursors are forgotten.", body = Begun)),
)]
async fn reset_connection(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let Nothing {} = optional_body(&caller, request, "Send no body").await?;
    let connection = caller.engine().connections.get(caller.namespace(), &name).await?;
    let connectors = Connectors::new(caller.engine());
    begun_on_record(&caller, Deed::new("connection.reset", &name), connectors.reset(&connection)).await
}

/// Read what a connection's source had between two times
#[utoipa::path(
    post, path = "/v1/connections/{name}/backfill", tag = "connections", params(("name" = String, Path)),
    request_body = Range,
    responses((status = 202, description = "Each channel will get a job.", body = Begun)),
)]
async fn backfill_connection(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let remedy = r#"Send a range like {"from": "2030-01-01T00:00:00Z", "to": "2030-02-01T00:00:00Z"}"#;
    let Range { from, to } = optional_body(&caller, request, remedy).await?;
    let connection = caller.engine().connections.get(caller.namespace(), &name).await?;
    begun(Connectors::new(caller.engine()).backfill(&connection, from, to).await?)
}

/// Destroy a record in a connection's source
///
/// The job is `done` only if the record is destroyed, or was gone.
#[utoipa::path(
    post, path = "/v1/connections/{name}/dispose", tag = "connections", params(("name" = String, Path)),
    request_body = Disposal,
    responses((status = 202, description = "The connector will be asked.", body = Begun)),
)]
async fn dispose_of_record(
    caller: Caller<Admin>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let (bytes, _charge) = caller.intake().read("the body", BODY_BYTES, &head.headers, body).await?;
    let record = json::object(&bytes, r#"Name a record like {"id": "reports/2030.pdf"}"#)?;
    let connection = caller.engine().connections.get(caller.namespace(), &name).await?;
    let connectors = Connectors::new(caller.engine());
    begun_on_record(&caller, Deed::new("connection.dispose", &name), connectors.dispose(&connection, record)).await
}

/// List what a connection's source has, as CSV
///
/// Nothing is submitted or stored. If the source fails on the way, the response breaks off.
#[utoipa::path(
    get, path = "/v1/connections/{name}/report", tag = "connections", params(("name" = String, Path)),
    responses(
        (status = 200, description = "A row for each record and aggregation.", body = String, content_type = "text/csv"),
        (status = 409, description = "The worker is not a connector, or its source failed."),
    ),
)]
async fn report_content(caller: Caller<Deploy>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    let connection = caller.engine().connections.get(caller.namespace(), &name).await?;
    let rows = Connectors::new(caller.engine()).report(connection).await?;
    let mut response = reply::typed(StatusCode::OK, "text/csv; charset=utf-8", Body::from_stream(rows));
    response.headers_mut().insert(header::CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    Ok(response)
}
