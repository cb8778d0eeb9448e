//! A request's body on its way out. A small one is gathered first, so that it goes with its length and
//! can be sent again; a large one is streamed.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use http::{
    HeaderValue, Method,
    header::{CONTENT_LENGTH, TRANSFER_ENCODING},
    request::Parts,
};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use wharfie_model::upstream::{CallBody, CallError};

const GATHER_BYTES: usize = 64 << 10;
/// A guest may be waiting for the response before it writes more.
const GATHER_FOR: Duration = Duration::from_secs(1);

pub(super) struct Upload {
    start: Bytes,
    rest: Option<Streamed>,
}

struct Streamed {
    body: CallBody,
    progress: Arc<Progress>,
}

/// How a streamed upload is getting on.
pub(super) struct Progress {
    moved_at: Mutex<Instant>,
    is_over: AtomicBool,
}

impl Upload {
    /// Reads the start of `body`, and sets the headers that frame it. A `Content-Length` in `head` is a promise.
    pub async fn begin(head: &mut Parts, mut body: CallBody) -> Result<Self, CallError> {
        let promised = head.headers.remove(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let promised = body.size_hint().exact().or(promised);
        let mut start = BytesMut::new();
        let is_whole = timeout(GATHER_FOR, gather(&mut body, &mut start, promised)).await.unwrap_or(Ok(false))?;

        let expects_body = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        match if is_whole { Some(start.len() as u64) } else { promised } {
            Some(0) | None if start.is_empty() && !expects_body => {}
            Some(length) => _ = head.headers.insert(CONTENT_LENGTH, length.into()),
            None => _ = head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        }
        let progress = || Arc::new(Progress { moved_at: Mutex::new(Instant::now()), is_over: false.into() });
        Ok(Self { start: start.freeze(), rest: (!is_whole).then(|| Streamed { body, progress: progress() }) })
    }

    /// A copy, if all of it is at hand.
    pub fn try_clone(&self) -> Option<Self> {
        self.rest.is_none().then(|| Self { start: self.start.clone(), rest: None })
    }

    pub fn progress(&self) -> Option<Arc<Progress>> {
        self.rest.as_ref().map(|rest| rest.progress.clone())
    }
}

/// Whether the body ended before too much of it had come.
async fn gather(body: &mut CallBody, start: &mut BytesMut, promised: Option<u64>) -> Result<bool, CallError> {
    while promised != Some(start.len() as u64) {
        if start.len() > GATHER_BYTES {
            return Ok(false);
        }
        let Some(frame) = body.frame().await else { break };
        start.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(true)
}

impl Body for Upload {
    type Data = Bytes;
    type Error = CallError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, CallError>>> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(&mut rest.body).poll_frame(cx));
        *rest.progress.moved_at.lock() = Instant::now();
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty() && self.rest.is_none()
    }
}

impl Drop for Streamed {
    fn drop(&mut self) {
        self.progress.is_over.store(true, Relaxed);
    }
}

impl Progress {
    pub fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }
}

/// Awaits `work`, unless `patience` passes in which the upload does not move.
pub(super) async fn unless_silent<T>(
    patience: Duration,
    progress: Option<&Progress>,
    work: impl Future<Output = T>,
) -> Option<T> {
    let (mut work, mut since) = (std::pin::pin!(work), Instant::now());
    loop {
        if let Ok(done) = timeout_at(since + patience, &mut work).await {
            return Some(done);
        }
        since = progress.map(|progress| *progress.moved_at.lock()).filter(|moved_at| *moved_at > since)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn silence_is_counted_from_the_upload_s_last_move() {
        let (patience, last_move) = (Duration::from_millis(10), Instant::now() + Duration::from_millis(100));
        let progress = Progress { moved_at: Mutex::new(last_move), is_over: false.into() };
        assert_eq!(unless_silent(patience, Some(&progress), std::future::pending::<()>()).await, None);
        assert!(Instant::now() >= last_move + patience);
    }
}
