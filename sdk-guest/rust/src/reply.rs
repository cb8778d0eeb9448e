//! A reply hook's request and response, and how a handler's return value becomes the response.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Body, Context, Error, IntoBody, Result,
    body::{from_form, parse_json},
    host::RequestHead,
    http::{find_header, set_header},
};

/// A request to a reply hook. The body is at hand; each other method asks the host.
pub struct Request {
    pub(crate) head: RequestHead,
    pub(crate) body: Vec<u8>,
}

impl Request {
    /// The method, such as `POST`.
    pub fn method(&self) -> String {
        self.head.method()
    }

    /// The path below the hook's own, or `/`, still percent-encoded.
    pub fn path(&self) -> String {
        let mut target = self.head.target();
        target.truncate(target.find('?').unwrap_or(target.len()));
        target
    }

    /// What follows the `?`, still percent-encoded.
    pub fn raw_query(&self) -> Option<String> {
        self.head.target().split_once('?').map(|(_, query)| query.into())
    }

    /// Reads the query into a struct, a map or a list of pairs. A failure is a 400.
    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        let query = self.raw_query().unwrap_or_default();
        from_form(query.as_bytes()).map_err(|fault| Error::BadRequest(format!("the query {fault}")))
    }

    /// The headers, with names in lower case.
    pub fn headers(&self) -> Vec<(String, String)> {
        self.head.headers()
    }

    /// The first value of the header `name`, in any case.
    pub fn header(&self, name: &str) -> Option<String> {
        find_header(&self.headers(), name).map(Into::into)
    }

    /// The body as it came.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Reads the body as JSON. A failure is a 400 that names the field at fault.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        parse_json(&self.body).map_err(|fault| Error::BadRequest(format!("the body {fault}")))
    }

    /// Reads the body as a URL-encoded form. A failure is a 400.
    pub fn form<T: DeserializeOwned>(&self) -> Result<T> {
        from_form(&self.body).map_err(|fault| Error::BadRequest(format!("the body {fault}")))
    }
}

/// A reply hook's answer. State writes and new jobs commit unless its status is 5xx.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The status, such as 200.
    pub status: u16,
    /// The headers. Push to it to repeat a name.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

impl Response {
    /// A response with no body.
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    /// A 200 with `value` as JSON.
    pub fn json(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        value.into_response()
    }

    /// A 200 with plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Body::new("text/plain; charset=utf-8", text.into()).into()
    }

    /// Sets the status.
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = status;
        self
    }

    /// Sets a header.
    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> Self {
        set_header(&mut self.headers, name, value.into());
        self
    }

    /// The first value of the header `name`, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }

    /// What the caller learns of `error`. Only a bad request's text is the caller's business.
    #[cold]
    pub(crate) fn for_error(context: &Context, error: Error) -> Self {
        match error {
            Error::BadRequest(text) => Self::text(text).with_status(400),
            Error::Snooze(delay) => {
                let seconds = delay.as_secs().saturating_add((delay.subsec_nanos() > 0).into());
                Self::text("try again later").with_status(503).with_header("retry-after", seconds.to_string())
            }
            Error::Retry(text) | Error::Fatal(text) | Error::Abandon(text) => {
                context.error(text);
                Self::text("the worker failed; its log has the cause").with_status(500)
            }
        }
    }
}

impl From<Body> for Response {
    fn from(body: Body) -> Self {
        Self { status: 200, headers: vec![("content-type".into(), body.content_type)], body: body.bytes }
    }
}

/// What a reply handler can take: a [`Request`], a [`Body`], or any `Deserialize` type as JSON.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a request",
    note = "add `#[derive(serde::Deserialize)]` to it, or take a `wharfie_sdk::Request`"
)]
pub trait FromRequest: Sized {
    /// Reads the request.
    fn from_request(request: Request) -> Result<Self>;
}

impl FromRequest for Request {
    fn from_request(request: Request) -> Result<Self> {
        Ok(request)
    }
}

impl FromRequest for Body {
    fn from_request(request: Request) -> Result<Self> {
        let content_type = request.header("content-type").unwrap_or_else(|| "application/octet-stream".into());
        Ok(Self { content_type, bytes: request.body })
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> FromRequest for T {
    fn from_request(request: Request) -> Result<Self> {
        request.json()
    }
}

/// What a reply handler can answer: a [`Response`], a [`Body`], or any `Serialize` type as JSON.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a response",
    note = "add `#[derive(serde::Serialize)]` to it, or give a `wharfie_sdk::Response`"
)]
pub trait IntoResponse {
    /// Encodes the value.
    fn into_response(self) -> Result<Response>;
}

impl IntoResponse for Response {
    fn into_response(self) -> Result<Response> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoBody> IntoResponse for T {
    fn into_response(self) -> Result<Response> {
        let body = self.into_body();
        body.map(Into::into).map_err(|error| Error::Fatal(format!("the response cannot be written as JSON: {error}")))
    }
}

/// What a reply handler can return.
#[diagnostic::on_unimplemented(
    message = "a reply handler cannot return `{Self}`",
    note = "return nothing, a `Response`, or `wharfie_sdk::Result<T>` where `T` is a `Response`, a `Body` or a `Serialize` type"
)]
pub trait ReplyAnswer {
    /// Puts the answer in the form that the host takes.
    fn encode(self) -> Result<Response>;
}

impl ReplyAnswer for () {
    fn encode(self) -> Result<Response> {
        Ok(Response::new(204))
    }
}

impl ReplyAnswer for Response {
    fn encode(self) -> Result<Response> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoResponse, E: Into<Error>> ReplyAnswer for Result<T, E> {
    fn encode(self) -> Result<Response> {
        self.map_err(Into::into)?.into_response()
    }
}

/// What `#[reply]` makes of a function.
pub type ReplyHandler = fn(&Context, Request) -> Result<Response>;
