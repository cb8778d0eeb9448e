//! Wharfie's dashboard: pages rendered from the HTTP API's replies.
//!
//! It knows nothing of the engine. Each page calls the API's router, in process, with the token that
//! its visitor signed in with, so scopes, the throttle and the audit log apply as they do to any client.

mod actions;
mod api;
mod assets;
mod cookies;
mod guard;
mod links;
mod pages;
mod parts;
mod sessions;
mod shapes;
mod sign_in;
mod visit;

use std::sync::Arc;

use axum::{Router, http::Extensions, middleware::map_response};

use crate::cookies::Seal;

pub use crate::sessions::SignOuts;

/// What the dashboard needs of the server that it is part of.
pub struct Settings {
    /// The API.
    pub api: Router,
    /// Picks what the API must know of a request's connection, such as its peer.
    pub connection_of: fn(&Extensions) -> Extensions,
    /// Whether the server itself speaks HTTPS.
    pub is_tls: bool,
    /// Known to every node and to no visitor. Changing it signs everyone out.
    pub secret: String,
    /// Where sign-outs are kept.
    pub sign_outs: Arc<dyn SignOuts>,
}

struct Site {
    api: Router,
    connection_of: fn(&Extensions) -> Extensions,
    is_tls: bool,
    seal: Seal,
    sign_outs: Arc<dyn SignOuts>,
}

type Routes = Router<Arc<Site>>;

/// The routes at `/` and under `/ui`.
pub fn router(Settings { api, connection_of, is_tls, secret, sign_outs }: Settings) -> Router {
    let site = Site { api, connection_of, is_tls, seal: Seal::new(secret), sign_outs };
    pages::routes()
        .merge(actions::routes())
        .merge(sign_in::routes())
        .merge(assets::routes())
        .route_layer(map_response(guard::protect))
        .with_state(Arc::new(site))
}
