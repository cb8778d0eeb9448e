//! Namespaces and their ceilings.

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use wharfie_engine::{Error, NamespaceStatus};
use wharfie_model::{
    name::Name,
    namespace::{Ceilings, Status},
    quota,
    time::Time,
};

use super::Routes;
use crate::{
    caller::{Caller, Visitor, need::Read, routes},
    extract::{NoParameters, Path, Query},
    json,
    paging::ByName,
    problem::{Problem, Result},
    reply,
};

const CEILINGS_BYTES: usize = 64 << 10;
const EXAMPLE: &str = r#"Send ceilings like {"memory": "128 MiB", "workers": 10}, or {} for the defaults"#;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_namespaces))
        .routes(routes!(get_namespace, put_namespace, patch_namespace, delete_namespace))
        .routes(routes!(suspend_namespace))
        .routes(routes!(resume_namespace))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Namespace)]
struct NamespaceView<'a> {
    name: &'a Name,
    status: Status,
    /// Null for `default`.
    created_at: Option<Time>,
    /// Null for `default`, which has none.
    ceilings: Option<&'a Ceilings>,
    held: Held,
}

/// How much of its ceilings a namespace takes up. Jobs and bytes that are being deleted do not count.
#[derive(Serialize, ToSchema)]
struct Held {
    workers: usize,
    /// Unfinished jobs.
    backlog: u64,
    /// Stored bytes; 0 for `default`, whose are not counted.
    storage: u64,
}

impl<'a> NamespaceView<'a> {
    fn of(status: &'a NamespaceStatus, quota::Held { backlog, storage }: quota::Held) -> Self {
        let tenant = status.tenant.as_deref();
        Self {
            name: &status.name,
            status: tenant.map_or(Status::Active, |it| it.status),
            created_at: tenant.map(|it| it.created_at),
            ceilings: tenant.map(|it| &it.ceilings),
            held: Held { workers: status.workers, backlog, storage },
        }
    }
}

#[derive(Serialize, ToSchema)]
struct NamespacePage<'a> {
    namespaces: Vec<NamespaceView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<&'a Name>,
}

/// List namespaces
#[utoipa::path(
    get, path = "/v1/namespaces", tag = "namespaces", params(ByName),
    responses((status = 200, description = "A page of namespaces, by name.", body = NamespacePage)),
)]
async fn list_namespaces(caller: Caller, Query(paging): Query<ByName>) -> Result<Response> {
    let all = caller.engine().namespaces.list().await?;
    let (page, next) = paging.page(&all, |status| &status.name);
    let (quotas, own) = (&caller.engine().quotas, Name::default_namespace());
    let mut held = quotas.held_by_tenants().await?;
    held.insert(own.clone(), quotas.held(&own).await?);
    let views = page.iter().map(|it| NamespaceView::of(it, held.remove(&it.name).unwrap_or_default()));
    reply::json(StatusCode::OK, &NamespacePage { namespaces: views.collect(), next })
}

/// Show a namespace
///
/// A stored token may ask for its own.
#[utoipa::path(
    get, path = "/v1/namespaces/{name}", tag = "namespaces", params(("name" = String, Path)),
    responses((status = 200, description = "The namespace.", body = NamespaceView)),
)]
async fn get_namespace(caller: Caller<Read>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    let (name, own): (Name, _) = (name.parse()?, caller.namespace());
    if !caller.is_operator() && name != *own {
        return Err(Problem::new(StatusCode::FORBIDDEN, format!("this token reaches only namespace \"{own}\"")));
    }
    caller.check_unlimited("what a namespace holds")?;
    show(&caller, StatusCode::OK, &caller.engine().namespaces.get(&name).await?).await
}

