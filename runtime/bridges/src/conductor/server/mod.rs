//! Conductor's task API, so that a worker written with one of its SDKs consumes a Wharfie queue.
//!
//! It only translates: a task type is a queue, a task is one try of a job, and a task definition is
//! queue policy.

mod caller;
mod definitions;
mod fault;
mod inspect;
mod names;
mod policy;
mod poll;
mod service;
mod task;
mod undeclared;
mod update;

use std::sync::Arc;

use async_trait::async_trait;
use axum::{Router, middleware::from_fn_with_state, routing::any};
use utoipa::openapi::security::{ApiKey, ApiKeyValue, SecurityScheme};
use utoipa_axum::{router::OpenApiRouter, routes};
use wharfie_api::{Intake, Tokens};
use wharfie_engine::Engine;
use wharfie_model::name::Name;

use self::undeclared::Undeclared;
use crate::{Bridge, Footing};

/// Its name on the health board, and that of its state.
const BRIDGE: &str = "conductor-api";

/// Serves `/conductor/api`.
pub struct TaskApi {
    engine: Engine,
    tokens: Tokens,
    intake: Intake,
    /// The operator's namespace.
    home: Name,
    undeclared: Undeclared,
}

impl TaskApi {
    /// The task API in front of each token's namespace.
    pub fn new(footing: &Footing) -> Self {
        Self {
            engine: footing.engine.clone(),
            tokens: footing.tokens.clone(),
            intake: Intake::default(),
            home: Name::default_namespace(),
            undeclared: Undeclared::new(footing.engine.clone()),
        }
    }
}

#[async_trait]
impl Bridge for TaskApi {
    fn routes(self: Arc<Self>) -> OpenApiRouter {
        let (router, mut spec) = OpenApiRouter::default()
            .routes(routes!(poll::one))
            .routes(routes!(poll::batch))
            .routes(routes!(update::update))
            .routes(routes!(update::update_and_poll))
            .routes(routes!(update::add_log, inspect::log))
            .routes(routes!(inspect::task))
            .routes(routes!(inspect::ack))
            .routes(routes!(inspect::size))
            .routes(routes!(inspect::sizes))
            .routes(routes!(inspect::all_sizes))
            .routes(routes!(definitions::list, definitions::register, definitions::replace))
            .routes(routes!(definitions::get, definitions::delete))
            .route_layer(from_fn_with_state(self.clone(), caller::admit))
            .routes(routes!(service::token))
            .routes(routes!(service::health))
            .routes(routes!(service::version))
            .split_for_parts();
        let header = SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new(caller::TOKEN_HEADER)));
        spec.components.get_or_insert_default().add_security_scheme("conductor", header);

        // The searches would otherwise be taken for the ids of tasks.
        let unserved = ["{*rest}", "tasks/search", "tasks/search-v2"].map(|path| format!("/conductor/api/{path}"));
        let router = router.method_not_allowed_fallback(service::wrong_method);
        let router: Router =
            unserved.iter().fold(router, |router, path| router.route(path, any(service::unserved))).with_state(self);
        OpenApiRouter::with_openapi(spec).merge(router.into())
    }

    async fn run(self: Arc<Self>) {
        self.engine.bridges.stopping().run_until_cancelled(self.undeclared.follow(&self.home)).await;
    }
}
