//! Takes what a request was verified by out of it, so that no job, log or guest holds it.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header, request::Parts};
use wharfie_model::{
    hook::{Scheme, TokenPlace, Verify},
    token::appears_in,
};

use super::{token, verify::signature_headers};
use crate::{
    Tokens,
    problem::{Problem, Result},
};

/// Where Wharfie's own routes take a token: the API's header, and that of Conductor's clients.
static TOKEN_HEADERS: [HeaderName; 2] = [header::AUTHORIZATION, HeaderName::from_static("x-authorization")];

/// Takes out Wharfie's tokens, which a client may well send to every path of the server. Those that
/// Wharfie makes are told by their form, in any header, so one that this node has yet to hear of goes too.
pub fn own_tokens(headers: &mut HeaderMap, tokens: &Tokens) {
    let holds_token = |(name, value): &(&HeaderName, &HeaderValue)| {
        let mut words = value.as_bytes().split(|byte| b" \t,".contains(byte));
        appears_in(value.as_bytes()) || TOKEN_HEADERS.contains(name) && words.any(|word| tokens.is_chosen(word))
    };
    for name in Vec::from_iter(headers.iter().filter(holds_token).map(|(name, _)| name.clone())) {
        headers.remove(name);
    }
}

pub fn credentials(head: &mut Parts, verify: &Verify) -> Result<()> {
    let headers = &mut head.headers;
    let place = match verify {
        // The guest may be doing the check itself.
        Verify::None => return Ok(()),
        Verify::Jwt(_, place) | Verify::Secret { scheme: Scheme::Token(place), .. } => Some(place),
        Verify::Secret { scheme, .. } => {
            signature_headers(scheme).iter().for_each(|name| _ = headers.remove(*name));
            match scheme {
                Scheme::Hmac(hmac) => _ = headers.remove(&hmac.header),
                // These senders add an older credential beside the one that is checked.
                Scheme::Github | Scheme::Meta { .. } => _ = headers.remove("x-hub-signature"),
                Scheme::Standard => _ = headers.remove("x-gitlab-token"),
                _ => {}
            }
            None
        }
    };
    headers.remove(header::AUTHORIZATION);
    if let Some(TokenPlace::Header(name)) = place {
        headers.remove(name);
    }
    place.and_then(token::parameter_name).map_or(Ok(()), |name| remove_parameter(head, name))
}

fn remove_parameter(head: &mut Parts, name: &str) -> Result<()> {
    let pairs = head.uri.query().unwrap_or_default().split('&');
    let (removed, kept): (Vec<_>, Vec<_>) = pairs.partition(|pair| token::value_in(pair, name).is_some());
    if removed.is_empty() {
        return Ok(());
    }
    // Some proxies repeat the whole URL in a header.
    let marks = [format!("?{name}="), format!("&{name}=")];
    let holds_it = |value: &[u8]| marks.iter().any(|mark| String::from_utf8_lossy(value).contains(mark));
    let repeats = head.headers.iter().filter(|(_, value)| holds_it(value.as_bytes())).map(|(name, _)| name.clone());
    for name in Vec::from_iter(repeats) {
        head.headers.remove(name);
    }
    let mark = if kept.is_empty() { "" } else { "?" };
    head.uri = [head.uri.path(), mark, &kept.join("&")].concat().parse().map_err(Problem::internal)?;
    Ok(())
}
