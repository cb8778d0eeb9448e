//! Streaming a blob in from a request, or out to a response, however the caller came by the right to.

use std::{ops::Range, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::{BlobWriter, Blobs, Error};
use wharfie_model::{
    blob::{Blob, BlobId},
    time::Time,
};

use crate::{
    problem::{Problem, Result},
    reply::{self, BINARY},
    sender::{PATIENCE, Sender, refuse_encodings},
};

#[derive(Serialize, ToSchema)]
#[schema(as = Blob)]
pub struct BlobView {
    id: BlobId,
    /// Its length in bytes.
    size: u64,
    content_type: String,
    created_at: Time,
    /// From then on it lives only while a job or a state key names it.
    expires_at: Time,
}

/// The content type of the blob that a request brings.
pub fn content_type(headers: &HeaderMap) -> Result<String> {
    refuse_encodings(headers)?;
    let label = headers.get(header::CONTENT_TYPE).map(|label| String::from_utf8_lossy(label.as_bytes()));
    let label = label.unwrap_or_default();
    let content_type = match &*label.split(';').next().unwrap_or_default().trim().to_ascii_lowercase() {
        // What curl says when it has not been told.
        "" | "application/x-www-form-urlencoded" => BINARY,
        "multipart/form-data" => {
            return Err(Problem::invalid(
                "a blob is not sent as a form; make the file itself the body, as `curl -T` does",
            ));
        }
        _ => &label,
    };
    Ok(content_type.to_owned())
}

/// Writes `body` as a blob and commits it. After a failure nothing is left, and `word` says what it was.
pub async fn upload(
    blobs: &Blobs,
    mut writer: BlobWriter,
    body: Body,
    keep_for: Duration,
    word: fn(Error) -> Problem,
) -> Result<Response> {
    let mut sender = Sender::new("the blob", body, PATIENCE);
    let pour = async {
        while let Some(chunk) = sender.next().await? {
            writer.put(chunk).await.map_err(word)?;
        }
        Ok(())
    };
    if let Err(problem) = pour.await {
        writer.abandon().await;
        return Err(problem);
    }
    // A task of its own: a caller who hung up now would leave the blob neither committed nor given up.
    let blobs = blobs.clone();
    let committing = tokio::spawn(async move { blobs.commit(writer.finish(keep_for).await?).await });
    let blob = committing.await.map_err(Problem::internal)?.map_err(word)?;
    let Blob { id, size, content_type, created_at, expires_at, .. } = blob;
    reply::json(StatusCode::CREATED, &BlobView { id, size, content_type, created_at, expires_at })
}

/// Answers a `GET` or `HEAD` of `blob`.
pub async fn download(blobs: &Blobs, blob: &Blob, request: &Parts) -> Result<Response> {
    let value = |text: String| HeaderValue::try_from(text).map_err(Problem::internal);
    let (size, tag) = (blob.size, value(format!("\"{}\"", blob.id))?);
    let is_current = request.headers.get(header::IF_RANGE).is_none_or(|known| *known == tag);
    let asked = request.headers.get(header::RANGE).filter(|_| is_current && request.method == Method::GET);
    let part = asked.and_then(|asked| byte_range(asked.to_str().ok()?, size));
    if part.as_ref().is_some_and(Range::is_empty) {
        let detail = format!("the range lies outside the blob, which has {size} bytes; ask for bytes below that");
        let problem = Problem::new(StatusCode::RANGE_NOT_SATISFIABLE, detail);
        return Ok(([(header::CONTENT_RANGE, format!("bytes */{size}"))], problem).into_response());
    }

    let mut response = reply::download(&blob.content_type, Bytes::new());
    let range = part.clone().unwrap_or(0..size);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_LENGTH, (range.end - range.start).into());
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'"));
    headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("private"));
    headers.insert(header::ETAG, tag);
    if let Some(Range { start, end }) = part {
        headers.insert(header::CONTENT_RANGE, value(format!("bytes {start}-{}/{size}", end - 1))?);
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
    }
    if request.method == Method::GET {
        *response.body_mut() = Body::from_stream(blobs.read(blob, range).await?);
    }
    Ok(response)
}

/// The bytes that a `Range` asks for, of `size`. Several ranges or a malformed one get the whole blob.
fn byte_range(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.trim().split_once('-')?;
    if first.is_empty() {
        return Some(size.saturating_sub(last.parse().ok()?)..size);
    }
    let (first, last): (u64, u64) = (first.parse().ok()?, if last.is_empty() { u64::MAX } else { last.parse().ok()? });
    (first <= last).then(|| first..last.saturating_add(1).min(size))
}
