//! Exchanges that the host makes for itself, where it must set and see headers, or stream a body out.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use url::Url;
use wharfie_model::upstream::{CallBody, CallError, Timeouts};

use crate::{
    Outbound,
    address::Reach,
    client::{Endpoint, Peer, origin_of},
    oauth::Issuer,
    token::Issued,
};

/// The terms of such an exchange.
pub struct Errand {
    /// What messages call the server.
    pub title: &'static str,
    /// Whether the operator named its host. If not, the host must be public.
    pub is_named: bool,
    /// How long it may stay silent.
    pub timeout: Duration,
    /// The bytes that it may answer with.
    pub most_bytes: usize,
}

/// What OAuth 2's client credentials grant asks with.
pub struct ClientCredentials<'a> {
    /// The client's id.
    pub id: &'a str,
    /// Its secret.
    pub secret: &'a str,
    /// What the token is for.
    pub scope: &'a str,
}

impl Errand {
    pub(crate) fn peer(&self, url: &Url) -> Arc<Peer> {
        Arc::new(Peer {
            endpoint: Endpoint::of(url, None, if self.is_named { Reach::Named } else { Reach::Public }),
            title: self.title.into(),
            origin: Some(origin_of(url)),
            section: None,
            timeout: self.timeout,
            max_response: self.most_bytes,
        })
    }
}

impl Outbound {
    /// Sends `request` to `url`, and gathers the answer. No message quotes more of `url` than its origin.
    pub async fn run_errand(
        &self,
        errand: &Errand,
        url: &Url,
        request: Request<CallBody>,
    ) -> Result<Response<Bytes>, CallError> {
        let (head, body) = self.client.send(errand.peer(url), url, request, Timeouts::default()).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }

    /// Asks the token endpoint at `url` for a token, which the caller keeps in a [`crate::token::TokenSlot`].
    pub async fn client_token(
        &self,
        errand: &Errand,
        url: &Url,
        ClientCredentials { id, secret, scope }: ClientCredentials<'_>,
    ) -> Result<Issued, CallError> {
        let issuer = Issuer::of_host(self.client.clone(), errand.peer(url), url.clone());
        let fields = [("grant_type", "client_credentials"), ("client_id", id), ("scope", scope)];
        issuer.grant(&fields, &[("client_secret", secret)]).await.map_err(|refusal| refusal.error)?.access
    }
}
