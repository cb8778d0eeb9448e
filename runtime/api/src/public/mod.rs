//! The routes that need no token. Their errors name nothing that the caller did not name.

pub mod blobs;
pub mod docs;
pub mod hooks;
pub mod oauth;
pub mod probes;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use wharfie_engine::Engine;

use self::hooks::{origin::Origin, replies::Outbox};
use crate::{Tokens, intake::Intake};

type Routes = OpenApiRouter<Arc<Lobby>>;

/// The state of the public routes. Its fields are out of reach of those under `/v1`.
pub struct Lobby {
    engine: Engine,
    /// Apart from the API's, so that strangers cannot hold up a deploy.
    intake: Intake,
    outbox: Outbox,
    public_url: Option<Origin>,
    /// Only to keep them from guests.
    tokens: Tokens,
}

impl Lobby {
    pub fn new(engine: Engine, tokens: Tokens, public_url: Option<Origin>) -> Self {
        Self { engine, intake: Intake::for_strangers(), outbox: Outbox::default(), public_url, tokens }
    }
}
