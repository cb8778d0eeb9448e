//! Secrets, which can be written and listed but never read back.

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{SecretSource, SecretStatus, access::check_reaches};
use wharfie_model::{name::Name, secret, time::Time, token::Noun};

use super::Routes;
use crate::{
    caller::{
        Caller,
        need::{Admin, Read},
        routes,
    },
    extract::{NoParameters, Path, Query},
    paging::ByName,
    problem::Result,
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_secrets)).routes(routes!(put_secret, delete_secret))
}

#[derive(Serialize, ToSchema)]
struct SecretPage<'a> {
    secrets: Vec<SecretView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<&'a Name>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Secret)]
struct SecretView<'a> {
    name: &'a Name,
    /// Where the value in force comes from: `stored`, or this node's `folder` or `environment`.
    source: &'static str,
    /// When it was last set; null unless it is stored.
    set_at: Option<Time>,
    /// The workers whose active versions, or candidates in a rollout, need it.
    workers: &'a [Name],
}

impl<'a> SecretView<'a> {
    fn of(SecretStatus { name, source, set_at, workers }: &'a SecretStatus) -> Self {
        let source = match source {
            SecretSource::Stored => "stored",
            SecretSource::Folder => "folder",
            SecretSource::Environment => "environment",
        };
        Self { name, source, set_at: *set_at, workers }
    }
}

/// List secrets, without their values
#[utoipa::path(
    get, path = "/v1/secrets", tag = "secrets", params(ByName),
    responses((status = 200, description = "A page of secrets, by name.", body = SecretPage)),
)]
async fn list_secrets(caller: Caller<Read>, Query(paging): Query<ByName>) -> Result<Response> {
    let all = caller.engine().secrets.list(caller.namespace()).await?;
    let (page, next) = paging.page(&all, |secret| &secret.name);
    reply::json(StatusCode::OK, &SecretPage { secrets: page.iter().map(SecretView::of).collect(), next })
}

/// Set a secret
///
/// The body is the value: text of up to 64 KiB. A byte order mark and a final line ending are not
/// part of it. Jobs use it with no new deploy.
#[utoipa::path(
    put, path = "/v1/secrets/{name}", tag = "secrets", params(("name" = String, Path)),
    request_body(content = String, content_type = "text/plain"),
    responses((status = 204, description = "The secret is stored.")),
)]
async fn put_secret(
    caller: Caller<Admin>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<StatusCode> {
    check_reaches(Noun::Secret, &name)?;
    let name = name.parse()?;
    let (head, body) = request.into_parts();
    let (body, _charge) = caller.intake().read("the secret", secret::SOURCE_BYTES, &head.headers, body).await?;
    caller.engine().secrets.set(caller.namespace(), &name, &secret::read(&body)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DeleteQuery {
    /// Delete it even if a worker needs it.
    #[serde(default)]
    force: bool,
}

/// Delete a secret
#[utoipa::path(
    delete, path = "/v1/secrets/{name}", tag = "secrets", params(("name" = String, Path), DeleteQuery),
    responses((status = 204, description = "The stored secret is deleted.")),
)]
async fn delete_secret(
    caller: Caller<Admin>,
    Path(name): Path<String>,
    Query(query): Query<DeleteQuery>,
) -> Result<StatusCode> {
    check_reaches(Noun::Secret, &name)?;
    caller.engine().secrets.delete(caller.namespace(), &name.parse()?, query.force).await?;
    Ok(StatusCode::NO_CONTENT)
}
