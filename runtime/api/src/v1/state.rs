//! A worker's key-value state, from the outside.

use axum::{extract::Request, http::StatusCode, response::Response};
use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_model::{
    limits,
    state::{Write, check_key},
    time::Period,
};

use super::Routes;
use crate::{
    caller::{
        Caller,
        need::{Admin, Read},
        routes,
    },
    extract::{AsConnection, Path, Query},
    openapi::RawBytes,
    paging::{Limit, bad_cursor},
    problem::{Problem, Result},
    reply::{self, BINARY},
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_state_keys)).routes(routes!(get_state, put_state, delete_state))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct KeyPath {
    /// The worker.
    name: String,
    /// Up to 1 KiB of text, which may hold slashes.
    key: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// One of the worker's connections, in place of the worker itself.
    connection: Option<String>,
    /// Only keys that start with this.
    #[serde(default)]
    prefix: String,
    #[serde(default)]
    limit: Limit,
    /// The `next` of the previous page.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct KeyPage {
    keys: Vec<String>,
    /// The cursor of the next page; null on the last.
    next: Option<String>,
}

/// List a worker's state keys
#[utoipa::path(
    get, path = "/v1/workers/{name}/state", tag = "state", params(("name" = String, Path), ListQuery),
    responses((status = 200, description = "A page of keys, in byte order.", body = KeyPage)),
)]
async fn list_state_keys(
    caller: Caller<Read>,
    Path(name): Path<String>,
    Query(query): Query<ListQuery>,
) -> Result<Response> {
    // A cursor is a key, encoded so that it can be pasted into a URL as it is.
    let decode = |cursor| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
    let after = query.cursor.map(|cursor| decode(cursor).ok_or_else(bad_cursor)).transpose()?;
    let state = &caller.engine().state;
    let scope = state.scope(caller.namespace(), &name, query.connection.as_deref()).await?;
    let page = state.list(&scope, &query.prefix, after.as_deref(), query.limit.0).await?;
    let next = page.next.map(|key| BASE64_URL_SAFE_NO_PAD.encode(key));
    reply::json(StatusCode::OK, &KeyPage { keys: page.keys, next })
}

/// Read a state value
#[utoipa::path(
    get, path = "/v1/workers/{name}/state/{*key}", tag = "state", params(KeyPath, AsConnection),
    responses((status = 200, description = "The value.", body = RawBytes, content_type = "application/octet-stream")),
)]
async fn get_state(
    caller: Caller<Read>,
    Path(path): Path<KeyPath>,
    Query(query): Query<AsConnection>,
) -> Result<Response> {
    let state = &caller.engine().state;
    let scope = state.scope(caller.namespace(), &path.name, query.connection.as_deref()).await?;
    Ok(reply::download(BINARY, state.get(&scope, &path.key).await?.value))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PutQuery {
    /// One of the worker's connections, in place of the worker itself.
    connection: Option<String>,
    /// The key expires after this long.
    ttl: Option<Period>,
}

/// Set a state value
///
/// The body is the value, of up to 8 MiB. Running attempts that have read the key run again.
#[utoipa::path(
    put, path = "/v1/workers/{name}/state/{*key}", tag = "state", params(KeyPath, PutQuery),
    request_body(content = RawBytes, content_type = "application/octet-stream"),
    responses((status = 204, description = "The value is stored.")),
)]
async fn put_state(
    caller: Caller<Admin>,
    Path(path): Path<KeyPath>,
    Query(query): Query<PutQuery>,
    request: Request,
) -> Result<StatusCode> {
    check_key(&path.key)?;
    if query.ttl == Some(Period::default()) {
        return Err(Problem::invalid("`ttl` is 0, so the value could never be read; leave it out to keep the value"));
    }
    let state = &caller.engine().state;
    let scope = state.scope(caller.namespace(), &path.name, query.connection.as_deref()).await?;
    let (head, body) = request.into_parts();
    let (value, _charge) =
        caller.intake().read("the state value", limits::STATE_VALUE_BYTES, &head.headers, body).await?;
    state.write(&scope, &path.key, Write::Set { value, expires_in: query.ttl.map(|ttl| ttl.0) }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete a state key
#[utoipa::path(
    delete, path = "/v1/workers/{name}/state/{*key}", tag = "state", params(KeyPath, AsConnection),
    responses((status = 204, description = "The key is absent, whether or not it was there.")),
)]
async fn delete_state(
    caller: Caller<Admin>,
    Path(path): Path<KeyPath>,
    Query(query): Query<AsConnection>,
) -> Result<StatusCode> {
    let state = &caller.engine().state;
    let scope = state.scope(caller.namespace(), &path.name, query.connection.as_deref()).await?;
    state.write(&scope, &path.key, Write::Delete).await?;
    Ok(StatusCode::NO_CONTENT)
}
