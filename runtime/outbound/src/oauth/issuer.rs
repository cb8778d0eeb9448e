//! One endpoint of a provider's: posts a form to it as the client, and reads the answer.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full};
use serde_json::Value;
use url::Url;
use wharfie_model::{
    destination::Destination,
    name::{Name, Scope},
    oauth::{ClientAuth, OAuth},
    quoted,
    secret::{Secret, Template},
    shared::Shared,
    upstream::{CallError, CallFault},
};

use crate::{
    Mask, Outbound,
    address::Reach,
    client::{Client, Endpoint, Peer, origin_of},
    tenant::Tenancy,
    token::Issued,
    upstream::Filler,
};

const ANSWER_BYTES: usize = 256 << 10;
/// For a token that comes without `expires_in`. A 401 ends it sooner.
const USUAL_LIFETIME: Duration = Duration::from_secs(3600);
/// The standard's word for a grant that is no longer good, then GitHub's and Slack's.
const DEAD_GRANT: [&str; 3] = ["invalid_grant", "bad_refresh_token", "invalid_refresh_token"];

type Fields<'a> = &'a [(&'a str, &'a str)];

/// Who asks a provider, and for which upstream.
#[derive(Clone, Copy)]
pub(crate) struct Party<'a> {
    pub outbound: &'a Outbound,
    pub owner: &'a Scope,
    pub upstream: &'a Name,
    pub timeout: Duration,
}

/// What a token endpoint gave.
pub struct Granted {
    /// The access token. If it is unusable, the refresh token must be kept all the same.
    pub access: Result<Issued, CallError>,
    /// Whether its lifetime is the issuer's word, and not a guess.
    pub has_expiry: bool,
    /// The refresh token to use next, if it has changed.
    pub refresh: Option<Secret>,
}

/// Why an endpoint gave nothing.
pub struct Refusal {
    /// What happened.
    pub error: CallError,
    /// Whether the code or the refresh token will never be taken, as opposed to an outage or a wrong setting.
    pub is_grant_dead: bool,
}

pub(crate) struct Issuer {
    client: Shared<Client>,
    peer: Arc<Peer>,
    url: Url,
    headers: HeaderMap,
    /// The client's id and secret as a form, unless they are in `headers`.
    login: String,
    /// For what it says when it refuses.
    mask: Mask,
}

fn form_headers() -> HeaderMap {
    HeaderMap::from_iter([
        (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
        (ACCEPT, HeaderValue::from_static("application/json")),
    ])
}

impl Issuer {
    /// The endpoint at `template`, which the manifest gives as `{role}_url`.
    pub fn new(
        party: &Party,
        oauth: &OAuth,
        (role, template): (&str, &Template),
        filler: &mut Filler,
    ) -> Result<Self, String> {
        let url = filler.url(template, &format!("{role}_url"), Destination::parse_exact)?;
        let mut headers = form_headers();
        let mut login = form_urlencoded::Serializer::new(String::new());
        match (&oauth.client_id, &oauth.client_secret) {
            (None, _) => {}
            (Some(id), None) => _ = login.append_pair("client_id", &filler.fill(id)?),
            (Some(id), Some(secret)) => {
                let (id, secret) = filler.pair(id, secret)?;
                let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                match oauth.client_auth {
                    ClientAuth::Body => _ = login.append_pair("client_id", &id).append_pair("client_secret", &secret),
                    ClientAuth::Basic => {
                        _ = headers.insert(AUTHORIZATION, filler.basic(&encoded(&id), &encoded(&secret))?)
                    }
                }
            }
        }
        let peer = Arc::new(Peer {
            endpoint: Endpoint::of(&url, Some(party.owner.clone()), Reach::Named),
            title: format!("the {role} endpoint of upstream \"{}\"", party.upstream),
            origin: template.as_plain().map(|_| origin_of(&url)),
            section: None,
            timeout: party.timeout,
            max_response: ANSWER_BYTES,
        });
        let client = party.outbound.client.clone();
        Ok(Self { client, peer, url, headers, login: login.finish(), mask: filler.mask() })
    }

    /// An endpoint that the host asks for itself, with its login among the fields.
    pub fn of_host(client: Shared<Client>, peer: Arc<Peer>, url: Url) -> Self {
        Self { client, peer, url, headers: form_headers(), login: String::new(), mask: Mask::default() }
    }

    /// Differs if the endpoint or the client does. It holds secrets.
    pub fn identity(&self) -> String {
        let basic = self.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        format!("{} {} {}", self.url, self.login, basic.unwrap_or_default())
    }

    pub fn admit(&self) -> Result<Tenancy, CallError> {
        self.client.admit(&self.peer)
    }

    pub fn timeout(&self) -> Duration {
        self.peer.timeout
    }

    /// Asks for tokens.
    pub async fn grant(&self, fields: Fields<'_>, secrets: Fields<'_>) -> Result<Granted, Refusal> {
        let answer = self.post(fields, secrets).await?;
        let text = |field: &str| answer[field].as_str().filter(|text| !text.is_empty());
        // Some issuers give the number as a string.
        let seconds = answer["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
        let stated =
            seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).filter(|life| !life.is_zero());
        let access = match text("access_token").filter(|token| HeaderValue::from_str(token).is_ok()) {
            Some(token) => Ok(Issued { value: token.into(), lifetime: stated.unwrap_or(USUAL_LIFETIME) }),
            None => {
                let predicate = "did not answer with JSON that has a usable `access_token`; check `token_url`";
                Err(self.peer.error(CallFault::Credentials, predicate))
            }
        };
        Ok(Granted { access, has_expiry: stated.is_some(), refresh: text("refresh_token").map(Secret::from) })
    }

    /// Posts a form of `fields` and `secrets`, and masks the latter in what it says of a refusal.
    pub async fn post(&self, fields: Fields<'_>, secrets: Fields<'_>) -> Result<Value, Refusal> {
        let form =
            form_urlencoded::Serializer::new(self.login.clone()).extend_pairs(fields).extend_pairs(secrets).finish();
        let mut request = Request::new(Full::new(Bytes::from(form)).map_err(|never| match never {}).boxed_unsync());
        (*request.method_mut(), *request.headers_mut()) = (Method::POST, self.headers.clone());
        let (status, body) = self.client.ask(self.peer.clone(), &self.url, request).await.map_err(|error| Refusal {
            error: CallError { kind: CallFault::Credentials, ..error },
            is_grant_dead: false,
        })?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let code = answer["error"].as_str();
        // Some issuers refuse with a 200.
        if status.is_success() && (code.is_none() || answer["access_token"].is_string()) {
            return Ok(answer);
        }
        let mut reason = Vec::from_iter(code.into_iter().chain(answer["error_description"].as_str())).join(": ");
        self.mask.apply(&mut reason);
        Mask::of(secrets.iter().map(|(_, value)| *value)).apply(&mut reason);
        let reason = if reason.is_empty() { reason } else { format!(", {}", quoted(&reason)) };
        let is_outage = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        let is_grant_dead = !is_outage && code.is_some_and(|code| DEAD_GRANT.contains(&code));
        let remedy = match self.peer.endpoint.owner {
            _ if is_outage || is_grant_dead => "",
            Some(_) => "; check the upstream's `oauth` and its secrets",
            None => "; check the client's id and secret in the server's settings",
        };
        let error = self.peer.error(CallFault::Credentials, format!("answered {status}{reason}{remedy}"));
        Err(Refusal { error, is_grant_dead })
    }
}
