//! The one client for the outside: address rules, pools and credentials.

#![allow(missing_docs, unused)]

mod mask;
pub mod sql;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use wharfie_model::{
    name::{Name, Scope},
    secret::{SecretValues, Template},
    upstream::{CallBody, CallError, HttpUpstream, Timeouts},
};

pub use self::mask::Mask;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// PEM files of certificate authorities to trust beside the system's.
    pub extra_cas: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

/// Pools and cached tokens. Clones share them.
#[derive(Clone)]
pub struct Outbound;

impl Outbound {
    pub fn new(settings: &Settings) -> Result<Self, StartError> {
        Ok(Self)
    }

    /// Fills `secrets` into one worker's HTTP upstreams; `urls` are the operator's overrides. An upstream that cannot be filled fails when called.
    pub fn bind(
        &self,
        owner: &Scope,
        upstreams: &[(&Name, &HttpUpstream)],
        urls: &BTreeMap<Name, Template>,
        secrets: &SecretValues,
    ) -> Upstreams {
        Upstreams
    }

    /// A GET that the host makes for itself, of a URL that a manifest names outright (a JWKS). Fails unless the status is 200.
    pub async fn fetch(&self, url: &str, most_bytes: usize) -> Result<Bytes, CallError> {
        todo!()
    }
}

pub struct Upstreams;

impl Upstreams {
    /// Finds the upstream of a guest's request, or refuses it. No I/O.
    pub fn route(&self, request: http::Request<CallBody>) -> Result<Call, CallError> {
        todo!()
    }
}

pub struct Call;

impl Call {
    /// What a pause applies to: the upstream's name, and for a wildcard `NAME/HOST`.
    pub fn target(&self) -> &str {
        todo!()
    }

    pub async fn send(self, timeouts: Timeouts) -> Result<http::Response<CallBody>, CallError> {
        todo!()
    }
}

/// The pause that a 429 or 503 with a readable `Retry-After` asks for, an hour at most.
pub fn retry_after(status: http::StatusCode, headers: &http::HeaderMap, now: SystemTime) -> Option<Duration> {
    todo!()
}
