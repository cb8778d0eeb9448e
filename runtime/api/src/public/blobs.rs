//! Signed links to blobs: how they are written, and what they answer.

use std::{sync::Arc, time::Duration};

use axum::{
    body::HttpBody,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, request::Parts},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::options,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;
use wharfie_engine::{BlobLink, Error, LinkUse};
use wharfie_model::time::Time;

use super::{Lobby, Routes};
use crate::{
    extract::{Path, Query},
    namespace::{self, Namespace},
    openapi::RawBytes,
    problem::{Problem, Result},
    transfer::{self, BlobView},
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(download_by_link, upload_by_link))
        .route("/blobs/{id}", options(preflight))
        .route_layer(map_response(allow_any_origin))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Terms {
    expires: i64,
    max_bytes: Option<u64>,
    ttl_ms: Option<u64>,
    signature: String,
}

/// The path and query of a link.
pub fn path_of(link: &BlobLink) -> String {
    let BlobLink { namespace, id, allows, expires_at, signature } = link;
    let limits = match allows {
        LinkUse::Download => String::new(),
        LinkUse::Upload { most_bytes, keep_millis } => format!("&max_bytes={most_bytes}&ttl_ms={keep_millis}"),
    };
    format!("{}/blobs/{id}?expires={}{limits}&signature={signature}", namespace::prefix(namespace), expires_at.0)
}

fn checked(lobby: &Lobby, request: &Parts, id: &str, terms: Terms, allows: LinkUse) -> Result<BlobLink> {
    let namespace = Namespace::of(&request.extensions).name().clone();
    let link =
        BlobLink { namespace, id: id.parse()?, allows, expires_at: Time(terms.expires), signature: terms.signature };
    lobby.engine.blobs.check_link(&link).map_err(|cause| Problem::new(StatusCode::FORBIDDEN, cause))?;
    Ok(link)
}

/// What the database said is not for strangers, nor are a namespace's figures.
fn discreet(error: Error) -> Problem {
    match error {
        Error::Store(cause) => {
            tracing::warn!("cannot serve a blob link: {cause}");
            let detail = "the server cannot use its database at the moment; try again shortly";
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
        }
        Error::OverQuota(_, wait) => {
            Problem::too_many("the link's owner is past its `storage` quota; try again later", wait)
        }
        Error::Forbidden(_) => {
            Problem::new(StatusCode::FORBIDDEN, "the link's owner cannot take this blob; ask them why")
        }
        other => other.into(),
    }
}

/// Download a blob by a signed link
#[utoipa::path(
    get, path = "/blobs/{id}", tag = "blobs", params(("id" = String, Path), Terms),
    responses(
        (status = 200, description = "The bytes.", body = RawBytes, content_type = "application/octet-stream"),
        (status = 206, description = "The range.", body = RawBytes, content_type = "application/octet-stream"),
        (status = 403, description = "The link was altered, or has expired."),
        (status = 416, description = "The range lies outside the blob."),
    ),
)]
async fn download_by_link(
    State(lobby): State<Arc<Lobby>>,
    Path(id): Path<String>,
    Query(terms): Query<Terms>,
    request: Request,
) -> Result<Response> {
    let (blobs, (head, _)) = (&lobby.engine.blobs, request.into_parts());
    let link = checked(&lobby, &head, &id, terms, LinkUse::Download)?;
    transfer::download(blobs, &blobs.get(&link.namespace, link.id).await.map_err(discreet)?, &head).await
}

/// Upload a blob by a signed link
#[utoipa::path(
    put, path = "/blobs/{id}", tag = "blobs", params(("id" = String, Path), Terms),
    request_body(content = RawBytes, content_type = "application/octet-stream"),
    responses(
        (status = 201, description = "The blob is stored.", body = BlobView),
        (status = 403, description = "The link was altered, or has expired."),
        (status = 409, description = "Another upload is using the link."),
        (status = 410, description = "The link has been used."),
    ),
)]
async fn upload_by_link(
    State(lobby): State<Arc<Lobby>>,
    Path(id): Path<String>,
    Query(terms): Query<Terms>,
    request: Request,
) -> Result<Response> {
    let (blobs, (head, body)) = (&lobby.engine.blobs, request.into_parts());
    let (most_bytes, keep_millis) = (terms.max_bytes.unwrap_or_default(), terms.ttl_ms.unwrap_or_default());
    let link = checked(&lobby, &head, &id, terms, LinkUse::Upload { most_bytes, keep_millis })?;
    let content_type = transfer::content_type(&head.headers)?;
    let writer = blobs.receive_by_link(&link, &content_type, body.size_hint().exact()).await.map_err(discreet)?;
    transfer::upload(blobs, writer, body, Duration::from_millis(keep_millis), discreet).await
}

async fn preflight() -> Response {
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD, PUT"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "content-type, if-range, range"),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}

/// The link is the whole credential, so a page of any site that has it may use it.
async fn allow_any_origin(mut response: Response) -> Response {
    for name in [header::ACCESS_CONTROL_ALLOW_ORIGIN, header::ACCESS_CONTROL_EXPOSE_HEADERS] {
        response.headers_mut().insert(name, HeaderValue::from_static("*"));
    }
    response
}
