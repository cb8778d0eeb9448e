//! Reading a request: its token first, then its path, query and body.

use std::{ops::Deref, sync::Arc};

use axum::{
    extract::{FromRequestParts, Path, Request},
    http::request::Parts,
};
use serde::de::DeserializeOwned;
use wharfie_api::sized_work;
use wharfie_model::BadInput;

use super::{
    TaskApi,
    fault::{Fault, Result},
};

pub const TOKEN_HEADER: &str = "x-authorization";

/// The sender of a request whose token has been checked.
pub struct Caller(Arc<TaskApi>);

impl Deref for Caller {
    type Target = TaskApi;

    fn deref(&self) -> &TaskApi {
        &self.0
    }
}

impl FromRequestParts<Arc<TaskApi>> for Caller {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<TaskApi>) -> Result<Self> {
        let cause = match parts.headers.get(TOKEN_HEADER) {
            Some(token) if api.tokens.accepts(token.as_bytes()) => return Ok(Self(api.clone())),
            Some(_) => "the token in X-Authorization is not valid on this server",
            None => "the request has no X-Authorization header",
        };
        Err(Fault::invalid_token(format!(
            "{cause}; set CONDUCTOR_AUTH_SECRET to a Wharfie token, and CONDUCTOR_AUTH_KEY to any name"
        )))
    }
}

/// The one parameter of a route's path.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(text)| Self(text)).map_err(|error| Fault::invalid(error.body_text()))
    }
}

/// A route's query. Parameters that it does not know are ignored.
pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| Fault::invalid(format!("the query is not valid: {error}")))
    }
}

impl TaskApi {
    /// Reads a JSON body of up to `limit` bytes, which `what` names. Keep the second value for as
    /// long as the first: it is the body's share of the memory for requests.
    pub(super) async fn read_json<T: DeserializeOwned + Send + 'static>(
        &self,
        what: &'static str,
        limit: usize,
        request: Request,
    ) -> Result<(T, impl Send)> {
        let (head, body) = request.into_parts();
        let (bytes, charge) = self.intake.read(what, limit, &head.headers, body).await?;
        Ok((sized_work(bytes.len(), move || parse(what, &bytes)).await?, charge))
    }
}

fn parse<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, BadInput> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| {
        // Only a body that fails pays for finding the field.
        let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes));
        let cause = traced.err().filter(|_| error.is_data()).map_or(error.to_string(), |error| error.to_string());
        BadInput::Invalid(format!("cannot read {what}: {cause}; /docs shows the JSON that this route takes"))
    })
}
