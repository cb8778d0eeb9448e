//! Responses, and the status that each failure gets.

use axum::{
    body::Body,
    http::{HeaderName, HeaderValue, StatusCode, header},
    response::Response,
};
use serde::Serialize;
use wharfie_api::Problem;
use wharfie_engine::Error;
use wharfie_model::BadInput;

use crate::dropzone::zones::{Failure, TEXT};

pub const SERVER_APP: HeaderName = HeaderName::from_static("x-server-app");

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

fn typed(status: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = empty(status);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    *response.body_mut() = body;
    response
}

pub fn text(status: StatusCode, body: impl Into<Body>) -> Response {
    typed(status, TEXT, body.into())
}

pub fn ok(body: impl Into<Body>) -> Response {
    text(StatusCode::OK, body)
}

pub fn accepted(body: &'static str) -> Response {
    text(StatusCode::CREATED, body)
}

pub fn json(value: &impl Serialize) -> Response {
    typed(StatusCode::OK, "application/json; charset=utf-8", serde_json::to_vec(value).unwrap_or_default().into())
}

/// The protocol labels most of its JSON as plain text.
pub fn json_as_text(value: &impl Serialize) -> Response {
    ok(serde_json::to_vec_pretty(value).unwrap_or_default())
}

/// A status, and one line with the cause and the remedy.
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn into_response(self) -> Response {
        text(self.0, self.1)
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem.status, problem.detail)
    }
}

impl From<BadInput> for Refusal {
    fn from(bad: BadInput) -> Self {
        Problem::from(bad).into()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Bad(_) | Error::Store(_) | Error::Internal(_) => Problem::from(error).into(),
            // Such as a missing blob store. Clients would take a 404 or a 409 for news of their own data.
            other => Self(StatusCode::INTERNAL_SERVER_ERROR, other.to_string()),
        }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Full(cause) => Self(StatusCode::TOO_MANY_REQUESTS, cause),
            Failure::Stale => Self(StatusCode::SERVICE_UNAVAILABLE, failure.to_string()),
            Failure::Engine(error) => error.into(),
        }
    }
}
