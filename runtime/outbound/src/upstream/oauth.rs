//! OAuth 2's client credentials grant.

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
    quoted,
    secret::ExposeSecret,
    upstream::{CallError, CallFault, ClientAuth, OAuth},
};

use super::{Upstream, filler::Filler};
use crate::{
    Mask, Outbound,
    address::Reach,
    client::{Client, Endpoint, Peer, origin_of},
    token::{Issued, Token, TokenSlot},
};

const ANSWER_BYTES: usize = 256 << 10;
/// For a token that comes without `expires_in`. A 401 ends it sooner.
const USUAL_LIFETIME: Duration = Duration::from_secs(3600);

/// How to get one upstream's token.
pub(super) struct Grant {
    pub slot: Arc<TokenSlot>,
    issuer: Arc<Peer>,
    url: Url,
    headers: HeaderMap,
    form: Bytes,
}

impl Grant {
    pub fn new(oauth: &OAuth, upstream: &Upstream, filler: &mut Filler, outbound: &Outbound) -> Result<Self, String> {
        let url = filler.url(&oauth.token_url, "token_url", Destination::parse_exact)?;
        let (id, secret) = filler.pair(&oauth.client_id, &oauth.client_secret)?;
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
            (ACCEPT, HeaderValue::from_static("application/json")),
        ]);
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        for (field, value) in [("scope", &oauth.scope), ("audience", &oauth.audience)] {
            form.extend_pairs(value.iter().map(|value| (field, value)));
        }
        match oauth.client_auth {
            ClientAuth::Body => _ = form.append_pair("client_id", &id).append_pair("client_secret", &secret),
            ClientAuth::Basic => {
                let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                headers.insert(AUTHORIZATION, filler.basic(&encoded(&id), &encoded(&secret))?);
            }
        }
        let form = form.finish();
        let issuer = Peer {
            endpoint: Endpoint::of(&url, Some(upstream.owner.clone()), Reach::Named),
            title: format!("the token endpoint of upstream \"{}\"", upstream.name),
            origin: oauth.token_url.as_plain().map(|_| origin_of(&url)),
            section: None,
            timeout: upstream.timeout,
            max_response: ANSWER_BYTES,
        };
        let slot = outbound.token_slot(&upstream.owner, &[url.as_str(), &id, &secret, &form]);
        Ok(Self { slot, issuer: Arc::new(issuer), url, headers, form: form.into() })
    }

    /// `mask` is for what the issuer says when it refuses.
    pub async fn token(&self, client: &Client, mask: &Mask) -> Result<Arc<Token>, CallError> {
        let token = self.slot.get(|| Box::pin(self.exchange(client, mask))).await;
        token.map_err(|error| CallError { kind: CallFault::Credentials, ..error })
    }

    async fn exchange(&self, client: &Client, mask: &Mask) -> Result<Issued, CallError> {
        let mut request = Request::new(Full::new(self.form.clone()).map_err(|never| match never {}).boxed_unsync());
        (*request.method_mut(), *request.headers_mut()) = (Method::POST, self.headers.clone());
        let (status, body) = client.ask(self.issuer.clone(), &self.url, request).await?;
        read_answer(status, &body, mask).map_err(|predicate| self.issuer.error(CallFault::Credentials, predicate))
    }
}

fn read_answer(status: StatusCode, body: &[u8], mask: &Mask) -> Result<Issued, String> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    if !status.is_success() {
        let reasons = ["error", "error_description"].iter().filter_map(|field| answer[field].as_str());
        let mut reason = Vec::from_iter(reasons).join(": ");
        mask.apply(&mut reason);
        let reason = if reason.is_empty() { reason } else { format!(", {}", quoted(&reason)) };
        return Err(format!("answered {status}{reason}; check the upstream's `oauth` and its secrets"));
    }
    let is_usable = |token: &&str| !token.is_empty() && HeaderValue::from_str(token).is_ok();
    let token = answer["access_token"].as_str().filter(is_usable);
    let token = token.ok_or("did not answer with JSON that has a usable `access_token`; check `token_url`")?;
    // Some issuers give the number as a string.
    let seconds = answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
    let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Ok(Issued { value: token.into(), lifetime: lifetime.filter(|life| !life.is_zero()).unwrap_or(USUAL_LIFETIME) })
}

pub(super) fn bearer(token: &Token) -> Option<HeaderValue> {
    super::filler::sensitive(&format!("Bearer {}", token.value.expose_secret()))
}
