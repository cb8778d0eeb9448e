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
mod namespace;
mod openapi;
mod options;
mod paging;
mod payload;
mod problem;
mod public;
mod reply;
mod server;
mod v1;
mod view;

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::{Method, StatusCode, Uri},
};
use wharfie_engine::Engine;
use wharfie_model::quoted;

pub use crate::server::serve;
use crate::{caller::Gate, problem::Problem, public::Lobby};

/// Every route, in front of `engine`. Those under `/v1` ask for `admin_token`.
pub fn router(engine: Engine, admin_token: &str) -> Router {
    let (v1, v1_spec) = v1::routes().split_for_parts();
    let (hooks, hooks_spec) = public::hooks::routes().merge(public::blobs::routes()).split_for_parts();
    let (probes, probes_spec) = public::probes::routes().split_for_parts();
    let spec = openapi::document(v1_spec, hooks_spec, probes_spec);

    let lobby = Arc::new(Lobby::new(engine.clone()));
    let namespaced = v1.with_state(Arc::new(Gate::new(engine, admin_token))).merge(hooks.with_state(lobby.clone()));
    // Only a request that matches no plain route is searched for a prefix, so the rest pay nothing.
    let behind_prefix = namespaced.clone().method_not_allowed_fallback(wrong_method).fallback(no_route).with_state(());
    namespaced
        .merge(probes.with_state(lobby))
        .merge(public::docs::routes(spec))
        .method_not_allowed_fallback(wrong_method)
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
