//! A typed client for Conductor's metadata, workflow and task routes.

mod login;
mod metadata;
mod tasks;
mod workflows;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, StatusCode};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use wharfie_model::{
    BadInput, cut,
    destination::Destination,
    name::Name,
    upstream::{CallError, CallFault},
};
use wharfie_outbound::{Login, Outbound, Service};

pub use self::{
    login::AccessKey,
    metadata::WorkflowDef,
    tasks::Poll,
    workflows::{Found, Search, Start, Workflow, WorkflowSummary},
};
use super::shapes::ErrorBody;
use crate::reply::{REASON_BYTES, excerpt};

/// The result of a call to Conductor.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The text names the server, and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// No usable answer came.
    #[error(transparent)]
    Call(#[from] CallError),
    /// The server answered with this status, which is not a success.
    #[error("{1}")]
    Refused(StatusCode, String),
}

/// An answer, beside all of the JSON that it was read from.
pub struct Answer<T> {
    /// The fields that this client knows.
    pub value: T,
    /// The JSON.
    pub sent: Box<RawValue>,
}

/// One Conductor server. Clones share its token and connections.
#[derive(Clone)]
pub struct Client {
    service: Arc<Service>,
}

/// A query's parameters. Those with no value are left out.
type Query<'a> = &'a [(&'a str, Option<&'a str>)];

impl Client {
    /// The server at `url`, with or without its final `/api`. Each call must end within `timeout`.
    pub fn new(
        outbound: &Outbound,
        name: &Name,
        url: &str,
        key: Option<AccessKey>,
        timeout: Duration,
    ) -> Result<Self, BadInput> {
        let mut base = Destination::parse_exact(url)?;
        if base.query().is_some() {
            return Err(BadInput::Invalid(
                "the URL has a query; write it like https://conductor.example.com/api".into(),
            ));
        }
        let root = base.path().trim_end_matches('/');
        base.set_path(&format!("{}/api", root.strip_suffix("/api").unwrap_or(root)));
        let login = key.map(|key| Box::new(key) as Box<dyn Login>);
        Ok(Self { service: outbound.service(format!("Conductor server \"{name}\""), base, timeout, login) })
    }

    /// Lets manifests have this server as an upstream, and [`Self::provided`] find it.
    pub fn provide(self, outbound: &Outbound, name: &Name) {
        outbound.provide(upstream_name(name), self.service);
    }

    /// The server that was provided under `name`.
    pub fn provided(outbound: &Outbound, name: &Name) -> Option<Self> {
        outbound.provided(&upstream_name(name)).map(|service| Self { service })
    }

    /// Gives the body of a success.
    async fn call(&self, method: Method, path: &[&str], query: Query<'_>, json: Bytes) -> Result<Bytes> {
        let mut url = self.service.url(path)?;
        for (name, value) in query.iter().filter_map(|(name, value)| Some((name, (*value)?))) {
            url.query_pairs_mut().append_pair(name, value);
        }
        let (status, body) = self.service.ask(method, &url, json).await?;
        if status.is_success() {
            return Ok(body);
        }
        // A proxy answers 404 while it has no route to the server, which says nothing of a task.
        let has_reason = |body: ErrorBody| !body.message.is_empty();
        if status == StatusCode::NOT_FOUND && !serde_json::from_slice(&body).is_ok_and(has_reason) {
            return Err(self.nonsense(&body, &status.to_string()));
        }
        Err(Error::Refused(status, self.service.error(CallFault::Broken, refusal(status, &body)).message))
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str], query: Query<'_>) -> Result<T> {
        self.read(&self.call(Method::GET, path, query, Bytes::new()).await?)
    }

    async fn get_whole<T: DeserializeOwned>(&self, path: &[&str], query: Query<'_>) -> Result<Answer<T>> {
        let sent: Box<RawValue> = self.get(path, query).await?;
        Ok(Answer { value: self.read(sent.get().as_bytes())?, sent })
    }

    async fn send(&self, method: Method, path: &[&str], body: &(impl Serialize + Sync + ?Sized)) -> Result<Bytes> {
        let unfit = |error| self.service.error(CallFault::Invalid, format!("cannot be sent this: {error}"));
        self.call(method, path, &[], serde_json::to_vec(body).map_err(unfit)?.into()).await
    }

    /// A call that has no body, and whose answer says nothing.
    async fn command(&self, method: Method, path: &[&str], query: Query<'_>) -> Result<()> {
        self.call(method, path, query, Bytes::new()).await.map(drop)
    }

    fn read<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| self.nonsense(body, &error.to_string()))
    }

    fn nonsense(&self, body: &[u8], fault: &str) -> Error {
        let fault = String::from_utf8_lossy(&self.service.masked(fault.as_bytes())).into_owned();
        let (fault, start) = (cut(fault, 200), excerpt(&self.service.masked(body)));
        let predicate = format!("gave an answer that is not Conductor's ({fault}): {start}; check its URL");
        self.service.error(CallFault::Broken, predicate).into()
    }
}

fn upstream_name(server: &Name) -> String {
    format!("conductor/{server}")
}

/// What a server did that answered with an error.
fn refusal(status: StatusCode, body: &[u8]) -> String {
    let ErrorBody { message, validation_errors, .. } = serde_json::from_slice(body).unwrap_or_default();
    let faults = validation_errors.into_iter().map(|fault| format!("{}: {}", fault.path, fault.message));
    let reason = Vec::from_iter(Some(message).filter(|text| !text.is_empty()).into_iter().chain(faults)).join("; ");
    let remedy = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check the key and the secret",
        _ if status.is_redirection() => "; redirects are not followed, so give the URL that it leads to",
        _ => "",
    };
    match (reason.is_empty(), body.is_empty()) {
        (false, _) => format!("answered {status}: {}{remedy}", cut(reason.as_str(), REASON_BYTES)),
        (true, false) => format!("answered {status}: {}{remedy}", excerpt(body)),
        (true, true) => format!("answered {status}{remedy}"),
    }
}
