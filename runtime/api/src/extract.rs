//! Path and query extractors that refuse with a problem document.

use axum::{extract::FromRequestParts, http::request::Parts};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, de::DeserializeOwned};

use crate::problem::{Problem, Result};

const NUMBER_FAULTS: [&str; 3] = ["invalid digit", "number too", "cannot parse integer"];

/// The parameters in a route's path.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(path) => Ok(Self(path.0)),
            Err(refusal) if refusal.status().is_server_error() => Err(Problem::internal(refusal)),
            Err(refusal) => Err(Problem::invalid(format!("{refusal}; percent-encode the path as UTF-8"))),
        }
    }
}

/// A query string. `T` should deny unknown fields, so that no option is silently ignored.
pub struct Query<T>(pub T);

/// The query of a route that has no parameters.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoParameters {}

/// The query of a route that acts for a worker or for one of its connections.
#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AsConnection {
    /// One of the worker's connections, in place of the worker itself.
    pub connection: Option<String>,
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parse_query(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

pub fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T> {
    // The parser would put U+FFFD for what it cannot decode, and so make two keys one.
    if percent_decode_str(query).decode_utf8().is_err() {
        return Err(Problem::invalid("the query is not UTF-8 text; percent-encode it as UTF-8"));
    }
    let pairs = form_urlencoded::parse(query.as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map_err(|error| {
        let cause = error.inner().to_string();
        // Serde has words only for structs, and the standard library's for numbers give no remedy.
        let detail = if let Some(rest) = cause.strip_prefix("unknown field") {
            format!("unknown query parameter{}", rest.replace("there are no fields", "this route takes none"))
        } else if let Some(name) = cause.strip_prefix("duplicate field ") {
            format!("query parameter {name} is given twice; keep one")
        } else if let Some(name) = cause.strip_prefix("missing field ") {
            format!("query parameter {name} is missing; add it")
        } else if NUMBER_FAULTS.iter().any(|fault| cause.starts_with(fault)) {
            format!("query parameter `{}` is not a whole number in its range, which /docs gives", error.path())
        } else {
            format!("query parameter `{}`: {cause}", error.path())
        };
        Problem::invalid(detail)
    })
}
