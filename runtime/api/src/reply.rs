//! Building responses, and keeping long computations off the threads that serve requests.

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use bytes::Bytes;
use serde::Serialize;
use wharfie_model::job::JSON;

use crate::problem::{Problem, Result};

/// The content type of bytes about which nothing is known.
pub const BINARY: &str = "application/octet-stream";
/// Up to here, parsing or rendering takes well under a millisecond.
const INLINE_BYTES: usize = 512 << 10;

/// Runs `work` on about `bytes` of data: at once if that is little, else on a blocking thread.
pub async fn sized_work<T, E>(bytes: usize, work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T>
where
    T: Send + 'static,
    E: Into<Problem> + Send + 'static,
{
    let done = if bytes <= INLINE_BYTES {
        work()
    } else {
        tokio::task::spawn_blocking(work).await.map_err(Problem::internal)?
    };
    done.map_err(Into::into)
}

pub fn typed(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// For a reply that holds a secret, which no cache may keep.
pub fn uncached(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub fn json(status: StatusCode, value: &impl Serialize) -> Result<Response> {
    json_of_size(status, 128, value)
}

/// Like [`json`], where the text is known to take about `bytes`.
pub fn json_of_size(status: StatusCode, bytes: usize, value: &impl Serialize) -> Result<Response> {
    let mut text = Vec::with_capacity(bytes);
    serde_json::to_writer(&mut text, value).map_err(Problem::internal)?;
    Ok(typed(status, JSON, text))
}

/// Users' bytes, sent so that a browser never runs them as a page of this origin.
pub fn download(content_type: &str, bytes: Bytes) -> Response {
    let mut response = typed(StatusCode::OK, BINARY, bytes);
    let headers = response.headers_mut();
    if let Ok(content_type) = HeaderValue::from_str(content_type) {
        headers.insert(header::CONTENT_TYPE, content_type);
    }
    headers.insert(header::CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
