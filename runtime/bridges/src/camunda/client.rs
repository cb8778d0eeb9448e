//! Calls to one cluster's REST API, and what its refusals mean.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, StatusCode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use wharfie_model::{
    BadInput, cut,
    destination::Destination,
    secret::Secret,
    upstream::{CallError, CallFault},
};
use wharfie_outbound::{BasicLogin, Login, OAuthClient, Outbound, Service};

use crate::reply::{REASON_BYTES, excerpt};

/// How to reach a cluster.
pub struct Settings {
    /// Its address, with or without the final `/v2`.
    pub url: String,
    /// How to sign in.
    pub credentials: Credentials,
    /// The tenant of messages and new instances.
    pub tenant: Option<String>,
    /// The tenants whose jobs are taken.
    pub job_tenants: Vec<String>,
    /// Each call must end within this.
    pub timeout: Duration,
}

/// How to sign in to a cluster.
pub enum Credentials {
    /// Not at all.
    None,
    /// With a user's name and password.
    Basic(String, Secret),
    /// With tokens from an OAuth 2 issuer.
    OAuth(Box<OAuthClient>),
}

/// One cluster. Clones share its token and connections.
#[derive(Clone)]
pub struct Client {
    service: Arc<Service>,
    pub(super) tenant: Option<Arc<str>>,
    pub(super) job_tenants: Arc<[String]>,
}

/// Why a call failed. The text names the cluster, and holds no secret.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Error {
    pub kind: Refusal,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// It will never take this request.
    Unfit,
    /// It has no such job or process.
    NotFound,
    /// The job is in another state, or the thing exists already.
    Conflict,
    /// It asks its clients to slow down.
    BackPressure,
    /// Anything else, which may pass.
    Other,
}

/// An RFC 9457 document.
#[derive(Deserialize)]
struct Problem {
    title: String,
    detail: Option<String>,
}

/// The key of a job or the like: a number in Camunda 8.6, and text since.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Key(pub String);

impl TryFrom<Value> for Key {
    type Error = &'static str;

    fn try_from(key: Value) -> Result<Self, Self::Error> {
        let number = key.as_i64().or_else(|| key.as_str()?.parse().ok());
        number.map(|number| Self(number.to_string())).ok_or("a key is not a whole number")
    }
}

impl Client {
    /// Checks the settings, and calls nobody.
    pub fn new(outbound: &Outbound, settings: Settings) -> Result<Self, BadInput> {
        let Settings { url, credentials, tenant, job_tenants, timeout } = settings;
        let mut base = Destination::parse_exact(&url)?;
        if base.query().is_some() {
            return Err(BadInput::Invalid("the URL has a query; write it like https://camunda.example.com/v2".into()));
        }
        let root = base.path().trim_end_matches('/');
        base.set_path(&format!("{}/v2", root.strip_suffix("/v2").unwrap_or(root)));
        let login: Option<Box<dyn Login>> = match credentials {
            Credentials::None => None,
            Credentials::Basic(user, password) => Some(Box::new(BasicLogin::new(&user, &password))),
            Credentials::OAuth(client) => Some(outbound.oauth_login("Camunda's token endpoint", *client, timeout)),
        };
        let service = outbound.service("Camunda".into(), base, timeout, login);
        Ok(Self { service, tenant: tenant.map(Arc::from), job_tenants: job_tenants.into() })
    }

    /// Sends the object `request`, and gives the body of a success. Fields that are null are left out,
    /// since a release refuses those that it does not know.
    pub(super) async fn send(&self, method: Method, path: &[&str], mut request: Value) -> Result<Bytes, Error> {
        if let Some(fields) = request.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        let (status, body) = self.service.ask(method, &self.service.url(path)?, request.to_string().into()).await?;
        if status.is_success() {
            return Ok(body);
        }
        let (kind, predicate) = refusal(status, &body);
        Err(Error { kind, ..self.service.error(CallFault::Broken, predicate).into() })
    }

    pub(super) fn read<'b, T: Deserialize<'b>>(&self, body: &'b [u8]) -> Result<T, Error> {
        serde_json::from_slice(body).map_err(|_| {
            let start = excerpt(&self.service.masked(body));
            self.service
                .error(CallFault::Broken, format!("gave an answer that is not its own: {start}; check its URL"))
                .into()
        })
    }

    pub(super) async fn post<T: DeserializeOwned>(&self, path: &[&str], request: Value) -> Result<T, Error> {
        self.read(&self.send(Method::POST, path, request).await?)
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self { kind: Refusal::Other, cause: error.to_string() }
    }
}

fn refusal(status: StatusCode, body: &[u8]) -> (Refusal, String) {
    let said = serde_json::from_slice(body).ok().map(|Problem { title, detail }| match detail {
        Some(detail) => format!("{title}: {detail}"),
        None => title,
    });
    // A proxy's page says nothing of a job, whatever its status.
    let kind = match (status.as_u16(), &said) {
        (429, _) => Refusal::BackPressure,
        (500 | 503, Some(said)) if said.contains("RESOURCE_EXHAUSTED") => Refusal::BackPressure,
        (400, Some(_)) | (413, _) => Refusal::Unfit,
        (404, Some(_)) => Refusal::NotFound,
        (409, Some(_)) => Refusal::Conflict,
        _ => Refusal::Other,
    };
    let remedy = match status.as_u16() {
        401 | 403 => "; check the credentials and what they are allowed",
        300..=399 => "; redirects are not followed, so give the URL that it leads to",
        404 if said.is_none() => "; check its URL",
        _ => "",
    };
    let said = said.map_or_else(|| excerpt(body), |said| cut(said, REASON_BYTES));
    (kind, format!("answered {status}: {said}{remedy}"))
}

pub(super) fn millis(length: Duration) -> i64 {
    i64::try_from(length.as_millis()).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_clusters_own_word_ends_a_job() {
        let kind = |status, body: &str| refusal(StatusCode::from_u16(status).unwrap(), body.as_bytes()).0;
        assert_eq!(kind(404, r#"{"title": "NOT_FOUND"}"#), Refusal::NotFound);
        assert_eq!([404, 409, 400, 503].map(|status| kind(status, "<html>")), [Refusal::Other; 4]);
        assert_eq!(kind(500, r#"{"title": "x", "detail": "RESOURCE_EXHAUSTED"}"#), Refusal::BackPressure);
    }

    #[test]
    fn a_key_is_read_from_a_number_or_its_text() {
        let read = |json| serde_json::from_str::<Key>(json).ok().map(|key| key.0);
        assert_eq!(
            [read("2251799813685249"), read("\"2251799813685249\"")],
            [0; 2].map(|_| Some("2251799813685249".into()))
        );
        assert_eq!(read("\"../7\""), None);
    }
}
