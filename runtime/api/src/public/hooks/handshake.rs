//! The requests by which senders make sure that a hook is meant for them. They make no job.

use std::sync::Arc;

use axum::{
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::Response,
};
use serde_json::json;
use wharfie_model::{
    hook::{Handshake, Hook, Scheme},
    secret::SecretValues,
};

use super::{
    fields::{header_text, parameter},
    mishap::Mishap,
    pointer, verify,
};
use crate::{problem::Problem, reply};

/// A larger body is no handshake, and is not searched.
const HANDSHAKE_BYTES: usize = 16 << 10;

/// Answers those that come with no signature.
pub fn on_head(
    hook: &Hook,
    head: &Parts,
    secrets: impl FnOnce() -> Arc<SecretValues>,
) -> Result<Option<Response>, Mishap> {
    if hook.handshake.is_some()
        && head.method == Method::OPTIONS
        && let Some(origin) = head.headers.get("webhook-request-origin")
    {
        let mut consent = Response::default();
        let headers = consent.headers_mut();
        headers.insert("webhook-allowed-origin", origin.clone());
        headers.insert("webhook-allowed-rate", HeaderValue::from_static("*"));
        headers.insert(header::ALLOW, HeaderValue::from_static("POST"));
        return Ok(Some(consent));
    }
    match (hook.verify.scheme(), &head.method) {
        (Some(Scheme::Graph), &Method::POST) => Ok(parameter(head, "validationToken").map(echo)),
        (Some(Scheme::Meta { verify_token }), &Method::GET)
            if parameter(head, "hub.mode").is_some_and(|mode| mode == "subscribe") =>
        {
            let (shown, secrets) = (parameter(head, "hub.verify_token").unwrap_or_default(), secrets());
            if !verify::mac::is_key(shown.as_bytes(), &verify::keys(std::slice::from_ref(verify_token), &secrets)?) {
                return Err(Mishap::unverified(format!(
                    "the handshake's verify token is not secret \"{verify_token}\""
                )));
            }
            Ok(Some(echo(parameter(head, "hub.challenge").unwrap_or_default())))
        }
        _ => Ok(None),
    }
}

/// Answers those that are verified like any delivery.
pub fn on_body(hook: &Hook, head: &Parts, body: &[u8]) -> Result<Option<Response>, Problem> {
    if body.len() > HANDSHAKE_BYTES {
        return Ok(None);
    }
    if matches!(hook.verify.scheme(), Some(Scheme::Slack))
        && pointer::find(body, &["type"]).is_some_and(|kind| kind == "url_verification")
    {
        return Ok(pointer::find(body, &["challenge"]).map(echo));
    }
    if hook.handshake == Some(Handshake::EventGrid)
        && header_text(head, "aeg-event-type") == Some("SubscriptionValidation")
    {
        let code = pointer::find(body, &["0", "data", "validationCode"]);
        let code = code.ok_or_else(|| Problem::invalid("the validation event has no data.validationCode"))?;
        return reply::json(StatusCode::OK, &json!({ "validationResponse": code })).map(unsniffed).map(Some);
    }
    Ok(None)
}

/// A stranger's text, which no browser may take for a page.
fn echo(text: impl Into<String>) -> Response {
    unsniffed(reply::typed(StatusCode::OK, "text/plain; charset=utf-8", text.into()))
}

fn unsniffed(mut response: Response) -> Response {
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
