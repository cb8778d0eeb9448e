//! Checking that a request's sender knows a hook's secret.
//!
//! [`examine`] reads the head, so that most strangers are turned away before their body is read,
//! and [`Proof::confirm`] the raw body. Neither reads a clock. An error is the reason for the
//! operator, and never holds a secret or a signature.

pub mod mac;
#[cfg(test)]
mod tests;

use std::time::Duration;

use axum::http::request::Parts;
use bytes::Bytes;
use wharfie_model::{
    hook::{Algorithm, Encoding, Hmac, Scheme},
    name::Name,
    secret::{MissingSecret, SecretValues, value_of},
    time::{Period, Time},
};

use super::{fields::first_header, graph, origin::Origin, token, twilio};

pub const STANDARD_ID: [&str; 2] = ["webhook-id", "svix-id"];
const STANDARD_TIME: [&str; 2] = ["webhook-timestamp", "svix-timestamp"];
const MISMATCH: &str =
    "the signature does not match; check that the sender has the same secret, and that no proxy alters the body";

/// The time now, and how far from it a signed time may be.
pub type Window = (Time, Duration);

/// What a request's head claims about its body.
pub enum Proof {
    Signature(Signature),
    Twilio(twilio::Signature),
    ClientState,
}

/// HMACs of the body, of which one must be right.
pub struct Signature {
    algorithm: Algorithm,
    /// What is signed before the body.
    preamble: String,
    offered: Vec<Vec<u8>>,
    /// Whether the key is what the secret decodes to.
    has_encoded_key: bool,
}

/// The headers that may hold a scheme's own signature. The manifest names those of the others.
pub fn signature_headers(scheme: &Scheme) -> &'static [&'static str] {
    match scheme {
        Scheme::Standard => &["webhook-signature", "svix-signature"],
        Scheme::Github | Scheme::Meta { .. } => &["x-hub-signature-256"],
        Scheme::Stripe => &["stripe-signature"],
        Scheme::Slack => &["x-slack-signature"],
        Scheme::Shopify => &["x-shopify-hmac-sha256", "shopify-hmac-sha256"],
        Scheme::Twilio => &["x-twilio-signature"],
        Scheme::Hmac(_) | Scheme::Token(_) | Scheme::Graph => &[],
    }
}

/// The values of those of a hook's secrets that are set. An empty one would let anybody in.
pub fn keys<'s>(names: &[Name], values: &'s SecretValues) -> Result<Vec<&'s str>, MissingSecret> {
    let keys: Vec<_> =
        names.iter().filter_map(|name| value_of(name, values).ok()).filter(|key| !key.is_empty()).collect();
    match names.first() {
        Some(name) if keys.is_empty() => Err(MissingSecret(name.clone())),
        _ => Ok(keys),
    }
}

