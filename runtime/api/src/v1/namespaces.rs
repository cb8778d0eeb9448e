//! Namespaces and their ceilings.

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use wharfie_engine::NamespaceStatus;
use wharfie_model::{
    name::Name,
    namespace::{Ceilings, Status},
    time::Time,
};

use super::Routes;
use crate::{
    caller::Caller,
    extract::{NoParameters, Path, Query},
    json,
    problem::Result,
    reply,
};

const CEILINGS_BYTES: usize = 64 << 10;
const EXAMPLE: &str = r#"Send ceilings like {"memory": "128 MiB", "workers": 10}, or {} for the defaults"#;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_namespace, put_namespace))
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

/// How much of its ceilings a namespace takes up.
#[derive(Serialize, ToSchema)]
struct Held {
    workers: usize,
}

impl<'a> NamespaceView<'a> {
    fn of(status: &'a NamespaceStatus) -> Self {
        let tenant = status.tenant.as_deref();
        Self {
            name: &status.name,
            status: tenant.map_or(Status::Active, |it| it.status),
            created_at: tenant.map(|it| it.created_at),
            ceilings: tenant.map(|it| &it.ceilings),
            held: Held { workers: status.workers },
        }
    }
}

/// Show a namespace
#[utoipa::path(
    get, path = "/v1/namespaces/{name}", tag = "namespaces", params(("name" = String, Path)),
    responses((status = 200, description = "The namespace.", body = NamespaceView)),
)]
async fn get_namespace(caller: Caller, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    show(&caller, StatusCode::OK, &name.parse()?).await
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
    let is_new = caller.engine().namespaces.put(&name, json::optional_object(&bytes, EXAMPLE)?).await?;
    show(&caller, if is_new { StatusCode::CREATED } else { StatusCode::OK }, &name).await
}

async fn show(caller: &Caller, status: StatusCode, name: &Name) -> Result<Response> {
    reply::json(status, &NamespaceView::of(&caller.engine().namespaces.get(name).await?))
}
