//! A response's body, within its limits. It holds the connection, and gives it back when it ends or is dropped.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{Response, header::CONTENT_TYPE};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::{
    runtime::Handle,
    sync::OwnedSemaphorePermit,
    time::{Sleep, sleep, timeout},
};
use wharfie_model::upstream::CallError;

use super::{
    Peer,
    pool::{CLEARING, Connection, Pool},
    upload::{Progress, unless_silent},
};

/// Reading this much that nobody wants is cheaper than a new connection.
const DRAIN_BYTES: usize = 128 << 10;

/// A connection that a call is using.
pub(super) struct Loan {
    pub pool: Pool,
    pub connection: Connection,
    pub upload: Option<Arc<Progress>>,
    /// Counts it among those that a tenant is using.
    pub seat: Option<OwnedSemaphorePermit>,
}

pub(crate) struct Download {
    peer: Arc<Peer>,
    /// Absent once the body has ended or failed.
    open: Option<(Incoming, Loan)>,
    is_event_stream: bool,
    received: usize,
    patience: Duration,
    /// Runs only while the reader waits, so a slow guest is not taken for a silent upstream.
    silence: Option<Pin<Box<Sleep>>>,
}

impl Download {
    pub(super) fn begin(
        response: Response<Incoming>,
        loan: Loan,
        peer: Arc<Peer>,
        patience: Duration,
    ) -> Result<Response<Self>, CallError> {
        let (head, body) = response.into_parts();
        if body.size_hint().lower() > peer.max_response as u64 {
            return Err(peer.too_large());
        }
        let content_type = head.headers.get(CONTENT_TYPE);
        let is_event_stream = content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let is_empty = body.is_end_stream();
        let mut download =
            Self { peer, open: Some((body, loan)), is_event_stream, received: 0, patience, silence: None };
        if is_empty {
            download.finish();
        }
        Ok(Response::from_parts(head, download))
    }

    fn finish(&mut self) {
        if let Some((_, loan)) = self.open.take() {
            loan.give_back(&self.peer);
        }
    }

    fn fail<T>(&mut self, error: CallError) -> Poll<Option<Result<T, CallError>>> {
        self.open = None;
        Poll::Ready(Some(Err(error)))
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = CallError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, CallError>>> {
        let this = self.get_mut();
        let Some((body, _)) = &mut this.open else { return Poll::Ready(None) };
        let Poll::Ready(next) = Pin::new(&mut *body).poll_frame(cx) else {
            ready!(this.silence.get_or_insert_with(|| Box::pin(sleep(this.patience))).as_mut().poll(cx));
            return this.fail(this.peer.silent(this.patience, "in the middle of its response"));
        };
        this.silence = None;
        let frame = match next.transpose() {
            Ok(frame) => frame,
            Err(error) => return this.fail(this.peer.broken(&error)),
        };
        let data = frame.as_ref().and_then(Frame::data_ref);
        this.received += data.map_or(0, Bytes::len);
        if this.received > this.peer.max_response {
            return this.fail(this.peer.too_large());
        }
        if data.is_none() || body.is_end_stream() {
            this.finish();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.open.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.open.as_ref().map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let Some((body, loan)) = self.open.take() else { return };
        if self.is_event_stream || body.size_hint().lower() > DRAIN_BYTES as u64 || Handle::try_current().is_err() {
            return;
        }
        let connection = loan.connection.task.clone();
        tokio::spawn(async move {
            if !matches!(timeout(CLEARING, Limited::new(body, DRAIN_BYTES).collect()).await, Ok(Ok(_))) {
                connection.abort();
            }
        });
        loan.give_back(&self.peer);
    }
}

impl Loan {
    fn give_back(self, peer: &Arc<Peer>) {
        let Self { pool, mut connection, upload, seat } = self;
        let Some(upload) = upload.filter(|upload| !upload.is_over()) else {
            return pool.put(&peer.endpoint, connection);
        };
        // The upstream has answered early, and may still want the rest.
        let peer = peer.clone();
        tokio::spawn(async move {
            if let Some(Ok(())) = unless_silent(peer.timeout, Some(&upload), connection.sender.ready()).await {
                pool.put(&peer.endpoint, connection);
            }
            drop(seat);
        });
    }
}
