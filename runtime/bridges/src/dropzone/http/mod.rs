//! The protocol: the order in which a request is checked, and what each route answers.

mod dates;
mod guard;
mod input;
mod replies;
mod routes;
mod shapes;
mod spec;

use std::{net::Ipv4Addr, sync::Arc};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    response::Response,
    routing::any,
};
use bytes::Bytes;
use jiff::tz::TimeZone;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;
use wharfie_api::{Intake, Peer};
use wharfie_model::{limits::check_size, quoted, time::Time};

pub use self::guard::Proxy;
use self::{
    dates::Calendar,
    guard::Guard,
    input::{BodyKind, Query},
    replies::{Refusal, accepted, json, json_as_text, ok, text},
    routes::{Action, Call},
};
use super::{
    IS_OFF, Settings,
    zones::{Label, Payload, Zones, recipient_named},
};

pub const IS_SHUT_DOWN: &str = "DropZone was shut down on this node with its admin token; restart the node";
const BODY_BYTES: usize = 30_000_000;

/// What the routes need on a node where the bridge is on.
pub struct Service {
    pub zones: Arc<Zones>,
    guard: Guard,
    intake: Intake,
    calendar: Calendar,
    started_at: Time,
    shut_down: CancellationToken,
}

/// One handler takes every path and method, since the protocol matches them in a way of its own.
pub fn routes(service: Option<Arc<Service>>) -> OpenApiRouter {
    let handler = async move |request: Request| {
        let answer = match service {
            Some(service) => service.answer(request).await,
            None => Err(Refusal(StatusCode::NOT_FOUND, IS_OFF.into())),
        };
        let mut response = answer.unwrap_or_else(Refusal::into_response);
        response.headers_mut().insert(replies::SERVER_APP, HeaderValue::from_static("BOG.DropZone v2.4.4.0"));
        response
    };
    OpenApiRouter::with_openapi(spec::document()).route("/dropzone/{*path}", any(handler))
}

impl Service {
    pub fn new(zones: Arc<Zones>, settings: Settings, shut_down: CancellationToken) -> Self {
        let (calendar, started_at) = (Calendar(TimeZone::system()), zones.engine.bridges.now());
        Self { zones, guard: Guard::new(settings), intake: Intake::default(), calendar, started_at, shut_down }
    }

