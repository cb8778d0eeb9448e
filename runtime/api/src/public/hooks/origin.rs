//! The address that a hook's caller used.

use std::{fmt, str::FromStr};

use axum::{
    extract::OriginalUri,
    http::{
        Uri,
        request::Parts,
        uri::{Authority, Scheme},
    },
};
use url::{Position, Url};
use wharfie_model::BadInput;

use super::fields::header_text;
use crate::server::OverTls;

/// All of a URL that comes before the server's own paths.
#[derive(Clone, Debug)]
pub struct Origin {
    pub(super) scheme: Scheme,
    pub(super) authority: Authority,
    /// The path that a proxy takes off, with no closing slash.
    pub(super) prefix: String,
}

impl Origin {
    /// The one that the operator has set, or else the one that the request claims.
    pub(crate) fn of(public_url: Option<&Self>, head: &Parts) -> Result<Self, String> {
        if let Some(set) = public_url {
            return Ok(set.clone());
        }
        let authority = head.uri.authority().cloned().or_else(|| header_text(head, "host")?.parse().ok());
        let authority = authority.ok_or("the request has no valid Host header")?;
        let is_secure =
            head.extensions.get::<OverTls>().is_some() || header_text(head, "x-forwarded-proto") == Some("https");
        Ok(Self { scheme: if is_secure { Scheme::HTTPS } else { Scheme::HTTP }, authority, prefix: String::new() })
    }

    pub(super) fn is_secure(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.prefix)
    }
}

impl FromStr for Origin {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let read = |url: Url| {
            let is_bare = url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
            Some(Self {
                scheme: url.scheme().parse().ok().filter(|_| is_bare && matches!(url.scheme(), "http" | "https"))?,
                authority: url[Position::BeforeHost..Position::AfterPort].parse().ok()?,
                prefix: url.path().trim_end_matches('/').to_owned(),
            })
        };
        Url::parse(text).ok().and_then(read).ok_or_else(|| {
            BadInput::Invalid("give an http or https URL with no user or query, like https://hooks.example.com".into())
        })
    }
}

/// The path and query as they arrived, with any `/ns/…` still on.
pub(super) fn whole_target(head: &Parts) -> &Uri {
    head.extensions.get::<OriginalUri>().map_or(&head.uri, |original| &original.0)
}
