//! Errors as RFC 9457 problem documents, and the status that each of the engine's errors gets.

use std::{fmt::Display, time::Duration};

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::{Error, StoreError, access::Actor};
use wharfie_model::{BadInput, limits, name::Name, quoted};

use crate::reply;

pub const CONTENT_TYPE: &str = "application/problem+json";

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// Why a request was not carried out.
#[derive(Debug)]
pub struct Problem {
    /// The HTTP status.
    pub status: StatusCode,
    /// The cause, the place and the remedy.
    pub detail: String,
    /// When it is worth trying again.
    pub retry_after: Option<Duration>,
}

/// Why a request was not carried out (RFC 9457).
#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct Document<'a> {
    /// `about:blank`: the status says what kind of problem it is.
    r#type: &'a str,
    /// The name of the status.
    title: &'a str,
    /// The HTTP status.
    status: u16,
    /// The cause, the place and the remedy.
    detail: &'a str,
}

impl Problem {
    /// A problem with this status.
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let retry_after = (status == StatusCode::SERVICE_UNAVAILABLE).then_some(Duration::from_secs(1));
        Self { status, detail: detail.into(), retry_after }
    }

    pub(crate) fn too_many(detail: impl Into<String>, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail) }
    }

    pub(crate) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(crate) fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub(crate) fn no_route(path: &str) -> Self {
        Self::not_found(format!("there is no route {}; /docs lists the routes", quoted(path)))
    }

    /// A fault of ours. It is logged, since the caller can do nothing about it.
    pub(crate) fn internal(cause: impl Display) -> Self {
        let tenant = present_tenant();
        tracing::error!(namespace = tenant.as_deref(), %cause, "a request failed");
        let detail = match tenant {
            Some(_) => "the server failed; tell the operator, whose log has the cause".into(),
            None => format!("{cause}; see the server's log, and report it"),
        };
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    }
}

/// The tenant whose token this request has, if any.
fn present_tenant() -> Option<Name> {
    Some(Actor::current()?.pass()?.namespace.clone()).filter(|namespace| !namespace.is_default())
}

impl From<BadInput> for Problem {
    fn from(bad: BadInput) -> Self {
        match bad {
            BadInput::Invalid(detail) => Self::invalid(detail),
            BadInput::TooLarge(detail) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, detail),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, remedy) = match error {
            Error::Bad(bad) => return bad.into(),
            Error::NotFound(detail) => return Self::not_found(detail),
            Error::Conflict(detail) | Error::Unfinished(detail) => return Self::new(StatusCode::CONFLICT, detail),
            Error::Forbidden(detail) => return Self::new(StatusCode::FORBIDDEN, detail),
            Error::OverQuota(detail, wait) => return Self::too_many(detail, wait),
            Error::Gone(detail) => return Self::new(StatusCode::GONE, detail),
            Error::KeyReused => return Self::new(StatusCode::UNPROCESSABLE_ENTITY, error.to_string()),
            Error::Internal(_) | Error::Store(StoreError::Rejected(_)) => return Self::internal(error),
            // No remedy here says that nothing was changed: the request may have made an earlier commit.
            Error::Unavailable(_) | Error::Store(StoreError::Unavailable(_)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "try again shortly")
            }
            Error::Store(StoreError::InDoubt(_)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "check whether the request took effect before you repeat it")
            }
            Error::Store(StoreError::Full(_)) => (StatusCode::INSUFFICIENT_STORAGE, "free some space and try again"),
        };
        if error.tells_of_node() && present_tenant().is_some() {
            let lack = if status == StatusCode::INSUFFICIENT_STORAGE { "has no room left" } else { "is not available" };
            return Self::new(status, format!("the database {lack}, and the operator can see why; {remedy}"));
        }
        Self::new(status, format!("{error}; {remedy}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, detail, retry_after } = self;
        // Parsers quote what they could not read, however long it is.
        let detail = &detail[..detail.floor_char_boundary(limits::ERROR_BYTES)];
        let title = status.canonical_reason().unwrap_or_default();
        let document = Document { r#type: "about:blank", title, status: status.as_u16(), detail };
        let mut response = reply::typed(status, CONTENT_TYPE, serde_json::to_vec(&document).unwrap_or_default());
        let seconds = retry_after.map(|wait| wait.as_secs() + u64::from(wait.subsec_nanos() > 0));
        response.headers_mut().extend(seconds.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer realm=\"wharfie\""),
            StatusCode::UNSUPPORTED_MEDIA_TYPE => (header::ACCEPT_ENCODING, "identity"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_store_that_may_come_back_invites_a_retry() {
        let answer = |error: StoreError| {
            let response = Problem::from(Error::from(error)).into_response();
            (response.status().as_u16(), response.headers().contains_key(header::RETRY_AFTER))
        };
        assert_eq!(answer(StoreError::Unavailable(String::new())), (503, true));
        assert_eq!(answer(StoreError::InDoubt(String::new())), (503, true));
        assert_eq!(answer(StoreError::Full(String::new())), (507, false));
        assert_eq!(answer(StoreError::Rejected(String::new())), (500, false));
    }
}
