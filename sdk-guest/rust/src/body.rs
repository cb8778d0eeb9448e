//! Payloads and results: raw bytes, and their conversion from and to JSON.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Context, Error, Result, error::Cause};

/// Raw bytes, and the media type that says how to read them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    /// The media type, such as `image/png`.
    pub content_type: String,
    /// The bytes.
    pub bytes: Vec<u8>,
}

impl Body {
    /// Makes a body of `bytes`.
    pub fn new(content_type: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { content_type: content_type.into(), bytes: bytes.into() }
    }

    /// Reads the bytes as JSON. A failure is fatal, and names the field at fault.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        parse_payload(&self.bytes)
    }
}

/// What a handler can take as its payload: a [`Body`], or any `Deserialize` type as JSON.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a job's payload",
    note = "add `#[derive(serde::Deserialize)]` to it, or take a `wharfie_sdk::Body` for raw bytes"
)]
pub trait FromPayload: Sized {
    /// Reads the payload of the job that `context` is running.
    fn from_payload(context: &Context, bytes: Vec<u8>) -> Result<Self>;
}

impl FromPayload for Body {
    fn from_payload(context: &Context, bytes: Vec<u8>) -> Result<Self> {
        Ok(Self { content_type: context.job().content_type(), bytes })
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> FromPayload for T {
    fn from_payload(_: &Context, bytes: Vec<u8>) -> Result<Self> {
        parse_payload(&bytes)
    }
}

/// What can be a result or a new job's payload: a [`Body`], or any `Serialize` type as JSON.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a job's result or payload",
    note = "add `#[derive(serde::Serialize)]` to it, or give a `wharfie_sdk::Body` for raw bytes"
)]
pub trait IntoBody {
    /// Encodes the value.
    fn into_body(self) -> serde_json::Result<Body>;
}

impl IntoBody for Body {
    fn into_body(self) -> serde_json::Result<Body> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> IntoBody for T {
    fn into_body(self) -> serde_json::Result<Body> {
        Ok(Body::new("application/json", serde_json::to_vec(&self)?))
    }
}

fn parse_payload<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    parse_json(bytes).map_err(|fault| Error::Fatal(format!("the payload {fault}")))
}

/// Parses JSON as people send it. The cause reads on from a subject, such as "the payload".
pub(crate) fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Cause> {
    match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes) {
        // No payload suits an `Option`, and a struct whose fields all have defaults.
        blank if blank.trim_ascii().is_empty() => from_json(b"null")
            .or_else(|_| from_json(b"{}"))
            .map_err(|fault| Cause::invalid(format!("is empty, and as `{{}}` {fault}"))),
        json => from_json(json),
    }
}

/// Parses a query or a URL-encoded form. The cause reads on from a subject.
pub(crate) fn from_form<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Cause> {
    serde_urlencoded::from_bytes(bytes)
        .map_err(|error| Cause::invalid(format!("does not fit the handler's type: {error}")))
}

pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Cause> {
    serde_json::from_slice(bytes).map_err(|error| explain::<T>(bytes, &error))
}

/// Tracking the path allocates for every key, so it is left to a second pass over what failed.
#[cold]
fn explain<T: DeserializeOwned>(bytes: &[u8], error: &serde_json::Error) -> Cause {
    if !error.is_data() {
        return Cause::invalid(format!("is not JSON: {error}"));
    }
    let place = match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes)) {
        Err(tracked) if tracked.path().iter().next().is_some() => format!(" at `{}`", tracked.path()),
        _ => String::new(),
    };
    Cause::invalid(format!("does not fit the handler's type{place}: {error}"))
}

/// Parses JSON that an earlier run stored.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Cause> {
    from_json(bytes).map_err(|fault| Cause::invalid(format!("its value {fault}")))
}

#[cold]
pub(crate) fn unwritable(error: serde_json::Error) -> Cause {
    Cause::invalid(format!("the value cannot be written as JSON: {error}"))
}