    async fn answer(&self, request: Request) -> Result<Response, Refusal> {
        if self.shut_down.is_cancelled() {
            return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, IS_SHUT_DOWN.into()));
        }
        let (head, body) = request.into_parts();
        let call = Call::of(&head.method, head.uri.path()).ok_or_else(|| {
            let path = quoted(head.uri.path());
            Refusal(StatusCode::NOT_FOUND, format!("there is no route {} {path}; /docs lists them", head.method))
        })?;
        let action = call.route.action;
        let kind = BodyKind::of(call.route, &head.headers)?;
        check_size("the body", usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX), BODY_BYTES)?;
        let query = Query::of(head.uri.query().unwrap_or_default());
        let expiry = || query.expires_on.as_deref().map_or(Ok(None), |date| self.calendar.read_expiry(date));
        let has_early_date = matches!(action, Action::DropoffPayload | Action::PayloadInquiry);
        let mut expires = if has_early_date { expiry()? } else { None };

        let peer = head.extensions.get::<Peer>().map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.0);
        if !self.guard.admits(peer, &head.headers, &call, self.zones.engine.bridges.now()) {
            return Ok(replies::empty(StatusCode::UNAUTHORIZED));
        }
        call.check_names()?;
        if action == Action::SetReference {
            expires = expiry()?;
        }
        // Only now, so that strangers take none of the memory that bodies share.
        let (body, _charge) = match kind {
            Some(kind) => {
                let (bytes, charge) = self.intake.read("the body", BODY_BYTES, &head.headers, body).await?;
                (kind.decode(bytes)?, Some(charge))
            }
            None => (Bytes::new(), None),
        };
        let recipient = query.recipient.as_deref();
        match action {
            Action::DropoffPayload => {
                let label = Label::new(recipient, query.tracking.as_deref(), expires)?;
                self.zones.drop_off(&call.zone, Payload { text: body, label }).await?;
                Ok(accepted("Payload accepted"))
            }
            // Boxed, so that a dropoff's future stays small.
            _ => Box::pin(self.carry_out(&call, &query, expires, body)).await,
        }
    }

    async fn carry_out(
        &self,
        call: &Call<'_>,
        query: &Query<'_>,
        expires: Option<Time>,
        body: Bytes,
    ) -> Result<Response, Refusal> {
        let (zones, calendar, zone, key) = (&self.zones, &self.calendar, &*call.zone, &*call.key);
        let (recipient, tracking) = (query.recipient.as_deref(), query.tracking.as_deref());
        let text_if_any = |found: Option<Bytes>| found.map_or_else(|| replies::empty(StatusCode::NO_CONTENT), ok);
        Ok(match call.route.action {
            Action::DropoffPayload => unreachable!("a dropoff is carried out as it is read"),
            Action::Heartbeat => json(&shapes::heartbeat(calendar, self.started_at)),
            Action::PickupPayload => text_if_any(zones.pick_up(zone, recipient_named(recipient)?).await?),
            Action::PayloadInquiry => {
                let found = zones.inquire(zone, Label::new(recipient, tracking, None)?).await?;
                let is_echoed = query.expires_on.is_some();
                let expiry = found.map(|stored| if is_echoed { expires } else { stored });
                json_as_text(&shapes::Inquiry::of(calendar, tracking.unwrap_or_default(), expiry))
            }
            Action::GetStatistics => {
                json_as_text(&shapes::Statistics::of(calendar, zone, zones.statistics(zone).await?))
            }
            Action::SetMetrics => {
                zones.set_metrics(zone, input::metrics(&body)?).await?;
                accepted("Metrics accepted")
            }
            Action::SetReference => {
                zones.set_reference(zone, key, &body, expires).await?;
                accepted("Reference accepted")
            }
            Action::GetReference => text_if_any(zones.reference(zone, key).await?),
            Action::DropReference if zones.drop_reference(zone, key).await? => ok("OK"),
            Action::DropReference => text(StatusCode::NOT_FOUND, format!("there is no zone {}", quoted(zone))),
            Action::ListReferences => json(&shapes::in_reading_order(zones.references(zone).await?)),
            Action::SetBlob => {
                zones.set_blob(zone, key, body).await?;
                accepted("Blob accepted and successfully persisted")
            }
            Action::GetBlob => {
                let Some(blob) = zones.blob(zone, key).await? else { return Ok(ok("")) };
                let mut response = ok(Body::from_stream(zones.engine.blobs.read(&blob, 0..blob.size).await?));
                response.headers_mut().insert(header::CONTENT_LENGTH, blob.size.into());
                response
            }
            Action::DropBlob => zones.drop_blob(zone, key).await.map(|()| ok(""))?,
            Action::ListBlobs => json(&shapes::in_reading_order(zones.blobs(zone).await?)),
            Action::GetSecurityInfo => {
                let callers = self.guard.callers(zones.engine.bridges.now()).into_iter();
                json_as_text(&Vec::from_iter(callers.map(|caller| shapes::SecurityInfo::of(calendar, caller))))
            }
            Action::Clear => {
                zones.clear(Some(zone)).await?;
                self.guard.forget_zone(zone);
                ok(format!("drop zone {zone} cleared"))
            }
            Action::Reset => {
                zones.clear(None).await?;
                self.guard.forget_all();
                ok("all drop zone data cleared")
            }
            Action::Shutdown => {
                self.shut_down.cancel();
                ok("Shutdown requested... bye")
            }
        })
    }
}
