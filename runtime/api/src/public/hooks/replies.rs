//! Reply hooks: the request as the guest sees it, and its response as the caller does.

mod fence;
mod outbox;

use axum::{
    body::Body,
    http::{
        Extensions, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header, request::Parts,
        uri::PathAndQuery,
    },
    response::Response,
};
use bytes::Bytes;
use wharfie_engine::{Error, Reply, ReplyFailure, model::change::Refusal};

pub use self::outbox::Outbox;
use super::{
    Visit,
    mishap::Mishap,
    origin::{Origin, whole_target},
    split_path,
};
use crate::problem::Problem;

/// The part of the caller's path that the guest does not see.
const PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");

pub(super) async fn answer(visit: Visit<'_>, mut head: Parts, body: Bytes) -> Result<Response, Mishap> {
    let Visit { lobby, endpoint } = visit;
    if !lobby.outbox.has_room_for(&endpoint.worker) {
        return Err(Mishap::unavailable("too many large responses are waiting for slow callers".into()));
    }
    let is_head = head.method == Method::HEAD;
    let origin = Origin::of(lobby.public_url.as_ref(), &head).map_err(Problem::invalid)?;
    fence::request(&mut head.headers);
    readdress(&mut head, origin).map_err(|_| Problem::invalid("the request's path is not valid"))?;

    let Reply { answer, logs } = lobby.engine.hooks.reply(endpoint, Request::from_parts(head, body)).await;
    let (mut head, body) = match answer {
        Ok(response) => response.into_parts(),
        Err(ReplyFailure::Guest(reason)) => return Ok(visit.turn_away(Mishap::failed(reason), logs)),
        Err(ReplyFailure::OverQuota(excess)) => {
            return Ok(visit.turn_away(Error::from(Refusal::OverQuota(excess)).into(), logs));
        }
        Err(ReplyFailure::Unavailable { cause, retry_in }) => {
            let mut response = visit.turn_away(Mishap::unavailable(cause), logs);
            response.headers_mut().extend(retry_in.map(|wait| (header::RETRY_AFTER, (wait.as_secs() + 1).into())));
            return Ok(response);
        }
    };
    if head.status.is_server_error() {
        visit.note(head.status, Some("the handler answered with an error, so nothing was committed".into()), logs);
    } else if !logs.is_empty() {
        visit.note(head.status, None, logs);
    }

    fence::response(&mut head.headers);
    let declared = head.headers.remove(header::CONTENT_LENGTH);
    let body = if matches!(head.status, StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT | StatusCode::NOT_MODIFIED) {
        Body::empty()
    } else if is_head && body.is_empty() {
        // The length is that of the body that a GET would have, which only the guest can know.
        let is_number = |length: &HeaderValue| length.to_str().is_ok_and(|length| length.parse::<u64>().is_ok());
        head.headers.extend(declared.filter(is_number).map(|length| (header::CONTENT_LENGTH, length)));
        Body::from_stream(futures_util::stream::empty::<std::io::Result<Bytes>>())
    } else {
        lobby.outbox.hold(&endpoint.worker, body).into()
    };
    Ok(Response::from_parts(head, body))
}

/// Leaves only what follows the hook's own path, and puts the rest in a header.
fn readdress(head: &mut Parts, Origin { scheme, authority, mut prefix }: Origin) -> axum::http::Result<()> {
    let (whole, (_, _, rest)) = (whole_target(head).path(), split_path(head.uri.path()));
    prefix.push_str(whole.strip_suffix(rest).unwrap_or(whole));
    let target = match (if rest.is_empty() { "/" } else { rest }, head.uri.query()) {
        ("/", None) => PathAndQuery::from_static("/"),
        (path, None) => path.try_into()?,
        (path, Some(query)) => [path, "?", query].concat().try_into()?,
    };
    head.uri = Uri::builder().scheme(scheme).authority(authority).path_and_query(target).build()?;
    head.headers.insert(PREFIX, prefix.try_into()?);
    // The request is cloned for each run.
    head.extensions = Extensions::new();
    Ok(())
}
