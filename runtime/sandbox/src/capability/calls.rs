//! Carries a guest's `wasi:http` requests to the host, and the host's words on a failure back.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};
use wharfie_model::{
    attempt::LogLevel,
    limits::OPEN_CALLS,
    upstream::{CallError, CallFault, Timeouts},
};

use super::{log::Log, wharfie::worker::calls};
use crate::{guest::Guest, host::Host};

/// What one attempt's calls share. Each runs as a task of its own.
pub struct Calls {
    host: Arc<dyn Host>,
    log: Log,
    halt: Arc<Notify>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The hosts of the calls that are open.
    open: Vec<String>,
    last_failure: Option<String>,
    has_ended: bool,
}

/// One call, from its request until its response's body is dropped.
struct Open {
    calls: Arc<Calls>,
    host: String,
}

impl Calls {
    pub fn new(guest_host: Arc<dyn Host>, log: Log, halt: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { host: guest_host, log, halt, state: Mutex::default() })
    }

    /// Notes that the guest has ended, and gives the host of a call that it left open.
    pub fn end(&self) -> Option<String> {
        let mut state = self.state.lock();
        state.has_ended = true;
        state.open.last().cloned()
    }

    pub async fn send(
        self: Arc<Self>,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Response<WasiBody>, Error> {
        let open = self.open(request.uri().host().unwrap_or_default())?;
        let timeouts = Timeouts {
            connect: options.connect_timeout,
            first_byte: options.first_byte_timeout,
            between_bytes: options.between_bytes_timeout,
        };
        let request = request.map(|body| Outgoing { body, calls: self.clone() }.boxed_unsync());
        let Ok(answer) = self.host.outside().call(request, timeouts).await else {
            self.halt.notify_one();
            return std::future::pending().await;
        };
        let response = answer.map_err(|error| self.failed(error))?;
        Ok(response.map(|body| body.map_err(move |error| open.failed(error)).boxed_unsync()))
    }

    fn open(self: &Arc<Self>, host: &str) -> Result<Open, Error> {
        let mut state = self.state.lock();
        if state.open.len() >= OPEN_CALLS {
            drop(state);
            self.explain(format!(
                "the guest has the limit of {OPEN_CALLS} calls open; read or drop their responses first"
            ));
            return Err(Error::ConnectionLimitReached);
        }
        state.open.push(host.to_owned());
        Ok(Open { calls: self.clone(), host: host.to_owned() })
    }

    fn failed(&self, CallError { kind, message }: CallError) -> Error {
        self.explain(message.clone());
        match kind {
            CallFault::Denied => Error::HttpRequestDenied,
            CallFault::Prohibited => Error::DestinationIpProhibited,
            CallFault::Invalid => Error::InternalError(Some(message)),
            CallFault::Credentials => Error::ConfigurationError,
            CallFault::Dns => Error::DnsError { rcode: None, info_code: None },
            CallFault::Connect => Error::DestinationUnavailable,
            CallFault::Tls => Error::TlsProtocolError,
            CallFault::Timeout => Error::HttpResponseTimeout,
            CallFault::Broken => Error::HttpResponseIncomplete,
            CallFault::TooLarge => Error::HttpResponseBodySize(None),
        }
    }

    fn explain(&self, message: String) {
        self.log.add(self.host.now(), LogLevel::Warn, message.clone());
        self.state.lock().last_failure = Some(message);
    }
}

impl Open {
    fn failed(&self, error: CallError) -> Error {
        self.calls.failed(error)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let open = &mut self.calls.state.lock().open;
        if let Some(index) = open.iter().position(|host| *host == self.host) {
            open.swap_remove(index);
        }
    }
}

/// A request's body. The library ends it cleanly when the guest traps, which would pass part of a
/// body off as the whole.
struct Outgoing {
    body: WasiBody,
    calls: Arc<Calls>,
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = CallError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, CallError>>> {
        Poll::Ready(match ready!(Pin::new(&mut self.body).poll_frame(cx)) {
            Some(Ok(frame)) => Some(Ok(frame)),
            None if !self.calls.state.lock().has_ended => None,
            _ => {
                let message = "the guest did not finish the request's body, or not at its Content-Length".into();
                Some(Err(CallError { kind: CallFault::Invalid, message }))
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl calls::Host for Guest {
    fn last_failure(&mut self) -> wasmtime::Result<Option<String>> {
        Ok(self.http.calls().and_then(|calls| calls.state.lock().last_failure.clone()))
    }
}
