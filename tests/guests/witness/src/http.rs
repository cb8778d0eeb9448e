//! `wasi:http`, in both directions.

use wasip2::http::{
    outgoing_handler,
    types::{ErrorCode, Fields, IncomingRequest, OutgoingBody, OutgoingRequest, OutgoingResponse, ResponseOutparam},
};

use crate::{Witness, wharfie::worker::calls};

wasip2::http::proxy::export!(Witness);

impl wasip2::exports::http::incoming_handler::Guest for Witness {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let response = OutgoingResponse::new(Fields::new());
        let body = response.body().unwrap();
        ResponseOutparam::set(out, Ok(response));
        body.write().unwrap().blocking_write_and_flush(request.path_with_query().unwrap().as_bytes()).unwrap();
        OutgoingBody::finish(body, None).unwrap();
    }
}

pub fn call() -> Vec<String> {
    let (status, is_refused) = (status_of("api.upstream").unwrap(), status_of("undeclared.upstream").is_err());
    vec![format!("{status} {is_refused} {}", calls::last_failure().is_some())]
}

fn status_of(host: &str) -> Result<u16, ErrorCode> {
    let request = OutgoingRequest::new(Fields::new());
    request.set_authority(Some(host)).unwrap();
    request.set_path_with_query(Some("/")).unwrap();
    let pending = outgoing_handler::handle(request, None)?;
    pending.subscribe().block();
    Ok(pending.get().unwrap().unwrap()?.status())
}
