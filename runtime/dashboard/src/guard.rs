//! What keeps other sites from using a visitor's session: the headers of every reply, and the checks of every form.

use std::{sync::LazyLock, time::Duration};

use axum::{
    body::{Body, to_bytes},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::Response,
};
use subtle::ConstantTimeEq;

use crate::{
    api::{Problem, Result},
    assets::SCRIPT,
};

/// The field in which a form sends its proof.
pub const PROOF: &str = "csrf";
const FORM_BYTES: usize = 256 << 10;
pub const FORM_PATIENCE: Duration = Duration::from_secs(30);

/// The script is named by its digest: `'self'` would also allow whatever a guest serves from a hook.
static POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let policy = format!(
        "default-src 'none'; script-src '{}'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        SCRIPT.integrity
    );
    HeaderValue::try_from(policy).unwrap_or(HeaderValue::from_static("default-src 'none'"))
});

pub async fn protect(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, POLICY.clone());
    for (name, value) in [
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// Whether the browser says that another site began this request.
pub fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
}

/// The named values of a query or a form. One that is absent reads as empty.
#[derive(Clone, Default)]
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub async fn read(body: Body) -> Result<Self> {
        let bytes = tokio::time::timeout(FORM_PATIENCE, to_bytes(body, FORM_BYTES)).await.ok().and_then(Result::ok);
        let refusal = "the form is over 256 KiB, or did not arrive within 30 s; use the command line for large values";
        bytes.map(|bytes| Self::parse(&bytes)).ok_or_else(|| Problem::invalid(refusal))
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| &**value)
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    /// Refuses a form that does not come from a page which was given `proof`.
    pub fn check_proof(&self, headers: &HeaderMap, proof: &str) -> Result<()> {
        let is_proven = !proof.is_empty() && bool::from(self.get(PROOF).as_bytes().ct_eq(proof.as_bytes()));
        if is_proven && !is_from_elsewhere(headers) {
            return Ok(());
        }
        let detail = "this form is out of date, or came from another site; load the page again and send it from there";
        Err(Problem::new(StatusCode::FORBIDDEN, detail))
    }
}
