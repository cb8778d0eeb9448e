//! A request that is being put together. Mistakes are kept until it is sent.

use std::{fmt::Display, io::Read, time::Duration};

use ::http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use super::{Incoming, find_header, set_header};
use crate::{Body, CallError, body::unwritable, error::Cause, host::Host};

/// All but the characters that have no meaning anywhere in a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A request that [`Self::send`] will make.
#[must_use = "a call does nothing until it is sent"]
pub struct Call<'a> {
    host: &'a Host,
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    content: Option<(String, Content<'a>)>,
    timeout: Option<Duration>,
    mistake: Option<Cause>,
}

pub(crate) enum Content<'a> {
    Bytes(Vec<u8>),
    Stream(Box<dyn Read + 'a>, Option<u64>),
}

/// A request as a host takes it. Its URI has a scheme and an authority.
pub(crate) struct Outgoing<'a> {
    pub(crate) method: &'a str,
    pub(crate) uri: Uri,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) content: Option<Content<'a>>,
    pub(crate) timeout: Option<Duration>,
}

impl<'a> Call<'a> {
    pub(super) fn new(host: &'a Host, method: &str, mut url: String) -> Self {
        // A fragment is never sent, and would swallow a query that is added later.
        url.truncate(url.find('#').unwrap_or(url.len()));
        Self { host, method: method.into(), url, headers: Vec::new(), content: None, timeout: None, mistake: None }
    }

    /// Puts `value`, encoded, in the place of `{name}` in the target. It stays one segment of the
    /// path whatever it holds; an empty one, `.` and `..` cannot, and are refused.
    pub fn param(mut self, name: &str, value: impl Display) -> Self {
        let (place, value) = (format!("{{{name}}}"), value.to_string());
        if !self.url.contains(&place) {
            return self.refuse(Cause::invalid(format!("the target has no {place} for `param` to fill")));
        } else if matches!(&*value, "" | "." | "..") {
            return self.refuse(Cause::invalid(format!("{place} is {value:?}, which would lead to another path")));
        }
        self.url = self.url.replace(&place, &utf8_percent_encode(&value, RESERVED).to_string());
        self
    }

    /// Adds `name=value`, encoded, to the query.
    pub fn query(mut self, name: &str, value: impl Display) -> Self {
        self.url.push(if self.url.contains('?') { '&' } else { '?' });
        self.url.extend(utf8_percent_encode(name, RESERVED));
        self.url.push('=');
        self.url.extend(utf8_percent_encode(&value.to_string(), RESERVED));
        self
    }

    /// Sets a header. A `Content-Type` given here wins over that of the body.
    pub fn header(mut self, name: &str, value: impl Display) -> Self {
        set_header(&mut self.headers, name, value.to_string());
        self
    }

    /// Gives up after this much silence, if that is sooner than the upstream's `timeout`.
    pub fn timeout(mut self, silence: Duration) -> Self {
        self.timeout = Some(silence);
        self
    }

    /// Sends `value` as JSON.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        match serde_json::to_vec(value) {
            Ok(bytes) => self.body(Body::new("application/json", bytes)),
            Err(error) => self.refuse(unwritable(error)),
        }
    }

    /// Sends a struct, a map or a list of pairs as a URL-encoded form.
    pub fn form(self, fields: &(impl Serialize + ?Sized)) -> Self {
        match serde_urlencoded::to_string(fields) {
            Ok(text) => self.body(Body::new("application/x-www-form-urlencoded", text)),
            Err(error) => self.refuse(Cause::invalid(format!("the value cannot be written as a form: {error}"))),
        }
    }

    /// Sends raw bytes.
    pub fn body(mut self, body: Body) -> Self {
        self.content = Some((body.content_type, Content::Bytes(body.bytes)));
        self
    }

    /// Sends all that `source` gives, a piece at a time. Without a `length` it goes in chunks, which
    /// some services refuse.
    pub fn stream(mut self, content_type: impl Into<String>, source: impl Read + 'a, length: Option<u64>) -> Self {
        self.content = Some((content_type.into(), Content::Stream(Box::new(source), length)));
        self
    }

    fn refuse(mut self, mistake: Cause) -> Self {
        self.mistake.get_or_insert(mistake);
        self
    }

    /// Makes the call and waits for the head of the response. Any status is a success here: see
    /// [`Incoming::error_for_status`].
    pub fn send(self) -> Result<Incoming, CallError> {
        let Self { host, method, url, mut headers, content, timeout, mistake } = self;
        // The query stays out of messages, since it may hold a key.
        let subject = format!("{method} {}", url.split('?').next().unwrap_or_default());
        let content = describe(&method, content, &mut headers);
        let sent = mistake
            .map_or_else(|| parse(&url), Err)
            .and_then(|uri| host.send(Outgoing { method: &method, uri, headers, content, timeout }));
        match sent {
            Ok(received) => Ok(Incoming::new(subject, received)),
            Err(cause) => Err(cause.during("calling", &subject)),
        }
    }
}

/// Sets the headers that describe the content, and returns it unless there is nothing to write.
fn describe<'a>(
    method: &str,
    content: Option<(String, Content<'a>)>,
    headers: &mut Vec<(String, String)>,
) -> Option<Content<'a>> {
    let length = match &content {
        Some((_, Content::Bytes(bytes))) => Some(bytes.len() as u64),
        Some((_, Content::Stream(_, length))) => *length,
        None => matches!(method, "POST" | "PUT" | "PATCH").then_some(0),
    };
    headers.retain(|(name, _)| name != "content-length");
    headers.extend(length.map(|length| ("content-length".into(), length.to_string())));
    let (content_type, content) = content?;
    if find_header(headers, "content-type").is_none() {
        headers.push(("content-type".into(), content_type));
    }
    Some(content)
}

fn parse(url: &str) -> Result<Uri, Cause> {
    let uri: Uri = url.parse().map_err(|error| {
        Cause::invalid(format!("the URL is malformed ({error}); put text in it with `param` or `query`"))
    })?;
    match uri.scheme_str() {
        Some("http" | "https") => Ok(uri),
        _ => Err(Cause::invalid("the URL does not start with http:// or https://".into())),
    }
}
