//! Calls the API in process, as the visitor.

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{Extensions, HeaderMap, HeaderValue, Request, StatusCode, header, request::Parts},
    response::Response,
};
use bytes::Bytes;
use serde::{Deserialize, de::DeserializeOwned};
use tower::ServiceExt;

use crate::{Site, links, shapes::Listing};

/// What the API reads to tell where a request came from, and how.
const PASSED_ON: [&str; 4] = ["host", "forwarded", "x-forwarded-for", "x-forwarded-proto"];
/// How many of the API's largest pages are read for a whole list.
const MOST_PAGES: usize = 5;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// Why a page cannot be shown, or an action was not done.
#[derive(Clone, Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into() }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    fn unreadable(cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the API's reply cannot be read: {cause}; report this"))
    }
}

/// For a part that a page can do without: nothing, if it is beyond the token or is not there.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Problem { status: StatusCode::FORBIDDEN | StatusCode::NOT_FOUND, .. }) => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Clone)]
pub struct Client {
    router: Router,
    headers: HeaderMap,
    connection: Extensions,
    prefix: String,
}

impl Client {
    /// One that calls with `token`, from where the request `head` came.
    pub fn new(site: &Site, head: &Parts, token: &str) -> Result<Self> {
        let mut headers = HeaderMap::new();
        for name in PASSED_ON {
            head.headers.get_all(name).iter().for_each(|value| _ = headers.append(name, value.clone()));
        }
        if site.is_tls {
            headers.insert("x-forwarded-proto", HeaderValue::from_static("https"));
        }
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Problem::new(StatusCode::UNAUTHORIZED, "the token holds a control character"))?;
        bearer.set_sensitive(true);
        headers.insert(header::AUTHORIZATION, bearer);
        let connection = (site.connection_of)(&head.extensions);
        Ok(Self { router: site.api.clone(), headers, connection, prefix: String::new() })
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { prefix: format!("/ns/{}", links::segment(namespace)), ..self }
    }

    /// Gives the reply if it is a success. A body comes with its content type.
    pub async fn send(&self, method: &str, target: &str, body: Option<(&str, Body)>) -> Result<Response> {
        let mut request = Request::builder().method(method).uri(format!("{}{target}", self.prefix));
        let mut content = Body::empty();
        if let Some((content_type, body)) = body {
            (request, content) = (request.header(header::CONTENT_TYPE, content_type), body);
        }
        let request = request.body(content);
        let mut request = request.map_err(|error| Problem::invalid(format!("that cannot be asked for: {error}")))?;
        request.headers_mut().extend(self.headers.clone());
        *request.extensions_mut() = self.connection.clone();
        let Ok(reply) = self.router.clone().oneshot(request).await;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        #[derive(Deserialize)]
        struct Document {
            detail: String,
        }
        Err(Problem::new(status, json_of::<Document>(reply).await?.detail))
    }

    /// Empty values in `query` are left out.
    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        json_of(self.send("GET", &links::with_query(path, query), None).await?).await
    }

    /// The items of one page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        Ok(self.get::<Listing<T>>(path, query).await?.items)
    }

    /// The items of a whole list, up to 5,000.
    pub async fn all<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        for _ in 0..MOST_PAGES {
            let page: Listing<T> = self.get(path, &[("limit", "1000"), ("cursor", &cursor)]).await?;
            items.extend(page.items);
            let Some(next) = page.next else { break };
            cursor = next;
        }
        Ok(items)
    }
}

/// The API bounds its own replies.
pub async fn bytes_of(reply: Response) -> Result<Bytes> {
    to_bytes(reply.into_body(), usize::MAX).await.map_err(Problem::unreadable)
}

pub async fn json_of<T: DeserializeOwned>(reply: Response) -> Result<T> {
    serde_json::from_slice(&bytes_of(reply).await?).map_err(Problem::unreadable)
}
