//! Streaming a blob in from a request, or out to a response, however the caller came by the right to.

use std::{ops::Range, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde::Serialize;
use tokio::time::{Instant, timeout};
use utoipa::ToSchema;
use wharfie_engine::{BlobWriter, Blobs, Error};
use wharfie_model::{
    blob::{Blob, BlobId},
    time::Time,
};

use crate::{
    intake::Intake,
    problem::{Problem, Result},
    reply::{self, BINARY},
};

/// A sender gets this long for each stretch, which makes the slowest pace about 10 kB a second.
const PATIENCE: Duration = Duration::from_secs(30);
const STRETCH_BYTES: usize = 256 << 10;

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

/// A failure of the blob store is no fault in Wharfie, and may pass.
pub fn problem(error: Error) -> Problem {
    match error {
        Error::Internal(cause) => Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}; try again shortly")),
        other => other.into(),
    }
}

/// The content type of the blob that a request brings.
pub async fn content_type(intake: &Intake, headers: &HeaderMap) -> Result<String> {
    // Reading nothing still refuses the headers that no body may have.
    intake.read("the blob", 0, headers, Body::empty()).await?;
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
    let mut sender = Sender::new(body, PATIENCE);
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
    let blob = async { blobs.commit(writer.finish(keep_for).await?).await }.await.map_err(word)?;
    let Blob { id, size, content_type, created_at, expires_at, .. } = blob;
    reply::json(StatusCode::CREATED, &BlobView { id, size, content_type, created_at, expires_at })
}

/// A body that must keep up a pace. Only the time spent waiting for it counts against it.
struct Sender {
    body: Body,
    patience: Duration,
    waited: Duration,
    stretch: usize,
}

impl Sender {
    fn new(body: Body, patience: Duration) -> Self {
        Self { body, patience, waited: Duration::ZERO, stretch: 0 }
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let asked_at = Instant::now();
        let frame = timeout(self.patience.saturating_sub(self.waited), self.body.frame()).await.map_err(|_| {
            let detail = "the blob stopped arriving, or came too slowly; nothing was kept, so send it again";
            Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
        })?;
        let frame = frame.transpose().map_err(|error| {
            Problem::invalid(format!("the blob did not arrive whole ({error}); nothing was kept, so send it again"))
        })?;
        let chunk = frame.map(|frame| frame.into_data().unwrap_or_default());
        self.waited += asked_at.elapsed();
        self.stretch += chunk.as_ref().map_or(0, Bytes::len);
        if self.stretch >= STRETCH_BYTES {
            (self.waited, self.stretch) = (Duration::ZERO, 0);
        }
        Ok(chunk)
    }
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
        *response.body_mut() = Body::from_stream(blobs.read(blob, range).await.map_err(problem)?);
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

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::{StreamExt, stream};

    use super::*;

    #[tokio::test]
    async fn a_sender_that_trickles_for_ever_is_cut_off() {
        let drops = stream::repeat(()).then(async |()| {
            tokio::time::sleep(Duration::from_millis(5)).await;
            Ok::<_, Infallible>("x")
        });
        let mut sender = Sender::new(Body::from_stream(drops), Duration::from_millis(20));
        let problem = loop {
            if let Err(problem) = sender.next().await {
                break problem;
            }
        };
        assert_eq!(problem.status, StatusCode::REQUEST_TIMEOUT);
    }
}
