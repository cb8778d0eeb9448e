//! Calls to the Connector API for one registration: URLs, a token for each tenant, and back-off.

mod answer;
mod holds;
mod times;

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use serde::Serialize;
use url::Url;
use wharfie_engine::Bridges;
use wharfie_model::{
    job::JSON,
    name::Name,
    secret::ExposeSecret,
    upstream::{CallBody, CallError, CallFault},
};
use wharfie_outbound::{
    ClientCredentials, Errand, Outbound,
    token::{Issued, TokenSlot},
};

pub use self::{
    answer::{Kind, Setback},
    holds::Holds,
    times::{optional_time, read_time},
};
use super::{NAME, Registration};

const TITLE: &str = "Records365";
const STORAGE_TITLE: &str = "Records365's storage";
/// The list of a client's connectors comes in one piece.
const ANSWER_BYTES: usize = 64 << 20;

pub struct Api {
    pub name: Name,
    pub registration: Registration,
    outbound: Outbound,
    bridges: Bridges,
    tokens: Mutex<HashMap<Name, Arc<TokenSlot>>>,
    throttled_tenants: Holds,
}

/// A request to one of the API's routes.
pub struct Call<'a> {
    pub tenant: &'a Name,
    pub method: Method,
    pub url: Url,
    /// A status that is not a success, and that the caller knows what to do with.
    pub expected: Option<StatusCode>,
}

impl Api {
    pub fn new(name: Name, registration: Registration, outbound: Outbound, bridges: Bridges) -> Self {
        Self { name, registration, outbound, bridges, tokens: Mutex::default(), throttled_tenants: Holds::default() }
    }

    /// A call of the `route` under `/connector/api`.
    pub fn call<'a>(&self, tenant: &'a Name, method: Method, route: &str) -> Call<'a> {
        let mut url = self.registration.url.clone();
        let base = url.path().trim_end_matches('/');
        let path = format!("{}/connector/api/{route}", base.strip_suffix("/connector").unwrap_or(base));
        url.set_path(&path);
        Call { tenant, method, url, expected: None }
    }

    /// The URL of something that the authority has for `tenant`.
    pub fn at_authority(&self, tenant: &str, path: &str) -> Url {
        let mut url = self.registration.authority.clone();
        let path = format!("{}/{tenant}/{path}", url.path().trim_end_matches('/'));
        url.set_path(&path);
        url
    }

    pub async fn get(&self, call: Call<'_>) -> Result<Response<Bytes>, Setback> {
        self.send(call, || async { Ok(Request::default()) }).await
    }

    pub async fn send_json(&self, call: Call<'_>, body: &impl Serialize) -> Result<Response<Bytes>, Setback> {
        let json = Bytes::from(serde_json::to_vec(body).map_err(|error| Kind::Rejected.because(error))?);
        let request = || async {
            let mut request = Request::new(Full::new(json.clone()).map_err(|never| match never {}).boxed_unsync());
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
            Ok(request)
        };
        self.send(call, request).await
    }

    /// Sends what `request` makes, and once more if the token is refused or the connection breaks, as a
    /// kept one may. Every route is safe to repeat.
    pub async fn send<F>(&self, call: Call<'_>, request: impl Fn() -> F) -> Result<Response<Bytes>, Setback>
    where
        F: Future<Output = Result<Request<CallBody>, Setback>>,
    {
        let held = self.throttled_tenants.pass(call.tenant).await;
        held.map_err(|(left, cause)| Kind::Throttled(left).because(cause))?;
        let answer = match self.send_once(&call, request().await?).await {
            Ok(answer) if answer.status() == StatusCode::UNAUTHORIZED => self.send_once(&call, request().await?).await,
            Err(error) if error.kind == CallFault::Broken => self.send_once(&call, request().await?).await,
            answer => answer,
        };
        let judged = answer.map_err(Setback::from).and_then(|answer| self.judge(TITLE, &call, answer));
        self.note_health(call.tenant, judged.as_ref().err());
        judged
    }

    /// Sends `request` to the signed `url` that Records365 gave, with no token.
    pub async fn put_in_storage(&self, tenant: &Name, url: Url, mut request: Request<CallBody>) -> Result<(), Setback> {
        let base = &self.registration.url;
        if url.scheme() != "https" && url.scheme() != base.scheme() {
            return Err(Kind::Failed.because("Records365 gave an address for the binary that is not https"));
        }
        *request.method_mut() = Method::PUT;
        let errand = Errand { is_named: url.host() == base.host(), ..self.errand(STORAGE_TITLE) };
        let answer = self.outbound.run_errand(&errand, &url, request).await?;
        match self.judge(STORAGE_TITLE, &Call { tenant, method: Method::PUT, url, expected: None }, answer) {
            // The signature has run out, and the next try gets a new one.
            Err(Setback { kind: Kind::Forbidden, cause }) => Err(Kind::Failed.because(cause)),
            judged => judged.map(drop),
        }
    }

    fn errand(&self, title: &'static str) -> Errand {
        Errand { title, is_named: true, timeout: self.registration.timeout, most_bytes: ANSWER_BYTES }
    }

    async fn send_once(&self, call: &Call<'_>, mut request: Request<CallBody>) -> Result<Response<Bytes>, CallError> {
        let slot = self.tokens.lock().entry(call.tenant.clone()).or_default().clone();
        let token = slot.get(|| Box::pin(self.issue_token(call.tenant))).await?;
        *request.method_mut() = call.method.clone();
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(JSON));
        if let Ok(mut bearer) = HeaderValue::try_from(format!("Bearer {}", token.value.expose_secret())) {
            bearer.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, bearer);
        }
        let answer = self.outbound.run_errand(&self.errand(TITLE), &call.url, request).await?;
        slot.report(&token, answer.status() == StatusCode::UNAUTHORIZED);
        Ok(match answer.status().is_success() {
            true => answer,
            false => answer.map(|body| token.mask.masked(&body).map_or(body, Bytes::from)),
        })
    }

    async fn issue_token(&self, tenant: &Name) -> Result<Issued, CallError> {
        let Registration { client_id, client_secret, audience, .. } = &self.registration;
        let scope = format!("{}/.default", audience.trim_end_matches('/'));
        let credentials = ClientCredentials { id: client_id, secret: client_secret.expose_secret(), scope: &scope };
        let url = self.at_authority(tenant, "oauth2/v2.0/token");
        self.outbound.client_token(&self.errand("the authority for Records365"), &url, credentials).await
    }

    fn judge(&self, who: &str, call: &Call, answer: Response<Bytes>) -> Result<Response<Bytes>, Setback> {
        if answer.status().is_success() || Some(answer.status()) == call.expected {
            return Ok(answer);
        }
        let setback = Setback::of(who, &answer, self.registration.default_wait, self.bridges.now());
        if let Kind::Throttled(wait) = setback.kind {
            self.throttled_tenants.hold(call.tenant, wait, &setback.cause);
        }
        Err(setback)
    }

    /// A tenant is healthy as long as Records365 deals with its calls, even if it turns one down.
    fn note_health(&self, tenant: &Name, setback: Option<&Setback>) {
        let is_trouble = |kind| matches!(kind, Kind::NoToken | Kind::Forbidden | Kind::Brief | Kind::Failed);
        let trouble = setback.filter(|setback| is_trouble(setback.kind)).map(|setback| setback.cause.clone());
        self.bridges.health.report(NAME, &format!("tenant {tenant}"), trouble);
    }
}

impl Call<'_> {
    #[must_use]
    pub fn expecting(self, status: StatusCode) -> Self {
        Self { expected: Some(status), ..self }
    }
}
