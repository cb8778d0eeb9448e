//! The `Idempotency-Key` header, and what a repeat of a request must have in common with it.

use axum::http::request::Parts;
use wharfie_engine::Idempotency;
use wharfie_model::{
    BadInput,
    flow::Signal,
    job::{Body, Headers},
};

use crate::problem::{Problem, Result};

/// A request's key, and its options in a form that does not depend on their order.
pub struct Keyed {
    key: String,
    options: Vec<u8>,
}

impl Keyed {
    /// `headers` are the job's. Gives nothing if the request has no key.
    pub fn of(request: &Parts, headers: &Headers) -> Result<Option<Self>> {
        let mut keys = request.headers.get_all("idempotency-key").into_iter();
        let Some(key) = keys.next() else { return Ok(None) };
        if keys.next().is_some() {
            return Err(Problem::invalid("the Idempotency-Key header is given twice; keep one"));
        }
        let key = str::from_utf8(key.as_bytes())
            .map_err(|_| Problem::invalid("the Idempotency-Key is not UTF-8 text; encode it, or use a UUID"))?;
        let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let mut query = Vec::from_iter(query.filter(|(name, _)| name != "wait"));
        query.sort_unstable();
        let options = serde_json::to_vec(&(query, headers)).map_err(Problem::internal)?;
        Ok(Some(Self { key: key.to_owned(), options }))
    }

    pub fn with_payload(self, payload: &Body) -> Result<Idempotency, BadInput> {
        Idempotency::new(&self.key, &[b"job", &self.options, payload.content_type.as_bytes(), &payload.bytes])
    }

    pub fn with_batch(self, batch: &[u8]) -> Result<Idempotency, BadInput> {
        Idempotency::new(&self.key, &[b"batch", &self.options, batch])
    }

    pub fn with_signal(self, Signal { name, payload }: &Signal) -> Result<Idempotency, BadInput> {
        Idempotency::new(&self.key, &[b"signal", name.as_bytes(), payload.content_type.as_bytes(), &payload.bytes])
    }
}
