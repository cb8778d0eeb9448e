//! Hooks, as a manifest describes them, and what their journals hold.

use std::{collections::BTreeMap, time::Duration};

use http::HeaderName;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{attempt::LogLine, name::Name, time::Time};

/// An HTTP endpoint that feeds a queue, or that the guest answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// How a caller proves who it is.
    pub verify: Verify,
    /// The queue that takes each request as a job. Without one, the guest replies.
    pub queue: Option<Name>,
    /// A handshake to answer that the scheme does not imply.
    pub handshake: Option<Handshake>,
    /// What tells a delivery from its repeats.
    pub delivery_id: DeliveryId,
    /// Where a job's key comes from.
    pub key: Option<Source>,
}

impl Hook {
    /// The secrets that it needs.
    pub fn secrets(&self) -> impl Iterator<Item = &Name> {
        let for_handshake = match self.verify.scheme() {
            Some(Scheme::Meta { verify_token }) => Some(verify_token),
            _ => None,
        };
        self.verify.secrets().iter().chain(for_handshake)
    }
}

/// How a hook's caller proves who it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verify {
    /// It does not: anyone who can reach the hook can call it.
    None,
    /// It knows a secret.
    Secret {
        /// How it shows that.
        scheme: Scheme,
        /// One secret, or two while one replaces the other.
        secrets: Vec<Name>,
        /// How far a signed time may be from now, either way.
        tolerance: Duration,
    },
    /// It holds a token that an issuer has signed.
    Jwt(Jwt, TokenPlace),
}

impl Verify {
    /// The name that the manifest gives it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Jwt(..) => "jwt",
            Self::Secret { scheme, .. } => match scheme {
                Scheme::Standard => "standard",
                Scheme::Github => "github",
                Scheme::Stripe => "stripe",
                Scheme::Slack => "slack",
                Scheme::Shopify => "shopify",
                Scheme::Twilio => "twilio",
                Scheme::Meta { .. } => "meta",
                Scheme::Hmac(_) => "hmac",
                Scheme::Token(_) => "token",
                Scheme::Graph => "graph",
            },
        }
    }

    /// Its scheme, if it rests on a shared secret.
    pub fn scheme(&self) -> Option<&Scheme> {
        if let Self::Secret { scheme, .. } = self { Some(scheme) } else { None }
    }

    /// The secrets that a caller may know.
    pub fn secrets(&self) -> &[Name] {
        if let Self::Secret { secrets, .. } = self { secrets } else { &[] }
    }
}

/// How a caller shows that it knows a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Standard Webhooks, and Svix.
    Standard,
    /// GitHub's signature.
    Github,
    /// Stripe's.
    Stripe,
    /// Slack's.
    Slack,
    /// Shopify's.
    Shopify,
    /// Twilio's, which covers the URL.
    Twilio,
    /// Meta's.
    Meta {
        /// The secret that its handshake shows.
        verify_token: Name,
    },
    /// A signature that the manifest describes.
    Hmac(Hmac),
    /// The secret itself.
    Token(TokenPlace),
    /// The secret as the `clientState` of each of Microsoft Graph's notifications.
    Graph,
}

/// An HMAC of the body, in a header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hmac {
    /// The header.
    pub header: HeaderName,
    /// What comes before the signature in it.
    pub prefix: String,
    /// The hash.
    pub algorithm: Algorithm,
    /// How the signature is written.
    pub encoding: Encoding,
    /// The header with a signed time, and what is signed before the body, with [`Self::TIMESTAMP`] in it.
    pub timestamp: Option<(HeaderName, String)>,
}

impl Hmac {
    /// Stands for the time in the text that is signed.
    pub const TIMESTAMP: &str = "{timestamp}";
}

/// The hash of an HMAC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    /// SHA-1.
    Sha1,
    /// SHA-256.
    #[default]
    Sha256,
    /// SHA-512.
    Sha512,
}

/// How a signature is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// Hex digits, in either case.
    #[default]
    Hex,
    /// Base64, padded or not.
    Base64,
}

/// Where a request carries a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenPlace {
    /// `Authorization: Bearer`, or the query parameter `access_token`.
    Bearer,
    /// The whole of this header.
    Header(HeaderName),
    /// This query parameter.
    Query(String),
}

/// What a JSON Web Token must be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Jwt {
    /// The URL of the issuer's public keys.
    pub jwks: String,
    /// Its `iss`.
    pub issuer: String,
    /// Its `aud`, or one of them.
    pub audience: String,
    /// Other claims, each with the text that it must be or list.
    pub claims: BTreeMap<String, String>,
}

/// The handshakes of senders that have no scheme of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Handshake {
    /// Azure Event Grid's, in its own schema and as CloudEvents.
    EventGrid,
    /// The `OPTIONS` request of CloudEvents.
    Cloudevents,
}

/// What tells a delivery from its repeats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeliveryId {
    /// Whatever the scheme's sender gives.
    OfScheme,
    /// This.
    From(Source),
    /// Nothing: every request makes a job.
    None,
}

/// A value in a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A header.
    Header(HeaderName),
    /// The unescaped steps of a JSON pointer into the body.
    Pointer(Vec<String>),
}

/// Something that an operator may want to know about one request to a hook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HookEvent {
    /// When it was answered.
    pub at: Time,
    /// What came of it.
    pub kind: HookEventKind,
    /// The status that the caller got.
    pub status: u16,
    /// Why it was refused, or failed.
    pub reason: Option<String>,
    /// What the guest logged.
    pub logs: Vec<LogLine>,
}

/// What came of a request to a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum HookEventKind {
    /// The request was at fault.
    Refused = 0,
    /// The guest or the server was.
    Failed = 1,
    /// The guest answered, and logged something.
    Logged = 2,
}

/// The steps of a JSON pointer, if `text` is one.
pub fn pointer_steps(text: &str) -> Option<Vec<String>> {
    Some(text.strip_prefix('/')?.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect())
}
