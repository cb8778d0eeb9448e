//! A run of `wasi:http/incoming-handler`, from a buffered request to a buffered response.

use std::{convert::Infallible, pin::pin};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, response::Parts, uri};
use http_body_util::{BodyExt, Full};
use tokio::{sync::oneshot, task::coop::unconstrained};
use wasmtime::Store;
use wasmtime_wasi_http::{
    WasiBody, WasiHttpView,
    p2::bindings::http::types::{ErrorCode, Scheme},
};
use wharfie_model::{
    BadInput,
    attempt::Outcome,
    job::Body,
    limits::{REPLY_BYTES, show_bytes},
};

use crate::{
    budget::Account,
    ending::Stop,
    guest::Guest,
    program::Program,
    run::{Bounds, TaskRun, conclude},
    slots::Slot,
    ticker::Ticker,
};

/// A response up to this size is not charged to the node's budget while it grows.
const LIGHT_RESPONSE: usize = 64 << 10;

type Head = oneshot::Receiver<Result<Response<WasiBody>, ErrorCode>>;

/// If the guest answers, the outcome is `Done` with the response's body, and its head comes beside.
pub(crate) async fn run(
    ticker: &Ticker,
    slot: &Slot,
    program: &Program,
    mut store: Store<Guest>,
    request: Request<Bytes>,
    account: Account,
) -> (TaskRun, Option<Parts>) {
    let bounds = Bounds::of(store.data());
    let (sender, receiver) = oneshot::channel();
    let handle = async {
        let scheme = if request.uri().scheme() == Some(&uri::Scheme::HTTPS) { Scheme::Https } else { Scheme::Http };
        let mut view = store.data_mut().http();
        let request = view.new_incoming_request(scheme, request.map(Full::new))?;
        let outparam = view.new_response_outparam(sender)?;
        let instance = program.handler()?.instantiate_async(&mut store).await?;
        instance.wasi_http_incoming_handler().call_handle(&mut store, request, outparam).await
    };
    let call = async {
        let mut collecting = pin!(collect(receiver, account).fuse());
        let mut response = None;
        // A guest that writes more than a buffer waits for it to be taken.
        let meanwhile = async {
            response = Some(collecting.as_mut().await?);
            std::future::pending::<Result<Infallible, Stop>>().await
        };
        tokio::select! {
            biased;
            handled = handle => handled?,
            Err(stop) = meanwhile => return Err(stop.into()),
        }
        let unfinished = || Ok(Err("the handler returned before it had set its response and finished the body".into()));
        Ok(response.map(Ok).or_else(|| unconstrained(collecting).now_or_never()).unwrap_or_else(unfinished)?)
    };
    let mut head = None;
    let answer = bounds.drive(ticker, pin!(call)).await.map(|response| match response {
        Ok((parts, bytes)) => {
            head = Some(parts);
            Outcome::Done(Body::json(bytes))
        }
        Err(cause) => Outcome::Retry(cause),
    });
    (conclude(store, answer, slot), head)
}

/// The outer error stops the guest. The inner one waits for it to end, since a trap says more.
async fn collect(head: Head, mut account: Account) -> Result<Result<(Parts, Vec<u8>), String>, Stop> {
    let (parts, mut body) = match head.await {
        Ok(Ok(response)) => response.into_parts(),
        Ok(Err(code)) => return Ok(Err(format!("the handler answered with the error {code:?}"))),
        Err(_) => return Ok(Err("the handler dropped its `response-outparam` and set no response".into())),
    };
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else {
            return Ok(Err("the handler did not finish its response's body, or not at its Content-Length".into()));
        };
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        if bytes.len() > REPLY_BYTES {
            return Err(Stop::Total(BadInput::TooLarge(format!(
                "the response is past the limit of {}; write it to a blob, and answer with the blob's id",
                show_bytes(REPLY_BYTES)
            ))));
        } else if bytes.len() > LIGHT_RESPONSE {
            account.cover(bytes.capacity())?;
        }
    }
    Ok(Ok((parts, bytes)))
}
