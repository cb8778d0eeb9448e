//! Tokens that a request carries as they are.

use std::borrow::Cow;

use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use wharfie_model::hook::TokenPlace;

use super::{fields::first_header, verify::mac};
use crate::caller::bearer_token;

/// Where RFC 6750, and so CloudEvents, puts a bearer token that is not in a header.
const ACCESS_TOKEN: &str = "access_token";

/// The query parameter that may hold the token.
pub fn parameter_name(place: &TokenPlace) -> Option<&str> {
    match place {
        TokenPlace::Bearer => Some(ACCESS_TOKEN),
        TokenPlace::Header(_) => None,
        TokenPlace::Query(name) => Some(name),
    }
}

/// The value in one `name=value` of a query, if that is its name.
pub fn value_in<'q>(pair: &'q str, name: &str) -> Option<&'q str> {
    pair.split_once('=').filter(|(found, _)| percent_decode_str(found).eq(name.bytes())).map(|(_, value)| value)
}

pub fn find<'h>(place: &TokenPlace, head: &'h Parts) -> Result<Cow<'h, [u8]>, String> {
    // Not read as a form: a `+` in a token that was pasted into a URL is no space.
    let in_query = |name| head.uri.query()?.split('&').find_map(|pair| value_in(pair, name));
    let in_query = |name| in_query(name).map(|value| Cow::from(percent_decode_str(value)));
    match place {
        TokenPlace::Header(name) => Ok(first_header(head, &[name.as_str()])?.as_bytes().into()),
        TokenPlace::Query(name) => in_query(name).ok_or_else(|| format!("the query has no parameter `{name}`")),
        TokenPlace::Bearer => {
            let token = bearer_token(&head.headers).map(Cow::from).or_else(|| in_query(ACCESS_TOKEN));
            token.ok_or_else(|| "the request has no bearer token".into())
        }
    }
}

pub fn check(place: &TokenPlace, head: &Parts, keys: &[&str]) -> Result<(), String> {
    if mac::is_key(&find(place, head)?, keys) { Ok(()) } else { Err("the token is not the hook's secret".into()) }
}
