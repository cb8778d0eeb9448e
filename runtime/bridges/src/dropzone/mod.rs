//! DropZone's HTTP API over queues, state and blobs, and workers that consume and answer into its zones.
//!
//! `zones` keeps the data, `http` speaks the protocol, and `workers` serves manifests' sections.

mod http;
mod workers;
mod zones;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;

pub use self::http::Proxy;
use self::{http::Service, zones::Zones};
use crate::{Bridge, Footing};

const NAME: &str = "dropzone";
/// Why nothing is served without [`Settings`].
const IS_OFF: &str = "DropZone is off on this node; start it with WHARFIE_DROPZONE_ACCESS_TOKEN and \
                      WHARFIE_DROPZONE_ADMIN_TOKEN set";

/// What the operator has chosen. It has no `Debug`, since it holds tokens.
pub struct Settings {
    /// What the `AccessToken` header must hold. If this is empty, so must the header be.
    pub access_token: String,
    /// The same for `AdminToken`.
    pub admin_token: String,
    /// How many zones there may be.
    pub max_zones: usize,
    /// How many wrong tokens lock an address out.
    pub lockout_after: usize,
    /// How long a wrong token counts.
    pub lockout: Duration,
    /// The proxies whose `X-Forwarded-For` is believed.
    pub proxies: Vec<Proxy>,
}

/// The bridge.
pub struct DropZone {
    footing: Footing,
    /// Absent while it is off.
    service: Option<Arc<Service>>,
    /// Is cancelled by the `shutdown` route.
    shut_down: CancellationToken,
}

impl DropZone {
    /// Without `settings` it is off: it checks manifests, and says how to turn it on.
    pub fn new(footing: &Footing, settings: Option<Settings>) -> Self {
        footing.engine.bridges.register(NAME, Box::new(|worker| workers::Binding::read(worker).map(drop)));
        footing.engine.bridges.reserve_queues("dropzone.zone-", false);
        footing.engine.bridges.reserve_queues("dropzone.outbox", true);
        let shut_down = CancellationToken::new();
        let service = settings.map(|settings| {
            let zones = Arc::new(Zones::new(footing.engine.clone(), settings.max_zones));
            Arc::new(Service::new(zones, settings, shut_down.clone()))
        });
        Self { footing: footing.clone(), service, shut_down }
    }
}

#[async_trait]
impl Bridge for DropZone {
    fn routes(self: Arc<Self>) -> OpenApiRouter {
        http::routes(self.service.clone())
    }

    async fn run(self: Arc<Self>) {
        let engine = &self.footing.engine;
        let (health, stopping) = (&engine.bridges.health, engine.bridges.stopping());
        let Some(Service { zones, .. }) = self.service.as_deref() else {
            stopping.run_until_cancelled(workers::report_unserved(engine)).await;
            return;
        };
        health.report(NAME, "routes", None);
        tokio::select! {
            () = zones.keep_up() => {}
            () = workers::serve(zones) => {}
            () = stopping.cancelled() => {}
            () = self.shut_down.cancelled() => health.report(NAME, "routes", Some(http::IS_SHUT_DOWN.into())),
        }
        zones.flush_all_notes().await;
    }
}
