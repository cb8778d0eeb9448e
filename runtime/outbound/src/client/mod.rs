//! HTTP/1.1 exchanges over pooled connections. Knows nothing of manifests or credentials.
//!
//! It follows no redirect and uses no proxy, since either would lead to an address that was not judged.

mod dial;
mod download;
mod peer;
mod pool;
#[cfg(test)]
mod tests;
mod tls;
mod upload;

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, StatusCode, Version,
    header::{HOST, USER_AGENT},
    request::Parts,
    uri::PathAndQuery,
};
use http_body_util::BodyExt;
use tokio::{sync::OwnedSemaphorePermit, time::timeout};
use url::{Position, Url};
use wharfie_model::upstream::{CallBody, CallError, CallFault, Timeouts};

pub(crate) use self::{
    dial::dial,
    peer::{Endpoint, Peer, origin_of},
    tls::Protocol,
};
use self::{
    download::{Download, Loan},
    pool::{Connection, Pool},
    tls::Tls,
    upload::{Upload, unless_silent},
};
use crate::{
    Settings, StartError,
    tenant::{Tenancy, Tenant, Tenants},
};

const AGENT: &str = concat!("wharfie/", env!("CARGO_PKG_VERSION"));

pub(crate) struct Client {
    pool: Pool,
    pub tls: Tls,
    pub tenants: Tenants,
}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self, StartError> {
        Ok(Self { pool: Pool::default(), tls: Tls::new(settings)?, tenants: Tenants::default() })
    }

    /// The tenant that calls `peer`, if one does. Fails if its ceilings, as they are now, rule that host out.
    pub fn admit(&self, peer: &Peer) -> Result<Tenancy, CallError> {
        let Some(owner) = &peer.endpoint.owner else { return Ok(None) };
        let denied = |cause| peer.error(CallFault::Denied, cause);
        let tenancy = self.tenants.of(&owner.namespace).map_err(denied)?;
        if let Some(tenant) = &tenancy {
            tenant.bounds().check_host(&peer.endpoint.host).map_err(denied)?;
        }
        Ok(tenancy)
    }

    /// Sends `request` to `url`, which lies at `peer`. The request's own URI is ignored.
    pub async fn send(
        &self,
        peer: Arc<Peer>,
        url: &Url,
        request: Request<CallBody>,
        timeouts: Timeouts,
    ) -> Result<Response<Download>, CallError> {
        let (mut head, body) = request.into_parts();
        address(&mut head, url)
            .map_err(|error| peer.error(CallFault::Invalid, format!("cannot be called: {error}")))?;
        let upload = Upload::begin(&mut head, body).await?;
        let (progress, patience) = (upload.progress(), peer.patience(timeouts.first_byte));
        let mut request = Request::from_parts(head, upload);
        let tenancy = self.admit(&peer)?;
        let seat = match &tenancy {
            Some(tenant) => Some(Box::pin(seat(tenant, &peer, timeouts)).await?),
            None => None,
        };
        let mut kept = self.pool.take(&peer.endpoint, &tenancy).await;
        loop {
            let is_kept = kept.is_some();
            let spare = if is_kept { copy_if_repeatable(&request) } else { None };
            let mut connection = match kept.take() {
                Some(connection) => connection,
                // Boxed, since a handshake's state is large and most calls have no need of it.
                None => Box::pin(self.connect(&peer, &tenancy, timeouts)).await?,
            };
            let answer =
                unless_silent(patience, progress.as_deref(), connection.sender.try_send_request(request)).await;
            let mut failure = match answer.ok_or_else(|| peer.silent(patience, "after the request"))? {
                Ok(response) => {
                    let loan = Loan { pool: self.pool.clone(), connection, upload: progress, seat };
                    let patience = peer.patience(timeouts.between_bytes);
                    return Download::begin(response, loan, peer, patience);
                }
                Err(failure) => failure,
            };
            // A server may close a kept connection just as it is taken. One more try is made, on a new one.
            let (unsent, error) = (failure.take_message().filter(|_| is_kept), failure.into_error());
            request = unsent.or(spare.filter(|_| !error.is_parse())).ok_or_else(|| peer.broken(&error))?;
        }
    }

    /// A small exchange of the host's own, which as a whole must end within the peer's time-out.
    pub async fn ask(
        &self,
        peer: Arc<Peer>,
        url: &Url,
        request: Request<CallBody>,
    ) -> Result<(StatusCode, Bytes), CallError> {
        let asking = async {
            let response = self.send(peer.clone(), url, request, Timeouts::default()).await?;
            Ok((response.status(), response.into_body().collect().await?.to_bytes()))
        };
        timeout(peer.timeout, asking).await.map_err(|_| peer.silent(peer.timeout, "or slow"))?
    }

    async fn connect(&self, peer: &Peer, tenancy: &Tenancy, timeouts: Timeouts) -> Result<Connection, CallError> {
        let connecting = async {
            let stream = dial(peer, tenancy.as_deref()).await?;
            let connection = if peer.endpoint.is_tls {
                Connection::over(self.tls.shake_hands(peer, stream, Protocol::Http).await?, tenancy.clone()).await
            } else {
                Connection::over(stream, tenancy.clone()).await
            };
            connection.map_err(|error| peer.broken(&error))
        };
        let patience = peer.patience(timeouts.connect);
        timeout(patience, connecting).await.map_err(|_| peer.silent(patience, "while a connection was being made"))?
    }
}

/// Waits until `tenant` may use one more connection.
async fn seat(tenant: &Tenant, peer: &Peer, timeouts: Timeouts) -> Result<OwnedSemaphorePermit, CallError> {
    let seat = timeout(peer.patience(timeouts.connect), tenant.in_use.clone().acquire_owned()).await;
    seat.ok().and_then(Result::ok).ok_or_else(|| peer.error(CallFault::Connect, tenant.exhausted()))
}

fn address(head: &mut Parts, url: &Url) -> http::Result<()> {
    head.uri = PathAndQuery::try_from(&url[Position::BeforePath..Position::AfterQuery])?.into();
    head.version = Version::HTTP_11;
    head.headers.insert(HOST, url[Position::BeforeHost..Position::AfterPort].try_into()?);
    head.headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
    Ok(())
}

/// A copy of a request that would do no harm if it arrived twice.
fn copy_if_repeatable(request: &Request<Upload>) -> Option<Request<Upload>> {
    if !request.method().is_idempotent() && !request.headers().contains_key("idempotency-key") {
        return None;
    }
    let mut copy = Request::new(request.body().try_clone()?);
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    Some(copy)
}
