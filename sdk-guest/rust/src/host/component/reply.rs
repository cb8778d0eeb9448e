//! The export `wasi:http/incoming-handler`, which `#[reply]` puts in the user's own crate.
//!
//! An instance serves one request, so the request's resources are left for the host to free with it:
//! dropping each would cost a call.

use std::mem::ManuallyDrop;

use wasip2::http::types::{IncomingRequest, Method, OutgoingBody, OutgoingResponse, ResponseOutparam};

use super::{
    Host,
    streams::{self, from_fields, to_fields},
};
use crate::{Context, Error, Request, Response, Result, reply::ReplyHandler};

/// Exports `$handler`.
#[doc(hidden)]
#[macro_export]
macro_rules! __export_reply {
    ($handler:expr) => {
        const _: () = {
            use $crate::__private::wasip2 as __wasip2;

            struct __Reply;

            impl __wasip2::exports::http::incoming_handler::Guest for __Reply {
                fn handle(
                    request: __wasip2::http::types::IncomingRequest,
                    out: __wasip2::http::types::ResponseOutparam,
                ) {
                    $crate::__private::serve(request, out, $handler);
                }
            }

    __wasip2::http::proxy::export!(__Reply with_types_in __wasip2);
        };
    };
}

pub(crate) struct RequestHead(ManuallyDrop<IncomingRequest>);

impl RequestHead {
    pub(crate) fn method(&self) -> String {
        let name = match self.0.method() {
            Method::Get => "GET",
            Method::Head => "HEAD",
            Method::Post => "POST",
            Method::Put => "PUT",
            Method::Delete => "DELETE",
            Method::Connect => "CONNECT",
            Method::Options => "OPTIONS",
            Method::Trace => "TRACE",
            Method::Patch => "PATCH",
            Method::Other(name) => return name,
        };
        name.into()
    }

    pub(crate) fn target(&self) -> String {
        self.0.path_with_query().unwrap_or_else(|| "/".into())
    }

    pub(crate) fn headers(&self) -> Vec<(String, String)> {
        from_fields(&self.0.headers())
    }
}

/// Has `handler` answer one request.
#[inline]
pub fn serve(request: IncomingRequest, out: ResponseOutparam, handler: ReplyHandler) {
    let context = Context { host: Host { queue: String::new() } };
    let head = RequestHead(ManuallyDrop::new(request));
    let body = read_body(&head.0).ok_or_else(|| Error::Retry("the request's body could not be read".into()));
    let answer = body.and_then(|body| handler(&context, Request { head, body })).and_then(prepare);
    // Where this gives up, the host finds no whole response and fails the request itself.
    if let Ok((head, body)) = answer.or_else(|error| prepare(Response::for_error(&context, error))) {
        send(out, head, &body);
    }
}

fn read_body(request: &IncomingRequest) -> Option<Vec<u8>> {
    let body = ManuallyDrop::new(request.consume().ok()?);
    let stream = ManuallyDrop::new(body.stream().ok()?);
    let mut bytes = streams::next(&stream).ok()?;
    let mut has_ended = bytes.is_empty();
    while !has_ended {
        let piece = streams::next(&stream).ok()?;
        has_ended = piece.is_empty();
        bytes.extend_from_slice(&piece);
    }
    Some(bytes)
}

fn prepare(Response { status, headers, body }: Response) -> Result<(OutgoingResponse, Vec<u8>)> {
    let head =
        OutgoingResponse::new(to_fields(headers).map_err(|cause| Error::Fatal(format!("cannot reply: {cause}")))?);
    if status != 200 {
        head.set_status_code(status).map_err(|()| Error::Fatal(format!("cannot reply: {status} is not a status")))?;
    }
    Ok((head, body))
}

fn send(out: ResponseOutparam, head: OutgoingResponse, bytes: &[u8]) -> Option<()> {
    let body = if bytes.is_empty() { None } else { Some(head.body().ok()?) };
    ResponseOutparam::set(out, Ok(head));
    let body = body?;
    streams::write(&body.write().ok()?, bytes).ok()?;
    OutgoingBody::finish(body, None).ok()
}
