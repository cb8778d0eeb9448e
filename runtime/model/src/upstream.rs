//! The outside services that a worker may call, as its manifest describes them.

use std::{collections::BTreeMap, time::Duration};

use http::HeaderName;
use serde::Deserialize;

use crate::{BadInput, destination::Destination, oauth::OAuth, secret::Template};

/// The longest that one `Retry-After` pauses an upstream.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Whether only the host sets this header: it frames the message or steers the connection.
pub fn is_host_owned(header: &HeaderName) -> bool {
    let name = header.as_str();
    name.starts_with("proxy-")
        || matches!(name, "host" | "content-length" | "transfer-encoding" | "te" | "trailer" | "expect")
        || matches!(name, "connection" | "keep-alive" | "upgrade" | "http2-settings")
}

/// An outside service.
#[derive(Clone, Debug, PartialEq)]
pub enum Upstream {
    /// It is called through `wasi:http`.
    Http(Box<HttpUpstream>),
    /// It is queried through `sql`.
    Postgres(SqlUpstream),
}

/// A service that speaks HTTP.
#[derive(Clone, Debug, PartialEq)]
pub struct HttpUpstream {
    /// The URL that calls must lie under. Its host may be a wildcard. With `server`, it is that name.
    pub url: Template,
    /// The operator's server that it stands for, which has its own URL and token.
    pub server: Option<toml::Spanned<String>>,
    /// Headers that the host sets on every call.
    pub headers: Vec<(HeaderName, Template)>,
    /// Query parameters that the host sets on every call.
    pub query: BTreeMap<String, Template>,
    /// A user and password for HTTP basic authentication.
    pub basic: Option<Basic>,
    /// How the host gets a bearer token for it.
    pub oauth: Option<OAuth>,
    /// How long it may stay silent.
    pub timeout: Duration,
    /// Bytes in one response's body.
    pub max_response: usize,
}

/// The credentials of HTTP basic authentication.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Basic {
    /// The user, for HTTP basic authentication.
    pub user: Template,
    /// That user's password.
    pub password: Template,
}

/// A PostgreSQL database of the user's own.
#[derive(Clone, Debug, PartialEq)]
pub struct SqlUpstream {
    /// Its connection URL.
    pub url: Template,
    /// How many connections each node keeps to it, at most.
    pub connections: u32,
    /// How long one statement may take.
    pub timeout: Duration,
}

impl Upstream {
    /// Its URL, as the manifest gives it.
    pub fn url(&self) -> &Template {
        match self {
            Self::Http(http) => &http.url,
            Self::Postgres(sql) => &sql.url,
        }
    }

    /// Checks a URL for it, the manifest's or an operator's. What secrets will fill in is checked when they do.
    pub fn check_url(&self, url: &Template) -> Result<(), BadInput> {
        match self {
            Self::Http(http) if http.server.is_some() => {
                Err(BadInput::Invalid("this upstream is a server from Wharfie's settings; change its URL there".into()))
            }
            Self::Http(http) => {
                url.as_plain().map_or_else(|| check_exact_url(url), |text| http.destination(text).map(drop))
            }
            Self::Postgres(_) => check_postgres_url(url),
        }
    }
}

/// What `url` has before its first secret.
fn plain_start(url: &Template) -> String {
    url.to_string().split("{{").next().unwrap_or_default().to_ascii_lowercase()
}

/// Whether a text that begins with `start` could be a URL of one of `schemes`.
fn may_have_scheme(start: &str, schemes: [&str; 2]) -> bool {
    schemes.iter().any(|scheme| start.starts_with(scheme) || scheme.starts_with(start))
}

/// Checks an HTTP URL that must name one host.
pub(crate) fn check_exact_url(url: &Template) -> Result<(), BadInput> {
    let start = plain_start(url);
    if let Some(text) = url.as_plain() {
        Destination::parse_exact(text).map(drop)
    } else if start.starts_with('*') || start.contains("://*") {
        Err(BadInput::Invalid("a URL with secrets must name one host, with no wildcard".into()))
    } else if !may_have_scheme(&start, ["https://", "http://"]) {
        Err(BadInput::Invalid("the URL must start with https:// or http://".into()))
    } else {
        Ok(())
    }
}

fn check_postgres_url(url: &Template) -> Result<(), BadInput> {
    let start = plain_start(url);
    if may_have_scheme(&start, ["postgres://", "postgresql://"])
        && url.as_plain().is_none_or(|text| text.contains("://") && url::Url::parse(text).is_ok())
    {
        return Ok(());
    }
    Err(BadInput::Invalid("this is not a PostgreSQL URL like postgres://user:password@host/database".into()))
}

impl HttpUpstream {
    /// Reads `url`, with its secrets filled in, as this upstream's.
    pub fn destination(&self, url: &str) -> Result<Destination, BadInput> {
        let destination = Destination::parse(url)?;
        let has_secrets = self.credentials().any(|text| text.as_plain().is_none());
        let has_authorization = self.headers.iter().any(|(header, _)| header == http::header::AUTHORIZATION);
        if destination.is_wildcard()
            && (has_secrets || has_authorization || self.basic.is_some() || self.oauth.is_some())
        {
            let cause =
                "a wildcard upstream takes no credentials or secrets, since a guest could send them to any host";
            return Err(BadInput::Invalid(cause.into()));
        }
        Ok(destination)
    }

    /// All that the host adds to a call, or uses to get a token for it.
    pub fn credentials(&self) -> impl Iterator<Item = &Template> {
        self.added_to_calls().chain(self.oauth.iter().flat_map(OAuth::templates))
    }

    /// Those of its credentials that its URL gets the use of. A token that comes of a customer's
    /// consent is that customer's, whichever client asked for it.
    pub fn conveyed_credentials(&self) -> impl Iterator<Item = &Template> {
        self.added_to_calls().chain(self.oauth.iter().filter(|oauth| !oauth.needs_consent()).flat_map(OAuth::templates))
    }

    fn added_to_calls(&self) -> impl Iterator<Item = &Template> {
        let basic = self.basic.iter().flat_map(|basic| [&basic.user, &basic.password]);
        self.headers.iter().map(|(_, value)| value).chain(self.query.values()).chain(basic)
    }
}

/// The body of a request to an upstream, or of its response.
pub type CallBody = http_body_util::combinators::UnsyncBoxBody<bytes::Bytes, CallError>;

/// A guest's own limits on one call, which can only shorten its upstream's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    /// For making a connection.
    pub connect: Option<Duration>,
    /// For the response's head.
    pub first_byte: Option<Duration>,
    /// For each piece of the response's body.
    pub between_bytes: Option<Duration>,
}

/// Why a call to an upstream, or the reading of its response, failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    /// What went wrong, for a program.
    pub kind: CallFault,
    /// The cause and the remedy. It holds no secret.
    pub message: String,
}

/// The kinds of failed calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallFault {
    /// The manifest does not allow the call.
    Denied,
    /// The host resolves to an address that the call may not reach.
    Prohibited,
    /// The request cannot be sent as it is.
    Invalid,
    /// A secret is missing or unusable, or no token could be had.
    Credentials,
    /// The host's name could not be resolved.
    Dns,
    /// No connection could be made.
    Connect,
    /// The TLS handshake failed.
    Tls,
    /// The upstream was silent for too long.
    Timeout,
    /// The connection broke, or the upstream does not speak HTTP.
    Broken,
    /// The response is past its limit.
    TooLarge,
}
