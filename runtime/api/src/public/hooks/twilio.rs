//! Twilio signs the URL that it called, followed by a form's fields; or a URL that holds the body's hash.

use axum::http::request::Parts;
use sha2::{Digest, Sha256};
use wharfie_model::{hook::Algorithm, limits::show_bytes, quoted};

use super::{
    fields::{header_text, is_form, parameter},
    origin::{Origin, whole_target},
    verify::mac,
};

/// A form is taken apart and sorted before anything is known of its sender. Twilio's are a few kB.
const FORM_BYTES: usize = 256 << 10;

pub struct Signature {
    offered: Vec<Vec<u8>>,
    /// With its port and without, since Twilio signs either.
    origins: [String; 2],
    target: String,
    body_hash: Option<String>,
    is_form: bool,
}

impl Signature {
    pub fn new(offered: Vec<Vec<u8>>, origin: &Origin, head: &Parts) -> Self {
        let Origin { scheme, authority, prefix } = origin;
        let (host, usual_port) = (authority.host(), if origin.is_secure() { 443 } else { 80 });
        let other = if authority.port().is_some() { host.to_owned() } else { format!("{host}:{usual_port}") };
        let uri = whole_target(head);
        Self {
            offered,
            origins: [authority.as_str(), &other].map(|authority| format!("{scheme}://{authority}{prefix}")),
            target: uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            body_hash: parameter(head, "bodySHA256").map(Into::into),
            is_form: header_text(head, "content-type").is_some_and(is_form),
        }
    }

    pub fn confirm(&self, keys: &[&str], body: &[u8]) -> Result<(), String> {
        let fields = match &self.body_hash {
            Some(hash) if hash.eq_ignore_ascii_case(&hex::encode(Sha256::digest(body))) => String::new(),
            Some(_) => return Err("the body does not match the bodySHA256 in the URL".into()),
            None if body.len() > FORM_BYTES => {
                return Err(format!("the URL has no bodySHA256, and a form's limit is {}", show_bytes(FORM_BYTES)));
            }
            None if self.is_form || body.is_empty() => sorted_fields(body),
            None => return Err("the body is not a form, and the URL has no bodySHA256, so it is not signed".into()),
        };
        let is_signed = |origin: &String| {
            let parts = [origin, &self.target, &fields].map(String::as_bytes);
            keys.iter().any(|key| mac::is_among(&self.offered, Algorithm::Sha1, key.as_bytes(), &parts))
        };
        if self.origins.iter().any(is_signed) {
            return Ok(());
        }
        Err(format!(
            "the signature does not match; check the auth token, and set --public-url if Twilio does not call {}",
            quoted(&self.origins[0])
        ))
    }
}

fn sorted_fields(form: &[u8]) -> String {
    let mut fields: Vec<_> = form_urlencoded::parse(form).collect();
    fields.sort_unstable();
    fields.dedup();
    fields.into_iter().flat_map(|(name, value)| [name, value]).collect()
}
