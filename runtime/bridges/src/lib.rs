//! Bridges: code that speaks another system's protocol and turns it into ordinary jobs.
//!
//! A bridge owns no table and no queue logic. Nothing below this crate knows one by name.

pub mod amqp;
pub mod camunda;
pub mod conductor;
mod consume;
mod dotnet;
pub mod dropzone;
mod foreign;
mod part;
mod record;
pub mod records365;
mod reply;

use std::sync::Arc;

use async_trait::async_trait;
use utoipa_axum::router::OpenApiRouter;
use wharfie_engine::Engine;

/// One bridge, on one node. If it has a section in manifests, it registers that as it is made.
#[async_trait]
pub trait Bridge: Send + Sync {
    /// The routes that it serves beside the API, under their full paths. It checks their callers itself.
    fn routes(self: Arc<Self>) -> OpenApiRouter {
        OpenApiRouter::default()
    }

    /// Those of them that the public listener serves too.
    fn public_routes(self: Arc<Self>) -> OpenApiRouter {
        OpenApiRouter::default()
    }

    /// Does its background work. Once [`wharfie_engine::Bridges::stopping`] is cancelled, it takes no
    /// more and returns when the rest is done. It is dropped a few seconds after the last attempt ends.
    async fn run(self: Arc<Self>) {}
}

/// What every bridge is made with.
#[derive(Clone)]
pub struct Footing {
    /// The engine.
    pub engine: Engine,
    /// The client for the outside.
    pub outbound: wharfie_outbound::Outbound,
    /// Judges Wharfie's own tokens.
    pub tokens: wharfie_api::Tokens,
}
