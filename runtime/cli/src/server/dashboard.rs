//! Puts the dashboard in front of the API.

use axum::{Router, http::Extensions};
use wharfie_api::Peer;
use wharfie_dashboard::Settings;

use super::listeners::Bound;

/// The routes of `api` and of the dashboard, to be served on `listener`.
pub fn beside(api: Router, listener: &Bound, admin_token: &str) -> Router {
    let is_tls = listener.listener.tls.is_some();
    let settings = Settings { api: api.clone(), connection_of, is_tls, secret: admin_token.into() };
    api.merge(wharfie_dashboard::router(settings))
}

/// The throttle and the audit log go by the visitor's own address.
fn connection_of(request: &Extensions) -> Extensions {
    let mut kept = Extensions::new();
    if let Some(peer) = request.get::<Peer>() {
        kept.insert(*peer);
    }
    kept
}
