//! Giving a request's body its content type.
//!
//! The bytes are kept as they were sent, except for a byte order mark before valid JSON, which
//! guests' parsers would refuse.

use axum::http::{HeaderMap, header};
use bytes::Bytes;
use serde::de::IgnoredAny;
use wharfie_model::{
    BadInput,
    job::Body,
    text::{self, without_bom},
};

use crate::{json, reply::BINARY};

/// What `curl -d` claims for any body.
const FORM: &str = "application/x-www-form-urlencoded";

/// A body and what its sender says that it is.
pub struct Sent {
    body: Body,
    /// Whether the content type may be just a client's default.
    is_unlabelled: bool,
}

impl Sent {
    pub fn new(headers: &HeaderMap, bytes: Bytes) -> Self {
        let label = headers.get(header::CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let label = label.as_deref().filter(|label| !label.is_empty());
        let essence = label.and_then(|label| label.split(';').next());
        let is_unlabelled = essence.is_none_or(|essence| essence.trim().eq_ignore_ascii_case(FORM));
        Self { body: Body::new(label.unwrap_or(BINARY), bytes), is_unlabelled }
    }

    /// Whether it is labelled as JSON, or has no label and opens like an object.
    pub fn is_meant_as_object(&self) -> bool {
        self.body.is_json() || self.is_unlabelled && without_bom(&self.body.bytes).trim_ascii_start().starts_with(b"{")
    }

    /// The body, unless it claims to be JSON and is not. `noun` names it in the message.
    pub fn checked(mut self, noun: &str) -> Result<Body, BadInput> {
        match self.settle_json(noun) {
            Err(bad) if !self.is_unlabelled => Err(bad),
            _ => Ok(self.body),
        }
    }

    /// The payload, whatever it holds.
    pub fn unchecked(mut self) -> Body {
        let has_bom = without_bom(&self.body.bytes).len() < self.body.bytes.len();
        if self.is_unlabelled || has_bom {
            self.settle_json("body").ok();
        }
        self.body
    }

    /// Makes a JSON payload of a body that may be one, or says why it is not.
    fn settle_json(&mut self, noun: &str) -> Result<(), BadInput> {
        if self.body.bytes.is_empty() || !(self.is_unlabelled || self.body.is_json()) {
            return Ok(());
        }
        let text = text::read(format_args!("the JSON {noun}"), &self.body.bytes)?;
        json::parse::<IgnoredAny>(text).map_err(|fault| {
            BadInput::Invalid(format!("the {noun}, {fault}; correct it, or send it with another Content-Type"))
        })?;
        self.body.bytes = self.body.bytes.slice_ref(text.as_bytes());
        if self.is_unlabelled {
            self.body.content_type = wharfie_model::job::JSON.into();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use wharfie_model::job::JSON;

    use super::*;

    fn sent(label: Option<&str>, bytes: &'static [u8]) -> Sent {
        Sent::new(&label.iter().map(|label| (header::CONTENT_TYPE, label.parse().unwrap())).collect(), bytes.into())
    }

    #[test]
    fn json_under_a_clients_default_label_is_json_and_keeps_its_spacing() {
        for label in [None, Some(""), Some(FORM), Some("Application/X-WWW-Form-Urlencoded; charset=UTF-8"), Some(JSON)]
        {
            for bytes in [&b" {\"a\": 1.0}\r\n"[..], b"\xef\xbb\xbf {\"a\": 1.0}\r\n"] {
                assert_eq!(sent(label, bytes).checked("payload"), Ok(Body::json(" {\"a\": 1.0}\r\n")));
                assert_eq!(sent(label, bytes).unchecked(), Body::json(" {\"a\": 1.0}\r\n"));
            }
        }
    }

    #[test]
    fn anything_else_keeps_its_label_and_every_byte() {
        for (label, bytes) in [
            (Some(FORM), &b"a=1&b=2"[..]),
            (Some("text/plain"), b"\xef\xbb\xbf{}"),
            (Some(JSON), b""),
            (None, b"\xef\xbb\xbfa,b"),
            (None, b"\"\xff\""),
            (None, b""),
        ] {
            assert_eq!(sent(label, bytes).checked("payload"), Ok(Body::new(label.unwrap_or(BINARY), bytes)));
        }
    }

    #[test]
    fn a_false_claim_of_json_is_refused_with_its_place_unless_unchecked() {
        let broken = b"\xef\xbb\xbf{\n  \"a\": oops}";
        let refusal = sent(Some("application/ld+json"), broken).checked("payload").unwrap_err().to_string();
        assert!(refusal.contains("line 2, column 8"), "{refusal}");
        assert_eq!(sent(Some(JSON), broken).unchecked(), Body::json(&broken[..]));
    }
}
