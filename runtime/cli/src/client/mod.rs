//! Calls the API, and turns whatever goes wrong into a message with a remedy.

pub mod download;
mod retry;
pub mod shapes;
mod target;

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Method, RequestBuilder, Response, StatusCode,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use wharfie_model::limits::PAGE_ENTRIES;

use self::shapes::{Hook, Problem};
pub use self::{
    retry::is_passing,
    target::{ClientOptions, Target},
};
use crate::{exit::Status, output::words};

const NOT_IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Enough for the slowest answer, which is to an upload that waits its turn to be compiled.
const ANSWER_TIME: Duration = Duration::from_secs(15 * 60);

/// A client of one server.
pub struct Client {
    http: reqwest::Client,
    target: Target,
}

/// A reply, both understood and as it was sent, which is what `--json` prints.
pub struct Reply<T> {
    pub value: T,
    pub sent: Box<RawValue>,
}

impl<T: DeserializeOwned> Reply<T> {
    pub fn read(sent: Box<RawValue>) -> Result<Self> {
        Ok(Self { value: understand(sent.get().as_bytes())?, sent })
    }
}

/// The entries of a listing.
pub struct Listing<T> {
    pub entries: Vec<Reply<T>>,
    /// Whether the limit left some out.
    pub has_more: bool,
}

#[derive(Deserialize)]
struct Page(HashMap<String, Box<RawValue>>);

impl Page {
    fn field<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        understand(self.0.get(name).map_or("null", |sent| sent.get()).as_bytes())
    }

    fn entries<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<Reply<T>>> {
        self.field::<Vec<_>>(name)?.into_iter().map(Reply::read).collect()
    }
}

/// The server's own word on why it did not do as asked.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    status: StatusCode,
    detail: String,
}

impl Refusal {
    /// The HTTP status, if `error` is a refusal.
    pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
        error.downcast_ref::<Self>().map(|refusal| refusal.status)
    }
}

/// No connection was made to this URL, so the request had no effect.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach a server at {0}")]
struct NotSent(String);

impl Client {
    pub fn new(target: Target) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(token) = &target.token {
            let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
                .context("the token holds a line break or a control character; check --token or WHARFIE_TOKEN")?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("wharfie/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIME)
            .timeout(ANSWER_TIME);
        if target.url.scheme() == "http" {
            // Reading the system's certificates takes time, and fails in an image that has none.
            http = http.tls_certs_only([]);
        } else if let Some(authorities) = &target.authorities {
            http = http.tls_certs_only(authorities.clone());
        }
        let host = target.url.host_str().unwrap_or_default();
        if let Some(address) = target.pinned {
            http = http.resolve(host, address);
        }
        if target.pinned.is_some() || matches!(host, "127.0.0.1" | "[::1]" | "localhost") {
            http = http.no_proxy();
        }
        Ok(Self { http: http.build().context("cannot set up the HTTP client")?, target })
    }

    /// The server's URL, with no closing slash.
    pub fn url(&self) -> &str {
        self.target.url.as_str().trim_end_matches('/')
    }

    /// Where a hook's callers reach it.
    pub fn url_of(&self, hook: &Hook) -> String {
        hook.url.clone().unwrap_or_else(|| format!("{}{}", self.url(), hook.path))
    }

    /// A request for the path under `/v1` that has these segments, which may hold any character.
    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let namespace = self.target.namespace.iter().flat_map(|namespace| ["ns", namespace]);
        // `Url`'s own way to add a segment drops tabs and line breaks, and so would name another key.
        let segments = namespace.chain(["v1"]).chain(segments.iter().copied());
        let path = words::joined(segments.map(|segment| utf8_percent_encode(segment, NOT_IN_SEGMENT)), "/");
        self.http.request(method, format!("{}/{path}", self.url()))
    }

    pub fn get(&self, segments: &[&str]) -> RequestBuilder {
        self.request(Method::GET, segments)
    }

    /// Sends a request whose reply is JSON.
    pub async fn read<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<Reply<T>> {
        Reply::read(understand(&self.send(request).await?)?)
    }

    /// Gives nothing if the server has no such thing.
    pub async fn find<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<Option<T>> {
        match self.read(self.get(segments)).await {
            Err(error) if Refusal::status_of(&error) == Some(StatusCode::NOT_FOUND) => Ok(None),
            found => Ok(Some(found?.value)),
        }
    }

    /// The entries in `field` of a listing that has no pages.
    pub async fn list_whole<T: DeserializeOwned>(&self, segments: &[&str], field: &str) -> Result<Listing<T>> {
        let page: Page = understand(&self.send(self.get(segments)).await?)?;
        Ok(Listing { entries: page.entries(field)?, has_more: false })
    }

    /// Follows a listing's pages for up to `most` of the entries in `field`.
    pub async fn list<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        filter: &impl Serialize,
        field: &str,
        most: usize,
    ) -> Result<Listing<T>> {
        let (mut entries, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let limit = (most - entries.len()).min(PAGE_ENTRIES);
            let request = self.get(segments).query(filter).query(&[("limit", limit)]).query(&[("cursor", &cursor)]);
            let page: Page = understand(&self.send(request).await?)?;
            entries.extend(page.entries(field)?);
            cursor = page.field("next")?;
            if cursor.is_none() || entries.len() >= most {
                return Ok(Listing { entries, has_more: cursor.is_some() });
            }
        }
    }

    /// Sends a request, and gives the body of a successful reply.
    pub async fn send(&self, request: RequestBuilder) -> Result<Bytes> {
        self.open(request).await?.bytes().await.map_err(|error| self.unanswered(error))
    }

    /// Sends a request, and gives a successful reply whose body is yet to be read.
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.unanswered(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.bytes().await.map_err(|error| self.unanswered(error))?;
        let url = self.url();
        match serde_json::from_slice::<Problem>(&body) {
            _ if status == StatusCode::UNAUTHORIZED && self.target.token.is_none() => bail!(
                "the server at {url} needs a token; set WHARFIE_TOKEN to its WHARFIE_ADMIN_TOKEN, \
                 or to the text of admin-token in its data folder"
            ),
            Ok(problem) => bail!(Refusal { status, detail: problem.detail }),
            // A proxy answers for a server that is down.
            Err(_) if status.is_server_error() => Err(Status::Unreachable.because(format!("{url} answered {status}"))),
            Err(_) => bail!("{url} answered {status}, and not as Wharfie does; check --url or WHARFIE_URL"),
        }
    }

    fn unanswered(&self, error: reqwest::Error) -> anyhow::Error {
        let (url, is_connect, is_builder) = (self.url(), error.is_connect(), error.is_builder());
        let cause = anyhow::Error::new(error).root_cause().to_string();
        if is_builder {
            return anyhow!("cannot make the request: {cause}");
        }
        if is_connect && cause.contains("certificate") {
            return anyhow!("cannot trust {url}: {cause}; name its authority with --ca-cert or WHARFIE_CA_CERT");
        }
        if is_connect {
            let remedy = "start one with `wharfie serve`, or name another with --url or WHARFIE_URL";
            return Status::Unreachable.because(format!("{cause}; {remedy}")).context(NotSent(url.to_owned()));
        }
        Status::Unreachable
            .because(format!("lost the connection to {url}: {cause}; the request may or may not have taken effect"))
    }
}

/// Reads a reply's JSON.
pub fn understand<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        anyhow!("cannot read the server's reply ({error}); check that the URL leads to Wharfie, of this release")
    })
}
