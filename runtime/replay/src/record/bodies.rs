//! Copies HTTP bodies into a recording as they pass.

use std::{
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::{runtime::Handle, time::timeout};
use wharfie_model::upstream::{CallBody, CallError};

use super::reel::{Place, Reel};
use crate::tape::End;

/// A guest that fails on a status seldom reads the body, and its mended build often does. So a body
/// that is dropped is read on, this far and this long.
const UNREAD_BYTES: usize = 64 << 10;
const UNREAD_TIME: Duration = Duration::from_millis(250);

pub fn request(body: CallBody, reel: Arc<Reel>, place: Place) -> CallBody {
    // Unlike `map_frame`, this keeps the body's length, by which the request is framed.
    let copy = move |frame: &Frame<Bytes>| {
        if let Some(piece) = frame.data_ref() {
            reel.state.lock().add_sent(place, piece);
        }
    };
    body.inspect_frame(copy).boxed_unsync()
}

pub fn response(body: CallBody, reel: Arc<Reel>, place: Place) -> CallBody {
    if body.is_end_stream() {
        reel.end_stream(place, End::Whole);
        return body;
    }
    Tapped { body, reel, place, reads_on: true }.boxed_unsync()
}

struct Tapped {
    body: CallBody,
    reel: Arc<Reel>,
    place: Place,
    /// Not once it has ended, nor while the guest waits for it: that wait may be the failure.
    reads_on: bool,
}

impl Body for Tapped {
    type Data = Bytes;
    type Error = CallError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, CallError>>> {
        let Self { body, reel, place, reads_on } = self.get_mut();
        *reads_on = false;
        let next = ready!(Pin::new(&mut *body).poll_frame(cx));
        match &next {
            Some(Ok(frame)) => {
                if let Some(trailers) = frame.trailers_ref() {
                    reel.end_stream(*place, End::Trailers(trailers.into()));
                } else if let Some(piece) = frame.data_ref() {
                    reel.add_piece(*place, piece);
                    *reads_on = !body.is_end_stream();
                    if !*reads_on {
                        reel.end_stream(*place, End::Whole);
                    }
                }
            }
            Some(Err(error)) => reel.end_stream(*place, End::CallFailed(error.clone())),
            None => reel.end_stream(*place, End::Whole),
        }
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Tapped {
    fn drop(&mut self) {
        let Some(runtime) = self.reads_on.then(Handle::try_current).and_then(Result::ok) else { return };
        let mut rest = Self { body: mem::take(&mut self.body), reel: self.reel.clone(), reads_on: false, ..*self };
        let read = async move {
            let mut bytes = 0;
            while bytes < UNREAD_BYTES
                && let Some(Ok(frame)) = rest.frame().await
            {
                bytes += frame.data_ref().map_or(0, Bytes::len);
                rest.reads_on = false;
            }
        };
        let reader = runtime.spawn(async { _ = timeout(UNREAD_TIME, read).await });
        let readers = &mut self.reel.state.lock().readers;
        readers.retain(|reader| !reader.is_finished());
        readers.push(reader);
    }
}
