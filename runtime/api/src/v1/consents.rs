//! Connections' OAuth consents, which can be asked for, imported and revoked but never read.

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{ConsentLink, Revocation};
use wharfie_model::{
    audit::Deed,
    name::Name,
    oauth::CALLBACK_PATH,
    secret,
    time::{Period, Time},
};

use super::Routes;
use crate::{
    Origin,
    caller::{Caller, need::Deploy, routes},
    extract::{Path, Query},
    problem::{Problem, Result},
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(authorize_connection)).routes(routes!(import_consent, revoke_consent))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct LinkQuery {
    /// The upstream, if the worker has several that take consent.
    upstream: Option<String>,
    /// How long the link works: 1 hour unless set, and at most 7 days.
    expires_in: Option<Period>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct UpstreamQuery {
    /// The upstream, if the worker has several that take consent.
    upstream: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ConsentLink)]
struct LinkView {
    /// The provider's page, for the customer to open. It is good once.
    url: String,
    upstream: Name,
    /// Where the provider sends the customer back. It must be registered there.
    redirect_uri: String,
    expires_at: Time,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Revocation)]
struct RevocationView {
    upstream: Name,
    /// Whether the provider has revoked the token too.
    revoked_at_provider: bool,
    /// Why it has not, if that was tried.
    error: Option<String>,
}

/// Make a link that asks a connection's customer for consent
#[utoipa::path(
    post, path = "/v1/connections/{name}/authorize", tag = "connections", params(("name" = String, Path), LinkQuery),
    responses(
        (status = 200, description = "The link.", body = LinkView),
        (status = 409, description = "A secret of the upstream's is not set, or the server has no secrets key."),
    ),
)]
async fn authorize_connection(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    Query(query): Query<LinkQuery>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    // An option that was sent there would go unnoticed.
    let (body, _charge) = caller.intake().read("the body", 1 << 10, &head.headers, body).await?;
    if !matches!(body.trim_ascii(), b"" | b"{}") {
        return Err(Problem::invalid("this route takes no body; give `upstream` and `expires_in` in the query"));
    }
    let origin = Origin::of(caller.public_url(), &head).map_err(Problem::invalid)?;
    let (redirect_uri, life) = (format!("{origin}{CALLBACK_PATH}"), query.expires_in.map(|life| life.0));
    let ConsentLink { url, upstream, expires_at } = caller
        .engine()
        .consents
        .link(caller.namespace(), &name, query.upstream.as_deref(), &redirect_uri, life)
        .await?;
    caller
        .engine()
        .audit
        .record(caller.namespace(), Deed::new("consent.ask", &name).with("upstream", &upstream))
        .await?;
    reply::json(StatusCode::OK, &LinkView { url, upstream, redirect_uri, expires_at })
}

/// Import a refresh token
///
/// The body is the token. Nothing else may use it afterwards. Sending the same one again changes nothing.
#[utoipa::path(
    put, path = "/v1/connections/{name}/consent", tag = "connections", params(("name" = String, Path), UpstreamQuery),
    request_body(content = String, content_type = "text/plain"),
    responses((status = 204, description = "The token is stored, and the connection's work resumes.")),
)]
async fn import_consent(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    Query(query): Query<UpstreamQuery>,
    request: Request,
) -> Result<StatusCode> {
    let (head, body) = request.into_parts();
    let (body, _charge) = caller.intake().read("the refresh token", secret::SOURCE_BYTES, &head.headers, body).await?;
    let (engine, namespace, token) = (caller.engine(), caller.namespace(), secret::read(&body)?);
    let name = &engine.connections.get(namespace, &name).await?.name.clone();
    let work = engine.consents.import(namespace, name, query.upstream.as_deref(), &token);
    engine.audit.around(namespace, Deed::new("consent.import", name), work, |_| "done".into()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Revoke a connection's consent
///
/// Its tokens are deleted and its work is parked. If the upstream has a `revoke_url`, the provider is told.
#[utoipa::path(
    delete, path = "/v1/connections/{name}/consent", tag = "connections", params(("name" = String, Path), UpstreamQuery),
    responses((status = 200, description = "The tokens are deleted.", body = RevocationView)),
)]
async fn revoke_consent(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    Query(query): Query<UpstreamQuery>,
) -> Result<Response> {
    let (engine, namespace) = (caller.engine(), caller.namespace());
    let name = &engine.connections.get(namespace, &name).await?.name.clone();
    let work = engine.consents.revoke(namespace, name, query.upstream.as_deref());
    let Revocation { upstream, at_provider } =
        engine.audit.around(namespace, Deed::new("consent.revoke", name), work, |_| "done".into()).await?;
    let view = RevocationView { upstream, revoked_at_provider: at_provider == Ok(true), error: at_provider.err() };
    reply::json(StatusCode::OK, &view)
}
