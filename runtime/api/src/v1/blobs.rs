//! Uploading, downloading and deleting blobs, and signing links to them.

use std::time::Duration;

use axum::{body::HttpBody, extract::Request, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{BlobLink, LinkUse};
use wharfie_model::{
    blob::BlobId,
    time::{Period, Time},
};

use super::Routes;
use crate::{
    caller::{
        Caller, Visitor,
        need::{Admin, EnqueueOrConsume, ReadOrConsume},
        routes,
    },
    extract::{NoParameters, Path, Query},
    openapi::RawBytes,
    problem::{Problem, Result},
    public::blobs::path_of,
    reply,
    transfer::{self, BlobView},
};

const DEFAULT_TTL: Duration = Duration::from_secs(24 * 3600);
const DEFAULT_VALIDITY: Period = Period::seconds(3600);
const DEFAULT_MAX_BYTES: u64 = 1 << 30;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(upload_blob))
        .routes(routes!(download_blob, delete_blob))
        .routes(routes!(sign_download))
        .routes(routes!(sign_upload))
}

fn keep_for(ttl: Option<Period>) -> Result<Duration> {
    if ttl == Some(Period::default()) {
        return Err(Problem::invalid(
            "`ttl` is 0, so the blob could go before anything names it; leave it out for 24h",
        ));
    }
    Ok(ttl.map_or(DEFAULT_TTL, |ttl| ttl.0))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct UploadQuery {
    /// How long the blob lives even if nothing names it; 24h by default.
    ttl: Option<Period>,
}

/// Upload a blob
///
/// The body is streamed, up to 64 GiB. After its `ttl` the blob lives for as long as a job or a state
/// key holds its id.
#[utoipa::path(
    post, path = "/v1/blobs", tag = "blobs", params(UploadQuery),
    request_body(content = RawBytes, content_type = "application/octet-stream"),
    responses(
        (status = 201, description = "The blob is stored.", body = BlobView),
        (status = 409, description = "The node has no blob store."),
    ),
)]
async fn upload_blob(
    caller: Caller<EnqueueOrConsume>,
    Query(query): Query<UploadQuery>,
    request: Request,
) -> Result<Response> {
    let (blobs, keep_for, (head, body)) = (&caller.engine().blobs, keep_for(query.ttl)?, request.into_parts());
    let content_type = transfer::content_type(&head.headers)?;
    let writer = blobs.receive(caller.namespace(), &content_type, body.size_hint().exact()).await?;
    transfer::upload(blobs, writer, body, keep_for, Problem::from).await
}

/// Download a blob
///
/// Honours one `Range`. `HEAD` gives its size and content type.
#[utoipa::path(
    get, path = "/v1/blobs/{id}", tag = "blobs", params(("id" = String, Path)),
    responses(
        (status = 200, description = "The bytes.", body = RawBytes, content_type = "application/octet-stream"),
        (status = 206, description = "The range.", body = RawBytes, content_type = "application/octet-stream"),
        (status = 416, description = "The range lies outside the blob."),
    ),
)]
async fn download_blob(
    caller: Caller<ReadOrConsume>,
    Path(id): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let (blobs, (head, _)) = (&caller.engine().blobs, request.into_parts());
    transfer::download(blobs, &blobs.get(caller.namespace(), id.parse()?).await?, &head).await
}

/// Delete a blob
#[utoipa::path(
    delete, path = "/v1/blobs/{id}", tag = "blobs", params(("id" = String, Path)),
    responses(
        (status = 204, description = "The blob is gone."),
        (status = 409, description = "A job or a state key names it."),
    ),
)]
async fn delete_blob(caller: Caller<Admin>, Path(id): Path<String>, _: Query<NoParameters>) -> Result<StatusCode> {
    // Nothing ties a blob to a queue or a worker.
    caller.check_unlimited("deleting blobs")?;
    caller.engine().blobs.delete(caller.namespace(), id.parse()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
#[schema(as = BlobLink)]
struct LinkView {
    /// The blob.
    id: BlobId,
    /// `GET` or `PUT`.
    method: &'static str,
    /// The path and query, to be put after the address at which the link's user reaches this server.
    path: String,
    /// A request must begin before this time.
    expires_at: Time,
}

/// A link does not outlast the time that its token has left.
fn validity(caller: &Visitor, wanted: Option<Period>) -> Duration {
    let expiry = caller.pass().and_then(|pass| pass.grant().expires_at);
    let left = expiry.map_or(Duration::MAX, |expiry| expiry.since(caller.engine().tokens.now()));
    wanted.unwrap_or(DEFAULT_VALIDITY).0.min(left)
}

fn signed(link: &BlobLink) -> Result<Response> {
    let method = if link.allows == LinkUse::Download { "GET" } else { "PUT" };
    let view = LinkView { id: link.id, method, path: path_of(link), expires_at: link.expires_at };
    reply::json(StatusCode::CREATED, &view).map(reply::uncached)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DownloadLinkQuery {
    /// How long the link works; 1h by default, and 7d at most.
    expires_in: Option<Period>,
}

/// Sign a link to download a blob
///
/// The link needs no token, and does not keep the blob alive.
#[utoipa::path(
    post, path = "/v1/blobs/{id}/links", tag = "blobs", params(("id" = String, Path), DownloadLinkQuery),
    responses(
        (status = 201, description = "The link.", body = LinkView),
        (status = 409, description = "The node has no key to sign with."),
    ),
)]
async fn sign_download(
    caller: Caller<ReadOrConsume>,
    Path(id): Path<String>,
    Query(query): Query<DownloadLinkQuery>,
) -> Result<Response> {
    let expires_in = validity(&caller, query.expires_in);
    signed(&caller.engine().blobs.download_link(caller.namespace(), id.parse()?, expires_in).await?)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct UploadLinkQuery {
    /// How long the link works; 1h by default, and 7d at most.
    expires_in: Option<Period>,
    /// The most that may be uploaded; 1 GiB by default, and 64 GiB at most.
    max_bytes: Option<u64>,
    /// How long after its upload the blob lives even if nothing names it; 24h by default.
    ttl: Option<Period>,
}

/// Sign a link to upload one blob
///
/// The link needs no token and works once. An upload that fails can be tried again.
#[utoipa::path(
    post, path = "/v1/blobs/uploads", tag = "blobs", params(UploadLinkQuery),
    responses(
        (status = 201, description = "The link, and the id that the blob will have.", body = LinkView),
        (status = 409, description = "The node has no blob store, or no key to sign with."),
    ),
)]
async fn sign_upload(caller: Caller<EnqueueOrConsume>, Query(query): Query<UploadLinkQuery>) -> Result<Response> {
    let (most_bytes, expires_in) = (query.max_bytes.unwrap_or(DEFAULT_MAX_BYTES), validity(&caller, query.expires_in));
    signed(&caller.engine().blobs.upload_link(caller.namespace(), most_bytes, keep_for(query.ttl)?, expires_in).await?)
}
