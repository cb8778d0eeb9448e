//! Replies as Conductor's clients expect them: its error shape, and exact content types.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use wharfie_api::Problem;
use wharfie_engine::Error;
use wharfie_model::{BadInput, job::JSON, limits::ERROR_BYTES};

use crate::conductor::shapes::ErrorBody;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// Why a request was not carried out.
pub struct Fault {
    problem: Problem,
    code: Option<&'static str>,
}

impl Fault {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Problem::new(status, message).into()
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// The refusal that makes the SDKs get a new token and try once more.
    pub fn invalid_token(message: String) -> Self {
        Self { code: Some("INVALID_TOKEN"), ..Self::new(StatusCode::UNAUTHORIZED, message) }
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self { problem, code: None }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Problem::from(error).into()
    }
}

impl From<BadInput> for Fault {
    fn from(bad: BadInput) -> Self {
        Problem::from(bad).into()
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let Problem { status, detail: mut message, retry_after } = self.problem;
        // Parsers quote what they could not read, however long it is.
        message.truncate(message.floor_char_boundary(ERROR_BYTES));
        let body = ErrorBody {
            status: status.as_u16(),
            message,
            instance: Some("wharfie".into()),
            retryable: retry_after.is_some(),
            error: self.code.map(String::from),
            validation_errors: Vec::new(),
        };
        (status, json(&body)).into_response()
    }
}

pub fn json(value: &impl Serialize) -> Response {
    let bytes = serde_json::to_vec(value).expect("replies have only text for keys, so they always serialise");
    ([(header::CONTENT_TYPE, HeaderValue::from_static(JSON))], bytes).into_response()
}

/// With a charset, the .NET client would parse the text as JSON.
pub fn text(value: String) -> Response {
    ([(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"))], value).into_response()
}

/// With a content type, the JavaScript SDK would take it for a task.
pub fn nothing() -> Response {
    StatusCode::NO_CONTENT.into_response()
}
