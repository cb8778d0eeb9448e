//! A worker's config values and upstream URLs, and what the operator sets in their place.

use std::collections::BTreeSet;

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use wharfie_engine::Worker;
use wharfie_model::{limits, name::Name, secret::Template, text, upstream::Upstream};

use super::Routes;
use crate::{
    caller::{
        Caller,
        need::{Deploy, Read},
        routes,
    },
    extract::{NoParameters, Path, Query},
    json,
    problem::{Problem, Result},
    reply,
};

/// Far more than any URL that a server takes.
const URL_BODY_BYTES: usize = 64 << 10;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_config))
        .routes(routes!(put_config, delete_config))
        .routes(routes!(list_upstreams))
        .routes(routes!(put_upstream, delete_upstream))
}

#[derive(Serialize, ToSchema)]
struct ConfigList<'a> {
    config: Vec<ConfigEntry<'a>>,
}

#[derive(Serialize, ToSchema)]
struct ConfigEntry<'a> {
    key: &'a str,
    /// What the guest sees; null if the active manifest does not declare the key.
    value: Option<&'a Value>,
    /// The active manifest's value.
    declared: Option<&'a Value>,
    /// The operator's value. It applies while the manifest declares the key with the same type.
    r#override: Option<&'a Value>,
}

fn config_of(worker: &Worker) -> Result<Response> {
    let (declared, overrides) = (&worker.manifest.config, &worker.definition.config);
    let config = BTreeSet::from_iter(declared.keys().chain(overrides.keys())).into_iter().map(|key| ConfigEntry {
        key,
        value: worker.config_value(key),
        declared: declared.get(key),
        r#override: overrides.get(key),
    });
    reply::json(StatusCode::OK, &ConfigList { config: config.collect() })
}

/// List a worker's config values
#[utoipa::path(
    get, path = "/v1/workers/{name}/config", tag = "config", params(("name" = String, Path)),
    responses((status = 200, description = "Every value, by key.", body = ConfigList)),
)]
async fn list_config(caller: Caller<Read>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    config_of(&*caller.engine().workers.get(caller.namespace(), &name).await?)
}

/// Set a config value
///
/// The body is JSON of the type that the manifest's value has. It applies from the next job on, and
/// survives deploys.
#[utoipa::path(
    put, path = "/v1/workers/{name}/config/{key}", tag = "config",
    params(("name" = String, Path), ("key" = String, Path)),
    request_body(content = Value),
    responses((status = 200, description = "Every value, as it now is.", body = ConfigList)),
)]
async fn put_config(
    caller: Caller<Deploy>,
    Path((name, key)): Path<(String, String)>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let (body, _charge) = caller.intake().read("the config value", limits::CONFIG_BYTES, &head.headers, body).await?;
    let value = serde_json::from_str(text::read("the config value", &body)?).map_err(|error| {
        Problem::invalid(format!("the body is not JSON: {error}; send the value like 5, true or \"text in quotes\""))
    })?;
    config_of(&*caller.engine().overrides.set_config(caller.namespace(), &name, &key, &value).await?)
}

/// Go back to the manifest's config value
#[utoipa::path(
    delete, path = "/v1/workers/{name}/config/{key}", tag = "config",
    params(("name" = String, Path), ("key" = String, Path)),
    responses((status = 200, description = "Every value, as it now is.", body = ConfigList)),
)]
async fn delete_config(
    caller: Caller<Deploy>,
    Path((name, key)): Path<(String, String)>,
    _: Query<NoParameters>,
) -> Result<Response> {
    config_of(&*caller.engine().overrides.unset_config(caller.namespace(), &name, &key).await?)
}

#[derive(Serialize, ToSchema)]
struct UpstreamList<'a> {
    upstreams: Vec<UpstreamEntry<'a>>,
}

/// URLs are shown with their places for secrets, and without any password that is written out.
#[derive(Serialize, ToSchema)]
struct UpstreamEntry<'a> {
    name: &'a Name,
    /// `http` or `postgres`; null if the active manifest does not declare the upstream.
    kind: Option<&'static str>,
    /// The URL in force.
    url: Option<String>,
    /// The active manifest's URL.
    declared: Option<String>,
    /// The operator's URL.
    r#override: Option<String>,
}

fn upstreams_of(worker: &Worker) -> Result<Response> {
    let (declared, overrides) = (&worker.manifest.upstreams, &worker.definition.upstream_urls);
    let upstreams = BTreeSet::from_iter(declared.keys().chain(overrides.keys())).into_iter().map(|name| {
        let (upstream, chosen) = (declared.get(name), overrides.get(name));
        UpstreamEntry {
            name,
            kind: upstream.map(|upstream| if let Upstream::Http(_) = upstream { "http" } else { "postgres" }),
            url: upstream.map(|upstream| chosen.unwrap_or(upstream.url()).without_password()),
            declared: upstream.map(|upstream| upstream.url().without_password()),
            r#override: chosen.map(Template::without_password),
        }
    });
    reply::json(StatusCode::OK, &UpstreamList { upstreams: upstreams.collect() })
}

/// List a worker's upstreams
#[utoipa::path(
    get, path = "/v1/workers/{name}/upstreams", tag = "config", params(("name" = String, Path)),
    responses((status = 200, description = "Every upstream, by name.", body = UpstreamList)),
)]
async fn list_upstreams(caller: Caller<Read>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    upstreams_of(&*caller.engine().workers.get(caller.namespace(), &name).await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct UpstreamUrl {
    /// As in a manifest, so it may name secrets.
    #[schema(value_type = String)]
    url: Template,
}

/// Point an upstream at another URL
///
/// It applies from the next job on, and survives deploys. The upstream's credentials go to the new URL.
#[utoipa::path(
    put, path = "/v1/workers/{name}/upstreams/{upstream}", tag = "config",
    params(("name" = String, Path), ("upstream" = String, Path)),
    request_body(content = UpstreamUrl),
    responses((status = 200, description = "Every upstream, as it now is.", body = UpstreamList)),
)]
async fn put_upstream(
    caller: Caller<Deploy>,
    Path((name, upstream)): Path<(String, String)>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let (body, _charge) = caller.intake().read("the body", URL_BODY_BYTES, &head.headers, body).await?;
    let UpstreamUrl { url } = json::object(&body, "send it like {\"url\": \"https://api.example.com\"}")?;
    upstreams_of(&*caller.engine().overrides.set_url(caller.namespace(), &name, &upstream, &url).await?)
}

/// Go back to the manifest's URL
#[utoipa::path(
    delete, path = "/v1/workers/{name}/upstreams/{upstream}", tag = "config",
    params(("name" = String, Path), ("upstream" = String, Path)),
    responses((status = 200, description = "Every upstream, as it now is.", body = UpstreamList)),
)]
async fn delete_upstream(
    caller: Caller<Deploy>,
    Path((name, upstream)): Path<(String, String)>,
    _: Query<NoParameters>,
) -> Result<Response> {
    upstreams_of(&*caller.engine().overrides.unset_url(caller.namespace(), &name, &upstream).await?)
}
