//! The routes that need no token: the token exchange, health, version, and those that are not served.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{Method, StatusCode, Uri},
    response::Response,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use wharfie_model::quoted;

use super::{
    TaskApi,
    caller::address_of,
    fault::{self, Fault, Result},
};
use crate::conductor::shapes::ErrorBody;

/// Anyone may send this body, so it is small.
const CREDENTIALS_BYTES: usize = 16 << 10;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ConductorCredentials)]
struct Credentials {
    /// A Wharfie token. The `keyId` beside it is ignored.
    key_secret: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ConductorToken)]
struct Token<'a> {
    /// What to send as `X-Authorization`.
    token: &'a str,
}

/// Exchange a key for a token
///
/// The token is the Wharfie token itself, so it holds on every node for just as long as that does.
#[utoipa::path(
    post, path = "/conductor/api/token", operation_id = "conductor_token", tag = "conductor", request_body = Credentials,
    responses(
        (status = 200, description = "The token.", body = Token),
        (status = "default", description = "An error.", body = ErrorBody),
    ),
)]
pub async fn token(State(api): State<Arc<TaskApi>>, request: Request) -> Result<Response> {
    let address = address_of(request.extensions());
    let (credentials, _) = api.read_json_for::<Credentials>(&api.home, "the key", CREDENTIALS_BYTES, request).await?;
    let token = credentials.key_secret.trim_ascii();
    if let Err(problem) = api.tokens.sign_in(token.as_bytes(), address).await {
        if problem.status != StatusCode::UNAUTHORIZED {
            return Err(problem.into());
        }
        let message = "`keySecret` is not a token of this server; set CONDUCTOR_AUTH_SECRET to a Wharfie token";
        return Err(Fault::new(StatusCode::UNAUTHORIZED, message));
    }
    Ok(fault::json(&Token { token }))
}

/// Check that the server is up
#[utoipa::path(
    get, path = "/conductor/api/health", operation_id = "conductor_health", tag = "conductor",
    responses((status = 200, description = "It is.", body = Object, example = json!({"healthy": true}))),
)]
pub async fn health() -> Response {
    fault::json(&json!({"healthy": true}))
}

/// Get the server's version
#[utoipa::path(
    get, path = "/conductor/api/version", operation_id = "conductor_version", tag = "conductor",
    responses((status = 200, description = "Wharfie's version.", body = String, content_type = "text/plain")),
)]
pub async fn version() -> Response {
    fault::text(format!("wharfie-{}", env!("CARGO_PKG_VERSION")))
}

pub async fn unserved(method: Method, uri: Uri) -> Fault {
    let message = format!(
        "Wharfie does not serve {method} {}: it has Conductor's task API and no workflows. Add jobs with \
         POST /v1/queues/TYPE/jobs; /docs lists the routes",
        quoted(uri.path())
    );
    Fault::new(StatusCode::NOT_IMPLEMENTED, message)
}

pub async fn wrong_method(method: Method, uri: Uri) -> Fault {
    let message = format!("{} does not take {method}; use a method from the Allow header", quoted(uri.path()));
    Fault::new(StatusCode::METHOD_NOT_ALLOWED, message)
}