/// Gives nothing if the head is proof enough.
pub fn examine(
    scheme: &Scheme,
    head: &Parts,
    keys: &[&str],
    window: Window,
    origin: impl FnOnce() -> Result<Origin, String>,
) -> Result<Option<Proof>, String> {
    let written = || first_header(head, signature_headers(scheme));
    let signature = match scheme {
        Scheme::Token(place) => return token::check(place, head, keys).map(|()| None),
        Scheme::Graph => return Ok(Some(Proof::ClientState)),
        Scheme::Twilio => {
            let offered = Signature::new([written()?], "", Encoding::Base64)?.offered;
            return Ok(Some(Proof::Twilio(twilio::Signature::new(offered, &origin()?, head))));
        }
        Scheme::Github | Scheme::Meta { .. } => Signature::new([written()?], "sha256=", Encoding::Hex)?,
        Scheme::Shopify => Signature::new([written()?], "", Encoding::Base64)?,
        Scheme::Standard => {
            let signature = Signature::new(written()?.split(' '), "v1,", Encoding::Base64)?;
            let (id, time) = (first_header(head, &STANDARD_ID)?, fresh(first_header(head, &STANDARD_TIME)?, window)?);
            Signature { preamble: [id, ".", time, "."].concat(), has_encoded_key: true, ..signature }
        }
        Scheme::Stripe => {
            let items = written()?.split(',').map(str::trim);
            let time = items.clone().find_map(|item| item.strip_prefix("t=")).unwrap_or_default();
            Signature { preamble: [fresh(time, window)?, "."].concat(), ..Signature::new(items, "v1=", Encoding::Hex)? }
        }
        Scheme::Slack => {
            let signature = Signature::new([written()?], "v0=", Encoding::Hex)?;
            let time = fresh(first_header(head, &["x-slack-request-timestamp"])?, window)?;
            Signature { preamble: ["v0:", time, ":"].concat(), ..signature }
        }
        Scheme::Hmac(Hmac { header, prefix, algorithm, encoding, timestamp }) => {
            let signature = Signature::new([first_header(head, &[header.as_str()])?], prefix, *encoding)?;
            let preamble = match timestamp {
                Some((header, text)) => {
                    text.replace(Hmac::TIMESTAMP, fresh(first_header(head, &[header.as_str()])?, window)?)
                }
                None => String::new(),
            };
            Signature { algorithm: *algorithm, preamble, ..signature }
        }
    };
    Ok(Some(Proof::Signature(signature)))
}

impl Proof {
    /// Gives the body as it may be kept.
    pub fn confirm(&self, keys: &[&str], body: Bytes) -> Result<Bytes, String> {
        match self {
            Self::Signature(signature) => signature.confirm(keys, &body).map(|()| body),
            Self::Twilio(signature) => signature.confirm(keys, &body).map(|()| body),
            Self::ClientState => graph::confirm(keys, &body),
        }
    }
}

impl Signature {
    /// Skips what lacks the `prefix`, which is how senders add new kinds of signature.
    fn new<'t>(written: impl IntoIterator<Item = &'t str>, prefix: &str, encoding: Encoding) -> Result<Self, String> {
        let offered = written.into_iter().filter_map(|text| mac::decode(text.strip_prefix(prefix)?, encoding));
        let offered: Vec<_> = offered.collect();
        if offered.is_empty() {
            let encoding = if encoding == Encoding::Hex { "HEX" } else { "BASE64" };
            return Err(format!("the signature is not written like {prefix}{encoding}"));
        }
        Ok(Self { algorithm: Algorithm::Sha256, preamble: String::new(), offered, has_encoded_key: false })
    }

    fn confirm(&self, keys: &[&str], body: &[u8]) -> Result<(), String> {
        let is_signed_by =
            |key: &[u8]| mac::is_among(&self.offered, self.algorithm, key, &[self.preamble.as_bytes(), body]);
        let mut reason = MISMATCH;
        for key in keys {
            let is_match = if self.has_encoded_key {
                let decoded = mac::decode(key.strip_prefix("whsec_").unwrap_or(key), Encoding::Base64);
                let Some(key) = decoded.filter(|key| !key.is_empty()) else {
                    reason = "the hook's secret is not written like whsec_BASE64; copy it from the sender again";
                    continue;
                };
                is_signed_by(&key)
            } else {
                is_signed_by(key.as_bytes())
            };
            if is_match {
                return Ok(());
            }
        }
        Err(reason.into())
    }
}

/// Gives back a signed time that is near enough to now.
fn fresh(written: &str, (now, tolerance): Window) -> Result<&str, String> {
    let signed: i64 = written.parse().map_err(|_| "the signed time is not a whole number of Unix seconds")?;
    let now = now.0 / 1_000_000;
    if now.abs_diff(signed) <= tolerance.as_secs() {
        return Ok(written);
    }
    Err(format!(
        "the signed time is {} seconds {}, past the tolerance of {}; it is a replay, or a clock is wrong",
        now.abs_diff(signed),
        if signed < now { "old" } else { "ahead" },
        Period(tolerance)
    ))
}
