//! The `[upstreams.NAME]` sections.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::{Size, fault::Fault};
use crate::{
    name::Name,
    secret::Template,
    time::Period,
    upstream::{Basic, HttpUpstream, OAuth, SqlUpstream, Upstream},
};

const TIMEOUT: Period = Period::seconds(60);
const MAX_RESPONSE: Size = Size(1 << 30);
const CONNECTIONS: u32 = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UpstreamSection {
    url: Option<Spanned<Template>>,
    postgres: Option<Spanned<Template>>,
    #[serde(default)]
    headers: BTreeMap<Spanned<String>, Template>,
    #[serde(default)]
    query: BTreeMap<String, Template>,
    basic: Option<Basic>,
    oauth: Option<OAuth>,
    timeout: Option<Spanned<Period>>,
    max_response: Option<Size>,
    connections: Option<Spanned<u32>>,
}

pub(super) fn check(name: &Name, section: Spanned<UpstreamSection>) -> Result<Upstream, Fault> {
    let (span, section) = (section.span(), section.into_inner());
    let timeout = section.timeout.map_or(TIMEOUT, Spanned::into_inner).0;
    match (section.url, section.postgres) {
        (Some(url), None) => {
            let headers = section.headers.into_iter().map(|(header, value)| match header.get_ref().parse() {
                Ok(header) => Ok((header, value)),
                Err(_) => Err(Fault::new("this is not a header's name", header.span(), "use letters, digits and `-`")),
            });
            Ok(Upstream::Http(Box::new(HttpUpstream {
                url: url.into_inner(),
                headers: headers.collect::<Result<_, _>>()?,
                query: section.query,
                basic: section.basic,
                oauth: section.oauth,
                timeout,
                max_response: section.max_response.unwrap_or(MAX_RESPONSE).0,
            })))
        }
        (None, Some(url)) => {
            let connections = section.connections.map_or(CONNECTIONS, Spanned::into_inner);
            Ok(Upstream::Postgres(SqlUpstream { url: url.into_inner(), connections, timeout }))
        }
        _ => {
            let help = "give one of url = \"https://api.example.com\" and postgres = \"{{secrets.DATABASE_URL}}\"";
            Err(Fault::new(format!("upstream \"{name}\" needs either `url` or `postgres`"), span, help))
        }
    }
}
