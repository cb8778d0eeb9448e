//! The standard ways to sign in to a server that the operator names.

use std::time::Duration;

use base64::prelude::*;
use futures_util::future::BoxFuture;
use http::{HeaderName, HeaderValue, header::AUTHORIZATION};
use url::Url;
use wharfie_model::{
    secret::{ExposeSecret, Secret},
    upstream::CallError,
};

use crate::{
    Errand, Login, Outbound, Service,
    oauth::Issuer,
    token::{Issued, Token},
};

const ANSWER_BYTES: usize = 256 << 10;

/// HTTP Basic. Its token is the encoded pair, which never changes.
pub struct BasicLogin(Secret);

impl BasicLogin {
    /// For one user.
    pub fn new(user: &str, password: &Secret) -> Self {
        Self(BASE64_STANDARD.encode(format!("{user}:{}", password.expose_secret())).into())
    }
}

impl Login for BasicLogin {
    fn issue<'a>(&'a self, _: &'a Service) -> BoxFuture<'a, Result<Issued, CallError>> {
        Box::pin(async { Ok(Issued { value: self.0.clone(), lifetime: Duration::MAX }) })
    }

    fn header(&self, token: &Token) -> Option<(HeaderName, HeaderValue)> {
        authorization("Basic", token)
    }
}

/// What OAuth 2's client credentials grant takes.
pub struct OAuthClient {
    /// Where tokens are issued.
    pub token_url: Url,
    /// The client's id.
    pub id: String,
    /// Its secret.
    pub secret: Secret,
    /// Whom the token is for.
    pub audience: Option<String>,
    /// What it is to allow.
    pub scope: Option<String>,
}

struct OAuthLogin {
    issuer: Issuer,
    client: OAuthClient,
}

impl Outbound {
    /// Signs in with tokens from the endpoint that messages call by `title`, which must answer within `timeout`.
    pub fn oauth_login(&self, title: &'static str, client: OAuthClient, timeout: Duration) -> Box<dyn Login> {
        let peer = Errand { title, is_named: true, timeout, most_bytes: ANSWER_BYTES }.peer(&client.token_url);
        Box::new(OAuthLogin { issuer: Issuer::of_host(self.client.clone(), peer, client.token_url.clone()), client })
    }
}

impl Login for OAuthLogin {
    fn issue<'a>(&'a self, _: &'a Service) -> BoxFuture<'a, Result<Issued, CallError>> {
        let OAuthClient { id, secret, audience, scope, .. } = &self.client;
        let mut fields = vec![("grant_type", "client_credentials"), ("client_id", id.as_str())];
        fields.extend(audience.as_deref().map(|audience| ("audience", audience)));
        fields.extend(scope.as_deref().map(|scope| ("scope", scope)));
        Box::pin(async move {
            let granted = self.issuer.grant(&fields, &[("client_secret", secret.expose_secret())]).await;
            granted.map_err(|refusal| refusal.error)?.access
        })
    }

    fn header(&self, token: &Token) -> Option<(HeaderName, HeaderValue)> {
        authorization("Bearer", token)
    }
}

fn authorization(scheme: &str, token: &Token) -> Option<(HeaderName, HeaderValue)> {
    Some((AUTHORIZATION, HeaderValue::try_from(format!("{scheme} {}", token.value.expose_secret())).ok()?))
}
