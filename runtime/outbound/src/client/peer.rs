//! The far end of a call: where it is, its limits, and the words for its failures.

use std::{fmt::Display, time::Duration};

use url::{Host, Position, Url};
use wharfie_model::{
    limits::show_bytes,
    name::{Name, Scope},
    time::Period,
    upstream::{CallError, CallFault},
};

use crate::address::Reach;

/// Calls share a connection only if they agree on all of this.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Endpoint {
    /// Absent for the host's own calls.
    pub owner: Option<Scope>,
    pub reach: Reach,
    pub is_tls: bool,
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// Where an `http` or `https` URL leads.
    pub fn of(url: &Url, owner: Option<Scope>, reach: Reach) -> Self {
        let host = url.host().map_or(Host::Domain(String::new()), |host| host.to_owned());
        Self { owner, reach, is_tls: url.scheme() == "https", host, port: url.port_or_known_default().unwrap_or(0) }
    }
}

pub(crate) struct Peer {
    pub endpoint: Endpoint,
    /// What messages call it, such as `upstream "github"`.
    pub title: String,
    /// Its scheme, host and port, unless its URL is a secret.
    pub origin: Option<String>,
    /// The upstream whose settings give the two limits below, if any does.
    pub section: Option<Name>,
    pub timeout: Duration,
    pub max_response: usize,
}

pub(crate) fn origin_of(url: &Url) -> String {
    url[..Position::AfterPort].to_owned()
}

impl Peer {
    /// A failure, with `predicate` said of this peer.
    pub fn error(&self, kind: CallFault, predicate: impl Display) -> CallError {
        let origin = self.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
        CallError { kind, message: format!("{}{origin} {predicate}", self.title) }
    }

    /// How long to wait, given the guest's own limit.
    pub fn patience(&self, guests: Option<Duration>) -> Duration {
        guests.map_or(self.timeout, |limit| limit.min(self.timeout))
    }

    pub fn silent(&self, waited: Duration, when: &str) -> CallError {
        let remedy = if waited < self.timeout { ", the guest's own time-out".into() } else { self.remedy("timeout") };
        self.error(CallFault::Timeout, format!("was silent {when} for {}{remedy}", Period(waited)))
    }

    pub fn too_large(&self) -> CallError {
        let (limit, remedy) = (show_bytes(self.max_response), self.remedy("max_response"));
        self.error(CallFault::TooLarge, format!("answered with more than {limit}{remedy}"))
    }

    pub fn broken(&self, error: &hyper::Error) -> CallError {
        let mut cause: &dyn std::error::Error = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        match cause.downcast_ref::<CallError>() {
            Some(of_upload) => of_upload.clone(),
            None if error.is_parse() => self.error(CallFault::Broken, format!("did not answer in HTTP/1.1: {cause}")),
            None => self.error(CallFault::Broken, format!("broke off the call: {cause}")),
        }
    }

    fn remedy(&self, setting: &str) -> String {
        let remedy = |name| format!("; to allow more, raise `{setting}` in [upstreams.{name}]");
        self.section.as_ref().map(remedy).unwrap_or_default()
    }
}
