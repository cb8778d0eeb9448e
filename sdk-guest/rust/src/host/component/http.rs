//! Calls through `wasi:http/outgoing-handler`.

use std::{io::ErrorKind, time::Duration};

use wasip2::{
    http::{
        outgoing_handler,
        types::{
            ErrorCode, IncomingBody, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme, http_error_code,
        },
    },
    io::streams::InputStream,
};

use super::{
    Host,
    bindings::wharfie::worker::calls,
    streams::{self, from_fields, to_fields},
};
use crate::{
    Refusal,
    error::Cause,
    http::{Content, Outgoing, Received},
    pieces::PIECE_BYTES,
};

/// The stream is the body's child, so it is dropped first.
pub(crate) struct ResponseBody {
    stream: InputStream,
    _body: IncomingBody,
    /// A stream reports its failure once and then looks as if it had ended.
    failure: Option<Cause>,
}

impl ResponseBody {
    pub(crate) fn next(&mut self) -> Result<Vec<u8>, Cause> {
        if let Some(cause) = &self.failure {
            return Err(cause.clone());
        }
        streams::next(&self.stream).map_err(|error| {
            let code = http_error_code(&error).unwrap_or(ErrorCode::HttpResponseIncomplete);
            self.failure.insert(failed(code)).clone()
        })
    }
}

impl Host {
    pub(crate) fn send(&self, call: Outgoing) -> Result<Received, Cause> {
        let Outgoing { method, uri, headers, content, timeout } = call;
        let request = OutgoingRequest::new(to_fields(headers)?);
        if method != "GET" {
            request.set_method(&Method::Other(method.into())).map_err(refused("method"))?;
        }
        let scheme = if uri.scheme_str() == Some("http") { Scheme::Http } else { Scheme::Https };
        request.set_scheme(Some(&scheme)).map_err(refused("scheme"))?;
        request.set_authority(uri.authority().map(|authority| authority.as_str())).map_err(refused("host"))?;
        let target = uri.query().map_or_else(|| uri.path().into(), |query| format!("{}?{query}", uri.path()));
        request.set_path_with_query(Some(&target)).map_err(refused("path or query"))?;

        let content = content.map(|content| Ok((request.body()?, content))).transpose().map_err(refused("body"))?;
        let pending = outgoing_handler::handle(request, timeout.map(options))
            .map_err(|code| Cause::invalid(format!("the request is malformed: {code}")))?;
        if let Some((body, content)) = content {
            upload(body, content)?;
        }
        pending.subscribe().block();
        let response = pending.get().and_then(Result::ok).ok_or(()).map_err(refused("response"))?.map_err(failed)?;
        let headers = from_fields(&response.headers());
        let body = response.consume().map_err(refused("response"))?;
        let stream = body.stream().map_err(refused("response"))?;
        Ok(Received { status: response.status(), headers, body: ResponseBody { stream, _body: body, failure: None } })
    }
}

fn options(silence: Duration) -> RequestOptions {
    let (options, nanoseconds) = (RequestOptions::new(), Some(u64::try_from(silence.as_nanos()).unwrap_or(u64::MAX)));
    // These fail only on a host that has no time-outs.
    _ = options.set_connect_timeout(nanoseconds);
    _ = options.set_first_byte_timeout(nanoseconds);
    _ = options.set_between_bytes_timeout(nanoseconds);
    options
}

/// A write fails when the call has been refused or answered early, and then the response says why.
/// A body that is dropped unfinished breaks the request off, so a part never passes for the whole.
fn upload(body: OutgoingBody, content: Content) -> Result<(), Cause> {
    let stream = body.write().map_err(refused("body"))?;
    let wrong_length = || Cause::invalid("the body's source is not of the length that was given".into());
    let is_written = match content {
        Content::Bytes(bytes) => streams::write(&stream, &bytes).is_ok(),
        Content::Stream(mut source, mut left) => {
            let mut piece = vec![0; PIECE_BYTES];
            loop {
                let length = match source.read(&mut piece) {
                    Ok(0) if left.is_some_and(|left| left > 0) => return Err(wrong_length()),
                    Ok(0) => break true,
                    Ok(length) => length,
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) => return Err(Cause::unreadable_source(&error)),
                };
                left = left.map(|left| left.checked_sub(length as u64).ok_or_else(wrong_length)).transpose()?;
                if streams::write(&stream, &piece[..length]).is_err() {
                    break false;
                }
            }
        }
    };
    drop(stream);
    if is_written {
        _ = OutgoingBody::finish(body, None);
    }
    Ok(())
}

fn refused(part: &'static str) -> impl Fn(()) -> Cause {
    move |()| Cause::invalid(format!("the {part} is malformed or too long"))
}

#[cold]
fn failed(code: ErrorCode) -> Cause {
    let refusal = match code {
        ErrorCode::HttpRequestDenied | ErrorCode::DestinationIpProhibited | ErrorCode::ConfigurationError => {
            Refusal::Denied
        }
        ErrorCode::InternalError(Some(_)) => Refusal::Invalid,
        ErrorCode::HttpResponseBodySize(_) => Refusal::TooLarge,
        _ => Refusal::Other,
    };
    Cause::new(refusal, calls::last_failure().unwrap_or_else(|| code.to_string()))
}
