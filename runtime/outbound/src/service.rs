//! Servers that the operator names in the settings. The host calls them for itself, and a manifest
//! may ask for one as an upstream. How a server's token is obtained is its [`Login`]'s business.

use std::{borrow::Cow, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full};
use url::Url;
use wharfie_model::{
    job::JSON,
    shared::Shared,
    upstream::{CallError, CallFault},
};

use crate::{
    Outbound,
    address::Reach,
    client::{Client, Endpoint, Peer, origin_of},
    token::{Issued, Token, TokenSlot},
};

const ANSWER_BYTES: usize = 256 << 20;

/// One server's way of issuing and taking tokens.
pub trait Login: Send + Sync {
    /// Gets a new token, by [`Service::ask_without_token`].
    fn issue<'a>(&'a self, service: &'a Service) -> BoxFuture<'a, Result<Issued, CallError>>;

    /// The header that shows `token`, if one is called for.
    fn header(&self, token: &Token) -> Option<(HeaderName, HeaderValue)>;

    /// Whether an answer asks for a new token.
    fn is_refusal(&self, status: StatusCode, _body: &[u8]) -> bool {
        status == StatusCode::UNAUTHORIZED
    }
}

/// A server that takes JSON, with its cached token.
pub struct Service {
    client: Shared<Client>,
    peer: Arc<Peer>,
    base: Url,
    login: Option<Box<dyn Login>>,
    slot: TokenSlot,
}

impl Outbound {
    /// A server at `base`, which messages call by `title`. Each exchange must end within `timeout`.
    pub fn service(&self, title: String, base: Url, timeout: Duration, login: Option<Box<dyn Login>>) -> Arc<Service> {
        let (endpoint, origin) = (Endpoint::of(&base, None, Reach::Named), Some(origin_of(&base)));
        let peer = Arc::new(Peer { endpoint, title, origin, section: None, timeout, max_response: ANSWER_BYTES });
        Arc::new(Service { client: self.client.clone(), peer, base, login, slot: TokenSlot::default() })
    }

    /// Lets manifests in the default namespace ask for `service` with `server = "NAME"`. Call this
    /// before any job runs.
    pub fn provide(&self, name: String, service: Arc<Service>) {
        self.provided.write().insert(name, service);
    }

    /// The server that was provided under `name`.
    pub fn provided(&self, name: &str) -> Option<Arc<Service>> {
        self.provided.read().get(name).cloned()
    }

    /// The names of all those.
    pub fn provided_names(&self) -> Vec<String> {
        self.provided.read().keys().cloned().collect()
    }
}

impl Service {
    /// The URL that all of its routes lie under.
    pub fn base(&self) -> &Url {
        &self.base
    }

    /// The URL of a route. Each of `segments` stays one segment, whatever it holds.
    pub fn url(&self, segments: &[&str]) -> Result<Url, CallError> {
        if let Some(segment) = segments.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
            return Err(
                self.error(CallFault::Invalid, format!("cannot be asked for \"{segment}\", which is no name or id"))
            );
        }
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Ok(url)
    }

    /// A failure, with `predicate` said of this server.
    pub fn error(&self, kind: CallFault, predicate: impl std::fmt::Display) -> CallError {
        self.peer.error(kind, predicate)
    }

    /// What the server `said`, with its token masked, for quoting a success in a message.
    pub fn masked<'a>(&self, said: &'a [u8]) -> Cow<'a, [u8]> {
        self.slot.latest().and_then(|token| token.mask.masked(said)).map_or(said.into(), Cow::Owned)
    }

    /// Sends `json`, unless it is empty, to one of its URLs. If the token is refused, the request is
    /// repeated once with a new one. The token is masked in an answer that is not a success.
    pub async fn ask(&self, method: Method, url: &Url, json: Bytes) -> Result<(StatusCode, Bytes), CallError> {
        let mut is_repeat = false;
        loop {
            let mut headers = HeaderMap::new();
            let token = self.authorize(&mut headers).await?;
            let (status, body) = self.send(method.clone(), url, headers, json.clone()).await?;
            let Some(token) = token else { return Ok((status, body)) };
            let is_refused = self.note_answer(&token, status, &body);
            if !is_refused || std::mem::replace(&mut is_repeat, true) {
                let masked = if status.is_success() { None } else { token.mask.masked(&body) };
                return Ok((status, masked.map_or(body, Bytes::from)));
            }
        }
    }

    /// Like [`Self::ask`], for the request that gets a token.
    pub async fn ask_without_token(&self, url: &Url, json: Bytes) -> Result<(StatusCode, Bytes), CallError> {
        self.send(Method::POST, url, HeaderMap::new(), json).await
    }

    /// Adds the token to `headers`, and gives it.
    pub(crate) async fn authorize(&self, headers: &mut HeaderMap) -> Result<Option<Arc<Token>>, CallError> {
        let Some(login) = &self.login else { return Ok(None) };
        let token = self.slot.get(|| login.issue(self)).await?;
        if let Some((name, mut value)) = login.header(&token) {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Some(token))
    }

    /// Notes how the server took `token`, and says whether it refused it.
    pub(crate) fn note_answer(&self, token: &Arc<Token>, status: StatusCode, body: &[u8]) -> bool {
        let is_refused = self.login.as_ref().is_some_and(|login| login.is_refusal(status, body));
        self.slot.report(token, is_refused);
        is_refused
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        json: Bytes,
    ) -> Result<(StatusCode, Bytes), CallError> {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/plain"));
        if !json.is_empty() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        }
        let mut request = Request::new(Full::new(json).map_err(|never| match never {}).boxed_unsync());
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        self.client.ask(self.peer.clone(), url, request).await
    }
}
