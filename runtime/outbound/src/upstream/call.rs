//! A request that has been allowed: adds the credentials, sends it and masks the answer.

use std::sync::Arc;

use http::{
    HeaderMap, Method, Request, Response, StatusCode,
    header::{AUTHORIZATION, CONTENT_LENGTH},
};
use http_body_util::BodyExt;
use url::Url;
use wharfie_model::{
    secret::ExposeSecret,
    shared::Shared,
    time::Time,
    upstream::{CallBody, CallError, Timeouts, is_host_owned},
};

use super::{Credentials, echo, filler::sensitive, unzip};
use crate::{
    client::{Client, Peer},
    oauth::{Bearer, Grant, Provider},
};

/// A request that its upstream allows, not yet sent.
pub struct Call {
    pub(super) client: Shared<Client>,
    pub(super) founded: Option<Time>,
    pub(super) peer: Arc<Peer>,
    pub(super) credentials: Arc<Credentials>,
    pub(super) target: String,
    pub(super) url: Url,
    pub(super) request: Request<CallBody>,
}

impl Call {
    /// What a pause applies to: the upstream's name, and for a wildcard `NAME/HOST`.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// The guest's method.
    pub fn method(&self) -> &Method {
        self.request.method()
    }

    /// The guest's headers, which the upstream's own will replace.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        self.request.headers_mut()
    }

    /// When the caller's namespace was made, if it is a tenant's. That tells it from an earlier one of its name.
    pub fn founded(&self) -> Option<Time> {
        self.founded
    }

    /// The host that it goes to and the port, unless its URL is a secret.
    pub fn server(&self) -> Option<(&str, u16)> {
        self.peer.origin.as_ref().and(self.url.host_str()).map(|host| (host, self.peer.endpoint.port))
    }

    /// The provider whose token [`Self::send`] must be given, if the call takes a customer's consent.
    pub fn provider(&self) -> Option<Arc<Provider>> {
        if let Some(Grant::Consent(provider)) = &self.credentials.grant { Some(provider.clone()) } else { None }
    }

    /// Sends it, and gives the response as soon as its head has come.
    pub async fn send(self, timeouts: Timeouts, consent: Option<Bearer>) -> Result<Response<CallBody>, CallError> {
        let Self { client, peer, credentials, url, mut request, .. } = self;
        let headers = request.headers_mut();
        // The client takes the length as a promise, and frames the body itself.
        let owned = headers.keys().filter(|header| is_host_owned(header) && *header != CONTENT_LENGTH);
        for header in Vec::from_iter(owned.cloned()) {
            headers.remove(header);
        }
        for (header, value) in &credentials.headers {
            headers.insert(header, value.clone());
        }
        let bearer = match &credentials.grant {
            Some(Grant::Own(grant)) => Some(grant.bearer().await?),
            _ => consent,
        };
        if let Some(value) =
            bearer.as_ref().and_then(|it| sensitive(&format!("Bearer {}", it.token.value.expose_secret())))
        {
            headers.insert(AUTHORIZATION, value);
        }
        let mut login = None;
        if let Some(service) = &credentials.service {
            login = service.authorize(headers).await?.map(|token| (service, token));
        }

        let mut response = client.send(peer.clone(), &url, request, timeouts).await?.map(BodyExt::boxed_unsync);
        // Noted first, since even an answer that cannot be unpacked may refuse a token.
        if let Some(Bearer { slot, token, .. }) = &bearer {
            slot.report(token, response.status() == StatusCode::UNAUTHORIZED);
        }
        if let Some((service, token)) = &login {
            service.note_answer(token, response.status(), &[]);
        }
        if credentials.are_secret() {
            response = unzip::plain(response, peer)?;
        }
        response = echo::masked(response, &credentials.mask);
        if let Some(Bearer { token, mask, .. }) = bearer {
            response = echo::masked(echo::masked(response, &token.mask), &mask);
        }
        if let Some((_, token)) = login {
            response = echo::masked(response, &token.mask);
        }
        Ok(response)
    }
}
