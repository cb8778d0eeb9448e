//! Wharfie's HTTP API and hooks.
//!
//! The routes under `v1` need a token and those under `public` do not. The two have different
//! state types, so a handler cannot be moved from one to the other by mistake. This crate only
//! translates: the rules about jobs and workers are the engine's and the model's.

mod batch;
mod caller;
mod extract;
mod filter;
mod headers;
mod idempotency;
mod intake;
mod json;
mod merge_patch;
mod metrics;
mod namespace;
mod openapi;
mod options;
mod paging;
mod payload;
mod problem;
mod public;
mod reply;
mod sender;
mod sequel;
mod server;
mod tokens;
mod transfer;
mod v1;
mod view;

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::{Method, StatusCode, Uri},
    middleware::from_fn_with_state,
};
use utoipa_axum::router::OpenApiRouter;
use wharfie_engine::Engine;
use wharfie_model::quoted;

pub use crate::public::hooks::find_in_json;
use crate::{
    caller::Gate,
    metrics::{Exporter, Requests},
    public::Lobby,
};
pub use crate::{
    caller::need,
    intake::Intake,
    problem::Problem,
    public::hooks::origin::Origin,
    reply::sized_work,
    server::{Listener, Peer, Tls, serve},
    tokens::Tokens,
};

/// What each of a server's addresses serves.
pub struct Routers {
    /// Every route.
    pub all: Router,
    /// Hooks and the OAuth callback, and nothing else.
    pub public: Router,
}

/// The routes in front of `engine`. Those under `/v1` ask for one of `tokens`. `public_url` is how
/// hooks' callers reach the server, and `bridges` are served beside the API.
pub fn routers(engine: Engine, tokens: Tokens, public_url: Option<Origin>, bridges: OpenApiRouter) -> Routers {
    let lobby = Arc::new(Lobby::new(engine.clone(), tokens.clone(), public_url.clone()));
    let exporter = Arc::new(Exporter { engine: engine.clone(), tokens: tokens.clone(), requests: Requests::default() });
    let gate = Arc::new(Gate::new(engine, tokens, public_url));
    Routers { public: hooks_alone(lobby.clone(), &exporter.requests), all: every_route(gate, lobby, exporter, bridges) }
}

fn hooks_alone(lobby: Arc<Lobby>, requests: &Requests) -> Router {
    let hooks = Router::from(public::hooks::routes().merge(public::oauth::routes())).with_state(lobby);
    let hooks = requests.counted(hooks);
    let behind_prefix = hooks.clone().fallback(async || public::hooks::no_such_hook()).with_state(());
    let fallback = async move |request: Request| {
        namespace::route_prefixed(behind_prefix, request).await.map_err(|_| public::hooks::no_such_hook())
    };
    hooks.fallback(fallback).with_state(())
}

fn every_route(gate: Arc<Gate>, lobby: Arc<Lobby>, exporter: Arc<Exporter>, bridges: OpenApiRouter) -> Router {
    let (v1, v1_spec) = v1::routes().split_for_parts();
    let (hooks, hooks_spec) = public::hooks::routes().merge(public::blobs::routes()).split_for_parts();
    let (probes, probes_spec) = public::probes::routes().merge(public::oauth::routes()).split_for_parts();
    let (metrics, metrics_spec) = metrics::routes().split_for_parts();
    let (bridges, bridges_spec) = bridges.split_for_parts();
    let spec = openapi::document(v1_spec, hooks_spec, probes_spec.merge_from(metrics_spec)).merge_from(bridges_spec);

    let namespaced = v1
        .route_layer(from_fn_with_state(gate.clone(), caller::admit))
        .with_state(gate)
        .merge(hooks.with_state(lobby.clone()));
    let requests = exporter.requests.clone();
    let namespaced = requests.counted(namespaced);
    // Only a request that matches no plain route is searched for a prefix, so the rest pay nothing.
    let behind_prefix = namespaced.clone().method_not_allowed_fallback(wrong_method).fallback(no_route).with_state(());
    namespaced
        .merge(requests.counted(probes.with_state(lobby).merge(metrics.with_state(exporter))))
        .merge(public::docs::routes(spec))
        .method_not_allowed_fallback(wrong_method)
        .merge(requests.counted(bridges))
        .fallback(move |request: Request| namespace::route_prefixed(behind_prefix, request))
        .with_state(())
}

async fn no_route(uri: Uri) -> Problem {
    Problem::no_route(uri.path())
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    let detail = format!("{} does not take {method}; use a method from the Allow header", quoted(uri.path()));
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)
}
