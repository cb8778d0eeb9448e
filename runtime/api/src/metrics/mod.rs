//! `/metrics`, for Prometheus. Nothing is kept in its form: each scrape takes readings and writes them out.

mod families;
mod requests;
mod sheet;

use std::{collections::BTreeMap, fmt, sync::Arc};

use axum::{
    extract::{Request, State},
    http::StatusCode,
    response::Response,
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, prometheus_text},
    registry::Registry,
};
use utoipa_axum::{router::OpenApiRouter, routes};
use wharfie_engine::{Engine, status::Readings};
use wharfie_model::name::Name;

pub use self::requests::Requests;
use self::{requests::Answers, sheet::Sheet};
use crate::{
    Peer, Tokens,
    caller::{
        bearer_token,
        need::{Need, Read},
    },
    problem::{Problem, Result},
    reply,
};

/// The state of the route.
pub struct Exporter {
    pub engine: Engine,
    pub tokens: Tokens,
    pub requests: Requests,
}

pub fn routes() -> OpenApiRouter<Arc<Exporter>> {
    OpenApiRouter::default().routes(routes!(scrape))
}

/// Read metrics
///
/// The admin token and `WHARFIE_METRICS_TOKEN` get all of them, and a stored token those of its namespace.
#[utoipa::path(
    get, path = "/metrics", tag = "nodes", security(("token" = ["read"])),
    responses(
        (status = 200, description = "Prometheus's text format.", body = String, content_type = "text/plain"),
        (status = 401, description = "The token is missing or wrong."),
        (status = 403, description = "The token lacks `read`, or is limited by names."),
        (status = 429, description = "Too many wrong tokens have come from this address."),
        (status = 503, description = "The token cannot be checked now."),
    ),
)]
async fn scrape(State(exporter): State<Arc<Exporter>>, request: Request) -> Result<Response> {
    let (parts, _) = request.into_parts();
    let only = exporter.admit(bearer_token(&parts.headers), parts.extensions.get()).await?;
    let readings = exporter.engine.readings(only.as_ref()).await?;
    let scrape = Scrape { readings, routes: exporter.requests.by_route(), failed_sign_ins: exporter.tokens.failed() };
    let text = tokio::task::spawn_blocking(|| scrape.into_text()).await.map_err(Problem::internal)?;
    Ok(reply::typed(StatusCode::OK, prometheus_text::CONTENT_TYPE, text.map_err(Problem::internal)?))
}

impl Exporter {
    /// The one namespace that the token may see, unless it may see everything.
    async fn admit(&self, token: Option<&[u8]>, peer: Option<&Peer>) -> Result<Option<Name>> {
        let Some(token) = token else {
            let detail = "the request has no bearer token; send the server's WHARFIE_METRICS_TOKEN, or one with `read`";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
        };
        if self.tokens.opens_metrics(token) {
            return Ok(None);
        }
        let actor = self.tokens.sign_in(token, peer.map(|Peer(address)| *address)).await?;
        let Some(pass) = actor.pass() else { return Ok(None) };
        Read::REQUIREMENT.check(pass.grant())?;
        if pass.grant().is_limited() {
            let detail = "metrics cover the whole namespace; use a token that is not limited by names";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        Ok(Some(pass.namespace.clone()))
    }
}

struct Scrape {
    readings: Readings,
    routes: BTreeMap<String, Answers>,
    failed_sign_ins: u64,
}

impl Scrape {
    fn into_text(self) -> Result<String, fmt::Error> {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry).map(|()| text)
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let sheet = &mut Sheet(encoder);
        families::of_queues(sheet, &self.readings)?;
        families::of_workers(sheet, &self.readings)?;
        families::of_tenants(sheet, &self.readings)?;
        let Some(node) = &self.readings.node else { return Ok(()) };
        families::of_node(sheet, node)?;
        families::of_requests(sheet, &self.routes, self.failed_sign_ins)
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrape").finish_non_exhaustive()
    }
}
