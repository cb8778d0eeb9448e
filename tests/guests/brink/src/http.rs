//! Calls to the upstream `api`, and replies of an ordered length.

use std::fmt::Debug;

use wasip2::{
    http::{
        outgoing_handler,
        types::{
            Fields, IncomingRequest, IncomingResponse, OutgoingBody, OutgoingRequest, OutgoingResponse,
            ResponseOutparam,
        },
    },
    io::streams::StreamError,
};

use crate::{Brink, parse, wharfie::worker::calls};

wasip2::http::proxy::export!(Brink);

impl wasip2::exports::http::incoming_handler::Guest for Brink {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let target = request.path_with_query().unwrap_or_default();
        let mut left = parse(target.as_bytes()).map_or(0, |(_, amount)| amount);
        let response = OutgoingResponse::new(Fields::new());
        let body = response.body().unwrap();
        ResponseOutparam::set(out, Ok(response));
        let stream = body.write().unwrap();
        while left > 0 {
            stream.subscribe().block();
            let room = left.min(stream.check_write().unwrap() as usize);
            stream.write(&vec![0; room]).unwrap();
            left -= room;
        }
        drop(stream);
        OutgoingBody::finish(body, None).unwrap();
    }
}

/// Sends a request with a header whose value has `header_bytes`.
pub fn get(path: &str, header_bytes: usize) -> Result<IncomingResponse, String> {
    let request =
        OutgoingRequest::new(Fields::from_list(&[("h".into(), vec![b'x'; header_bytes])]).map_err(explained)?);
    request.set_authority(Some("api.upstream")).unwrap();
    request.set_path_with_query(Some(path)).unwrap();
    let pending = outgoing_handler::handle(request, None).map_err(explained)?;
    pending.subscribe().block();
    pending.get().unwrap().unwrap().map_err(explained)
}

pub fn drain(response: &IncomingResponse) -> Result<(), String> {
    let body = response.consume().unwrap();
    let stream = body.stream().unwrap();
    loop {
        match stream.blocking_skip(1 << 20) {
            Ok(_) => {}
            Err(StreamError::Closed) => return Ok(()),
            Err(error) => return Err(explained(error)),
        }
    }
}

fn explained(error: impl Debug) -> String {
    calls::last_failure().unwrap_or_else(|| format!("{error:?}"))
}