/// Make a namespace, or replace its ceilings
///
/// A ceiling that is left out gets its default.
#[utoipa::path(
    put, path = "/v1/namespaces/{name}", tag = "namespaces", params(("name" = String, Path)),
    request_body = Option<Ceilings>,
    responses(
        (status = 200, description = "The namespace, which was there already.", body = NamespaceView),
        (status = 201, description = "The new namespace.", body = NamespaceView),
        (status = 409, description = "It is `default` or is being deleted, or another has the same things of a bridge."),
    ),
)]
async fn put_namespace(
    caller: Caller,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let name: Name = name.parse()?;
    let (head, body) = request.into_parts();
    let (bytes, _charge) = caller.intake().read("the body", CEILINGS_BYTES, &head.headers, body).await?;
    let (namespace, is_new) = caller.engine().namespaces.put(&name, json::optional_object(&bytes, EXAMPLE)?).await?;
    show(&caller, if is_new { StatusCode::CREATED } else { StatusCode::OK }, &namespace).await
}

/// Change some of a namespace's ceilings
///
/// A ceiling that is left out stays as it is. The new ones apply to deployed workers too.
#[utoipa::path(
    patch, path = "/v1/namespaces/{name}", tag = "namespaces", params(("name" = String, Path)),
    request_body = Ceilings,
    responses(
        (status = 200, description = "The namespace.", body = NamespaceView),
        (status = 409, description = "It is `default` or is being deleted, or another has the same things of a bridge."),
    ),
)]
async fn patch_namespace(
    caller: Caller,
    Path(name): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let name: Name = name.parse()?;
    let (head, body) = request.into_parts();
    let (bytes, _charge) = caller.intake().read("the body", CEILINGS_BYTES, &head.headers, body).await?;
    // This reading finds the faults, each with its place in the body.
    json::object::<Ceilings>(&bytes, EXAMPLE)?;
    let changes: Map<String, Value> = json::object(&bytes, EXAMPLE)?;
    let amend = |before: &Ceilings| {
        let mut after = serde_json::json!(before);
        changes.iter().for_each(|(field, value)| after[field] = value.clone());
        serde_json::from_value(after).map_err(|error| Error::Internal(error.to_string()))
    };
    let namespace = caller.engine().namespaces.amend(&name, amend).await?;
    show(&caller, StatusCode::OK, &namespace).await
}

/// Suspend a namespace
///
/// Running attempts finish, and no other starts. It takes no new jobs, and keeps all that it has.
#[utoipa::path(
    post, path = "/v1/namespaces/{name}/suspend", tag = "namespaces", params(("name" = String, Path)),
    responses(
        (status = 200, description = "The namespace.", body = NamespaceView),
        (status = 409, description = "It is `default`, or is being deleted."),
    ),
)]
async fn suspend_namespace(caller: Caller, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    set_status(&caller, &name, Status::Suspended).await
}

/// Resume a namespace
#[utoipa::path(
    post, path = "/v1/namespaces/{name}/resume", tag = "namespaces", params(("name" = String, Path)),
    responses(
        (status = 200, description = "The namespace.", body = NamespaceView),
        (status = 409, description = "It is `default`, or is being deleted."),
    ),
)]
async fn resume_namespace(caller: Caller, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    set_status(&caller, &name, Status::Active).await
}

/// Delete a namespace with everything in it
///
/// It is out of use at once, and shows as `deleting` until all that it held has been removed.
#[utoipa::path(
    delete, path = "/v1/namespaces/{name}", tag = "namespaces", params(("name" = String, Path)),
    responses(
        (status = 202, description = "The namespace, on its way out.", body = NamespaceView),
        (status = 409, description = "It is `default`."),
    ),
)]
async fn delete_namespace(caller: Caller, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    set_status(&caller, &name, Status::Deleting).await
}

async fn set_status(caller: &Caller, name: &str, status: Status) -> Result<Response> {
    let namespace = caller.engine().namespaces.set_status(&name.parse()?, status).await?;
    show(caller, if status == Status::Deleting { StatusCode::ACCEPTED } else { StatusCode::OK }, &namespace).await
}

async fn show(caller: &Visitor, status: StatusCode, namespace: &NamespaceStatus) -> Result<Response> {
    let held = match caller.engine().quotas.held(&namespace.name).await {
        Err(Error::NotFound(_)) => quota::Held::default(),
        held => held?,
    };
    reply::json(status, &NamespaceView::of(namespace, held))
}
