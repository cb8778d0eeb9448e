//! The one client for the outside: address rules, pools and credentials.
//!
//! A call goes from [`Outbound::bind`], which fills in a worker's secrets, through [`Upstreams::route`],
//! which allows or refuses it, to [`Call::send`].

mod address;
mod ceilings;
mod client;
mod errand;
pub mod jwt;
mod login;
mod mask;
pub mod oauth;
mod retry_after;
mod service;
pub mod sql;
mod tenant;
pub mod token;
mod upstream;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, StatusCode};
use parking_lot::RwLock;
use wharfie_model::{
    destination::Destination,
    name::{Name, Scope},
    namespace::NamespaceDefinition,
    secret::{SecretValues, Template},
    shared::Shared,
    upstream::{CallError, CallFault, HttpUpstream},
};

use self::{
    address::Reach,
    client::{Client, Endpoint, Peer, origin_of},
    token::{TokenSlot, Tokens},
    upstream::Upstream,
};
pub use self::{
    ceilings::Bounds,
    errand::{ClientCredentials, Errand},
    login::{BasicLogin, OAuthClient},
    mask::Mask,
    retry_after::retry_after,
    service::{Login, Service},
    upstream::{Call, Upstreams},
};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// What the operator sets.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// PEM files of certificate authorities to trust beside the system's.
    pub extra_cas: Vec<PathBuf>,
}

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

/// Pools and cached tokens. Clones share them.
#[derive(Clone)]
pub struct Outbound {
    client: Shared<Client>,
    tokens: Shared<Tokens>,
    provided: Shared<RwLock<BTreeMap<String, Arc<Service>>>>,
}

impl Outbound {
    /// Reads and checks the extra CAs.
    pub fn new(settings: &Settings) -> Result<Self, StartError> {
        Ok(Self { client: Shared::new(Client::new(settings)?), tokens: Shared::default(), provided: Shared::default() })
    }

    /// Says where tenants' ceilings are found, which are then looked up for each call. Until this is called, only
    /// the default namespace may call anything.
    pub fn follow_tenants(&self, find: impl Fn(&Name) -> Option<Arc<NamespaceDefinition>> + Send + Sync + 'static) {
        _ = self.client.tenants.find.set(Box::new(find));
    }

    /// Fills `secrets` into one worker's HTTP upstreams; `urls` are the operator's overrides. An upstream that
    /// cannot be filled fails when called.
    pub fn bind(
        &self,
        owner: &Scope,
        upstreams: &[(&Name, &HttpUpstream)],
        urls: &BTreeMap<Name, Template>,
        secrets: &SecretValues,
        config: oauth::ConfigValue,
    ) -> Upstreams {
        let all = upstreams
            .iter()
            .map(|&upstream| Upstream::bind(self, owner, upstream, urls.get(upstream.0), secrets, config));
        Upstreams::new(self.client.clone(), owner, all.collect())
    }

    /// Where `owner` keeps the token that it gets with `credentials`: all that its request for one is made of.
    pub fn token_slot(&self, owner: &Scope, credentials: &[&str]) -> Arc<TokenSlot> {
        self.tokens.slot(owner, format!("{credentials:?}"))
    }

    /// A GET that the host makes for `namespace`, of a URL that a manifest names outright (a JWKS). Fails unless
    /// the status is 200.
    async fn fetch(&self, namespace: &Name, url: &str, most_bytes: usize) -> Result<Bytes, CallError> {
        let url = Destination::parse_exact(url)
            .map_err(|fault| CallError { kind: CallFault::Invalid, message: fault.to_string() })?;
        let peer = Arc::new(Peer {
            endpoint: Endpoint::of(&url, Some(Scope::of_server(namespace.clone(), "fetch")), Reach::Named),
            title: "the server".into(),
            origin: Some(origin_of(&url)),
            section: None,
            timeout: FETCH_TIMEOUT,
            max_response: most_bytes,
        });
        match self.client.ask(peer.clone(), &url, Request::default()).await? {
            (StatusCode::OK, body) => Ok(body),
            (status, _) => Err(peer.error(CallFault::Broken, format!("answered {status}, not 200"))),
        }
    }
}
