//! Reading queries and bodies as the protocol's own server does.

use std::{borrow::Cow, collections::BTreeMap};

use axum::http::{HeaderMap, Method, StatusCode, header};
use bytes::Bytes;
use serde_json::Value;
use wharfie_model::{BadInput, text::BYTE_ORDER_MARK};

use super::{
    replies::Refusal,
    routes::{Action, Route},
};
use crate::dropzone::zones::Metrics;

/// The parameters that are not empty. Names match in any case, and the first of a name counts.
#[derive(Default)]
pub struct Query<'a> {
    pub recipient: Option<Cow<'a, str>>,
    pub tracking: Option<Cow<'a, str>>,
    pub expires_on: Option<Cow<'a, str>>,
}

impl<'a> Query<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()).filter(|(_, value)| !value.is_empty()) {
            let Self { recipient, tracking, expires_on } = &mut query;
            let known = [("recipient", recipient), ("tracking", tracking), ("expiresOn", expires_on)];
            if let Some((_, place)) = known.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(&name)) {
                place.get_or_insert(value);
            }
        }
        query
    }
}

#[derive(Clone, Copy)]
pub enum BodyKind {
    Text,
    /// Text in the quotes of JSON.
    Quoted,
    Json,
}

impl BodyKind {
    /// Nothing for a route that takes no body.
    pub fn of(route: &Route, headers: &HeaderMap) -> Result<Option<Self>, Refusal> {
        if route.method != Method::POST {
            return Ok(None);
        }
        let content_type = headers.get(header::CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let has = |part: &str| content_type.windows(part.len()).any(|at| at.eq_ignore_ascii_case(part.as_bytes()));
        let wanted = match route.action {
            Action::SetMetrics if has("json") => return Ok(Some(Self::Json)),
            Action::SetMetrics => "application/json",
            _ if content_type.is_empty() || has("text/plain") => return Ok(Some(Self::Text)),
            _ if has("application/json") => return Ok(Some(Self::Quoted)),
            _ => "text/plain",
        };
        let cause = format!("the body's content type is not supported; send it with Content-Type: {wanted}");
        Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause))
    }

    pub fn decode(self, mut body: Bytes) -> Result<Bytes, BadInput> {
        if body.starts_with(BYTE_ORDER_MARK) {
            body = body.slice(BYTE_ORDER_MARK.len()..);
        }
        if let Err(error) = str::from_utf8(&body) {
            let place = error.valid_up_to();
            return Err(BadInput::Invalid(format!("the body is not UTF-8 at byte {place}; send text, or base64")));
        }
        let Self::Quoted = self else { return Ok(body) };
        serde_json::from_slice::<String>(&body).map(Bytes::from).map_err(|error| {
            BadInput::Invalid(format!(
                "the body is not a JSON string (column {} of line {}); quote it, or send it as text/plain",
                error.column(),
                error.line()
            ))
        })
    }
}

/// Fields match in any case, and those that are left out go back to their defaults.
pub fn metrics(body: &[u8]) -> Result<Metrics, BadInput> {
    let given: BTreeMap<String, Value> = serde_json::from_slice(body).map_err(|error| {
        BadInput::Invalid(format!(
            "the metrics are not a JSON object (column {} of line {}); send one like {{\"MaxPayloadCount\": 500}}",
            error.column(),
            error.line()
        ))
    })?;
    let field = |name: &str, default: i64, most: i64| {
        let Some((_, value)) = given.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)) else { return Ok(default) };
        let number = value.as_i64().or_else(|| value.as_str()?.parse().ok()).filter(|n| (1..=most).contains(n));
        number.ok_or_else(|| BadInput::Invalid(format!("{name} is out of range; give a whole number from 1 to {most}")))
    };
    let defaults = Metrics::default();
    Ok(Metrics {
        max_payload_count: field("MaxPayloadCount", defaults.max_payload_count, i32::MAX.into())?,
        max_payload_size: field("MaxPayloadSize", defaults.max_payload_size, i64::MAX)?,
        max_references_count: field("MaxReferencesCount", defaults.max_references_count, i32::MAX.into())?,
        max_reference_size: field("MaxReferenceSize", defaults.max_reference_size, i64::MAX)?,
    })
}
