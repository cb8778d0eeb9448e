//! What a verified request becomes as a job, and what its sender is told.

use axum::{
    http::{StatusCode, header, request::Parts},
    response::Response,
};
use bytes::Bytes;
use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::Delivery;
use wharfie_model::{
    hook::{DeliveryId, Hook, Scheme, Source, Verify},
    id::JobId,
    job::Body,
};

use super::{
    fields::{field, header_text, is_form},
    pointer,
    verify::STANDARD_ID,
};
use crate::{headers, payload::Sent, problem::Result, reply};

/// Slack gets an empty body in its place, and Twilio empty TwiML.
#[derive(Serialize, ToSchema)]
pub struct Receipt {
    /// The job that holds the request.
    id: JobId,
}

/// `head` must have lost its credentials.
pub fn read(hook: &Hook, head: &Parts, body: Bytes) -> Delivery {
    let payload = Sent::new(&head.headers, body).unchecked();
    let request = Request { head, payload: &payload };
    let id = match &hook.delivery_id {
        DeliveryId::OfScheme => request.own_id(&hook.verify),
        DeliveryId::From(source) => request.value(source),
        DeliveryId::None => None,
    };
    let key = hook.key.as_ref().and_then(|source| request.value(source));
    let [id, key] = [id, key].map(|value| value.filter(|value| !value.is_empty()));
    Delivery { payload, headers: headers::of_hook(head), id, key }
}

pub fn receipt(verify: &Verify, id: JobId) -> Result<Response> {
    match verify.scheme() {
        // It would show any text to the user who typed the command.
        Some(Scheme::Slack) => Ok(Response::default()),
        Some(Scheme::Twilio) => Ok(reply::typed(StatusCode::OK, "text/xml", "<Response/>")),
        _ => reply::json(StatusCode::OK, &Receipt { id }),
    }
}

struct Request<'a> {
    head: &'a Parts,
    payload: &'a Body,
}

impl Request<'_> {
    fn own_id(&self, verify: &Verify) -> Option<String> {
        match verify.scheme() {
            // Anybody could use up the ids of deliveries that are yet to come.
            None if matches!(verify, Verify::None) => None,
            Some(Scheme::Standard) => self.header(&STANDARD_ID),
            Some(Scheme::Github) => self.header(&["x-github-delivery"]),
            Some(Scheme::Shopify) => self.header(&["x-shopify-webhook-id", "shopify-webhook-id"]),
            Some(Scheme::Twilio) => self.header(&["i-twilio-idempotency-token"]),
            Some(Scheme::Stripe) => self.pointed(&["id"]),
            Some(Scheme::Slack) => pointer::find(&self.payload.bytes, &["event_id"]),
            // They send batches, which a retry may cut up differently.
            Some(Scheme::Meta { .. } | Scheme::Graph) => None,
            Some(Scheme::Hmac(_) | Scheme::Token(_)) | None => {
                self.header(&["webhook-id", "idempotency-key"]).or_else(|| self.cloud_event_id())
            }
        }
    }

    fn cloud_event_id(&self) -> Option<String> {
        const STRUCTURED: &str = "application/cloudevents+json";
        let kind = self.payload.content_type.get(..STRUCTURED.len());
        let (source, id) = if kind.is_some_and(|kind| kind.eq_ignore_ascii_case(STRUCTURED)) {
            (self.pointed(&["source"])?, self.pointed(&["id"])?)
        } else {
            (self.header(&["ce-source"])?, self.header(&["ce-id"])?)
        };
        Some(format!("{source} {id}"))
    }

    fn value(&self, source: &Source) -> Option<String> {
        match source {
            // It may hold a session of the dashboard.
            Source::Header(name) if *name == header::COOKIE => None,
            Source::Header(name) => Some(String::from_utf8_lossy(self.head.headers.get(name)?.as_bytes()).into()),
            Source::Pointer(steps) => self.pointed(steps),
        }
    }

    fn header(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| header_text(self.head, name)).map(str::to_owned)
    }

    /// In a form, a pointer leads into the JSON of its `payload` field, or else names a field.
    fn pointed(&self, steps: &[impl AsRef<str>]) -> Option<String> {
        let form = match &self.payload.bytes[..] {
            [] => self.head.uri.query()?.as_bytes(),
            body if is_form(&self.payload.content_type) => body,
            json => return pointer::find(json, steps),
        };
        match (field(form, "payload"), steps) {
            (Some(json), _) => pointer::find(json.as_bytes(), steps),
            (None, [name]) => field(form, name.as_ref()).map(Into::into),
            (None, _) => None,
        }
    }
}
