//! Connections: the configured uses of workers.

mod body;

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_connectors::Connectors;
use wharfie_engine::{Connection, Wish};
use wharfie_model::{connection::Status, name::Name};

use self::body::ConnectionBody;
use super::Routes;
use crate::{
    caller::{
        Caller, Visitor,
        need::{Deploy, Read},
        routes,
    },
    extract::{NoParameters, Path, Query},
    paging::Limit,
    problem::Result,
    reply,
    view::connection::ConnectionView,
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_connections))
        .routes(routes!(get_connection, put_connection, patch_connection, delete_connection))
        .routes(routes!(enable_connection))
        .routes(routes!(disable_connection))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// Only this worker's connections.
    worker: Option<String>,
    /// Only those with this status.
    status: Option<Status>,
    #[serde(default)]
    limit: Limit,
    /// The `next` of the previous page.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ConnectionPage<'a> {
    connections: Vec<ConnectionView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<&'a Name>,
}

/// List connections
#[utoipa::path(
    get, path = "/v1/connections", tag = "connections", params(ListQuery),
    responses((status = 200, description = "A page of connections, by name.", body = ConnectionPage)),
)]
async fn list_connections(caller: Caller<Read>, Query(query): Query<ListQuery>) -> Result<Response> {
    let connections = &caller.engine().connections;
    let mut all = connections.list(caller.namespace(), query.worker.as_deref()).await?;
    all.retain(|connection| {
        query.cursor.as_deref().is_none_or(|after| *connection.name > *after)
            && query.status.is_none_or(|status| connection.definition.status() == status)
    });
    let (page, last) = query.limit.cut(&all);
    // A worker that has been deleted since took its connections with it.
    let page = Vec::from_iter(page.iter().filter_map(|it| Some((it, connections.worker_of(it).ok()?))));
    let (connectors, mut connections) = (Connectors::new(caller.engine()), Vec::with_capacity(page.len()));
    for (connection, worker) in &page {
        connections.push(ConnectionView::of(connection, worker, connectors.status(connection).await?));
    }
    reply::json(StatusCode::OK, &ConnectionPage { connections, next: last.map(|last| &last.name) })
}

/// Read a connection
#[utoipa::path(
    get, path = "/v1/connections/{name}", tag = "connections", params(("name" = String, Path)),
    responses((status = 200, description = "The connection.", body = ConnectionView)),
)]
async fn get_connection(caller: Caller<Read>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    show(&caller, &*caller.engine().connections.current(caller.namespace(), &name).await?).await
}

/// Create or replace a connection
///
/// What is left out goes back to its default, except for `secrets` and `enabled`, which stay as they are.
/// Its state and jobs stay too.
#[utoipa::path(
    put, path = "/v1/connections/{name}", tag = "connections", params(("name" = String, Path)),
    request_body = ConnectionBody,
    responses((status = 200, description = "The connection, as it is now.", body = ConnectionView)),
)]
async fn put_connection(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let (name, body) = (name.parse()?, ConnectionBody::read(&caller, request).await?);
    let connections = &caller.engine().connections;
    show(&caller, &*connections.change(caller.namespace(), &name, |before| Ok(body.replace(before)?)).await?).await
}

/// Change part of a connection
///
/// The body is a JSON merge patch: objects are merged, and `null` removes. A `destination` is replaced whole.
#[utoipa::path(
    patch, path = "/v1/connections/{name}", tag = "connections", params(("name" = String, Path)),
    request_body = ConnectionBody,
    responses((status = 200, description = "The connection, as it is now.", body = ConnectionView)),
)]
async fn patch_connection(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let body = ConnectionBody::read(&caller, request).await?;
    let patch = |wish: &mut Wish| Ok(body.patch(wish)?);
    show(&caller, &*caller.engine().connections.amend(caller.namespace(), &name, patch).await?).await
}

/// Enable a connection
///
/// Its parked jobs go on in their order, unless it needs consent.
#[utoipa::path(
    post, path = "/v1/connections/{name}/enable", tag = "connections", params(("name" = String, Path)),
    responses((status = 200, description = "The connection, as it is now.", body = ConnectionView)),
)]
async fn enable_connection(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
) -> Result<Response> {
    show(&caller, &*caller.engine().connections.set_enabled(caller.namespace(), &name, true).await?).await
}

/// Disable a connection
///
/// It still takes jobs, and they wait. Attempts that have begun go on.
#[utoipa::path(
    post, path = "/v1/connections/{name}/disable", tag = "connections", params(("name" = String, Path)),
    responses((status = 200, description = "The connection, as it is now.", body = ConnectionView)),
)]
async fn disable_connection(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
) -> Result<Response> {
    show(&caller, &*caller.engine().connections.set_enabled(caller.namespace(), &name, false).await?).await
}

/// Delete a connection
///
/// Its unfinished jobs are cancelled, and its state and secrets are removed.
#[utoipa::path(
    delete, path = "/v1/connections/{name}", tag = "connections", params(("name" = String, Path)),
    responses((status = 204, description = "The connection is gone.")),
)]
async fn delete_connection(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    _: Query<NoParameters>,
) -> Result<StatusCode> {
    caller.engine().connections.delete(caller.namespace(), &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn show(caller: &Visitor, connection: &Connection) -> Result<Response> {
    let worker = caller.engine().connections.worker_of(connection)?;
    let reading = Connectors::new(caller.engine()).status(connection).await?;
    reply::json(StatusCode::OK, &ConnectionView::of(connection, &worker, reading))
}
