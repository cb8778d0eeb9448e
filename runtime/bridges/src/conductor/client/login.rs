//! Exchanging a key and a secret for a token.

use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{HeaderName, HeaderValue, StatusCode};
use serde_json::{Value, json};
use wharfie_model::{
    secret::{ExposeSecret, Secret},
    upstream::{CallError, CallFault},
};
use wharfie_outbound::{
    Login, Mask, Service,
    token::{Issued, Token},
};

use super::refusal;
use crate::conductor::shapes::ErrorBody;

const HEADER: HeaderName = HeaderName::from_static("x-authorization");
/// A token does not say when it ends. The official SDKs keep one for longer than this.
const LIFETIME: Duration = Duration::from_secs(30 * 60);

/// An application's credentials.
pub struct AccessKey {
    /// Its id.
    pub id: String,
    /// Its secret.
    pub secret: Secret,
}

impl AccessKey {
    /// A server with no route for tokens needs none, and gets the empty one.
    async fn exchange(&self, service: &Service) -> Result<Issued, CallError> {
        let request = json!({"keyId": self.id, "keySecret": self.secret.expose_secret()}).to_string();
        let (status, body) = service.ask_without_token(&service.url(&["token"])?, request.into()).await?;
        let issued = |token: &str| Issued { value: token.into(), lifetime: LIFETIME };
        let failure = |cause| service.error(CallFault::Credentials, format!("gave no token: it {cause}"));
        if status == StatusCode::NOT_FOUND {
            return Ok(issued(""));
        }
        if !status.is_success() {
            let mut said = String::from_utf8_lossy(&body).into_owned();
            Mask::of([self.secret.expose_secret()]).apply(&mut said);
            return Err(failure(refusal(status, said.as_bytes())));
        }
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = answer["token"].as_str().filter(|token| !token.is_empty() && HeaderValue::from_str(token).is_ok());
        token.map(issued).ok_or_else(|| failure("did not answer with JSON that has a `token`; check its URL".into()))
    }
}

impl Login for AccessKey {
    fn issue<'a>(&'a self, service: &'a Service) -> BoxFuture<'a, Result<Issued, CallError>> {
        Box::pin(self.exchange(service))
    }

    fn header(&self, token: &Token) -> Option<(HeaderName, HeaderValue)> {
        let token = Some(token.value.expose_secret()).filter(|token| !token.is_empty())?;
        Some((HEADER, HeaderValue::from_str(token).ok()?))
    }

    fn is_refusal(&self, status: StatusCode, body: &[u8]) -> bool {
        let blames_token = |body: ErrorBody| matches!(body.error.as_deref(), Some("EXPIRED_TOKEN" | "INVALID_TOKEN"));
        status == StatusCode::UNAUTHORIZED
            || status == StatusCode::FORBIDDEN && serde_json::from_slice(body).is_ok_and(blames_token)
    }
}
