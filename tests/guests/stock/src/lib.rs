//! A `wasi:http` component that knows nothing of Wharfie.
//!
//! It answers `METHOD PATH\nBODY`, where the path includes the query. On a path that ends in
//! `/fetch?URL` it gets that URL, and answers with the status or the error code.

#![cfg(target_arch = "wasm32")]

use std::io::{Read, Write};

use wasip2::http::{
    outgoing_handler,
    types::{
        ErrorCode, Fields, IncomingRequest, Method, OutgoingBody, OutgoingRequest, OutgoingResponse, ResponseOutparam,
        Scheme,
    },
};

struct Stock;

wasip2::http::proxy::export!(Stock);

impl wasip2::exports::http::incoming_handler::Guest for Stock {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let target = request.path_with_query().unwrap_or_default();
        let answer = match target.split_once("/fetch?") {
            Some((_, url)) => fetch(url).map_or_else(|code| format!("{code:?}"), |status| status.to_string()).into(),
            None => describe(&request, &target),
        };
        let headers = Fields::from_list(&[("content-type".into(), "text/plain".into())]).unwrap();
        let response = OutgoingResponse::new(headers);
        let body = response.body().unwrap();
        ResponseOutparam::set(out, Ok(response));
        body.write().unwrap().write_all(&answer).unwrap();
        OutgoingBody::finish(body, None).unwrap();
    }
}

fn describe(request: &IncomingRequest, target: &str) -> Vec<u8> {
    let method = match request.method() {
        Method::Other(name) => name,
        known => format!("{known:?}").trim_start_matches("Method::").to_uppercase(),
    };
    let mut answer = format!("{method} {target}\n").into_bytes();
    let body = request.consume().unwrap();
    body.stream().unwrap().read_to_end(&mut answer).unwrap();
    answer
}

fn fetch(url: &str) -> Result<u16, ErrorCode> {
    let (scheme, rest) = url.split_once("://").ok_or(ErrorCode::HttpRequestUriInvalid)?;
    let (authority, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
    let request = OutgoingRequest::new(Fields::new());
    request
        .set_scheme(Some(if scheme == "http" { &Scheme::Http } else { &Scheme::Https }))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some(path)))
        .map_err(|()| ErrorCode::HttpRequestUriInvalid)?;
    let pending = outgoing_handler::handle(request, None)?;
    pending.subscribe().block();
    Ok(pending.get().unwrap().unwrap()?.status())
}
