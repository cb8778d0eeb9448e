//! The JWTs by which a service account asks for a token (RFC 7523).

use base64::prelude::*;
use jiff::Timestamp;
use rustls::{
    SignatureScheme,
    crypto::aws_lc_rs::sign::any_supported_type,
    pki_types::{PrivateKeyDer, pem::PemObject},
    sign::Signer,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use wharfie_model::{
    oauth::{JwtBearer, OAuth, Subject},
    quoted,
    upstream::{CallError, CallFault},
};

use super::ConfigValue;
use crate::upstream::Filler;

/// The strictest issuers allow no more.
const LIFETIME_SECONDS: i64 = 180;

/// A service account's key file.
#[derive(Default, Deserialize)]
struct KeyFile {
    private_key: String,
    private_key_id: Option<String>,
    client_email: Option<String>,
}

pub(super) struct Assertion {
    signer: Box<dyn Signer>,
    key_digest: String,
    header: Value,
    /// Those that every JWT has.
    claims: Value,
}

impl Assertion {
    pub fn new(oauth: &OAuth, jwt: &JwtBearer, filler: &mut Filler, config: ConfigValue) -> Result<Self, String> {
        let file = KeyFile::read(filler.text(&jwt.key)?)?;
        let filled = |template: &Option<_>| template.as_ref().map(|template| filler.fill(template)).transpose();
        let issuer = filled(&jwt.issuer)?.or(file.client_email);
        let issuer =
            issuer.ok_or("its `key` is not a key file with a `client_email`, so its `oauth` needs an `issuer`")?;
        let subject = match &jwt.subject {
            None => None,
            Some(Subject::Text(text)) => Some(filler.fill(text)?),
            Some(Subject::Config { config: key }) => match config(key) {
                Some(Value::String(subject)) if !subject.is_empty() => Some(subject),
                _ => {
                    return Err(format!(
                        "its `subject` is config value {}, which is empty or not text; set it",
                        quoted(key)
                    ));
                }
            },
        };
        let audience = oauth.audience.clone().map_or_else(|| filler.fill(&oauth.token_url), Ok)?;
        let key_id = filled(&jwt.key_id)?.or(file.private_key_id);
        Ok(Self {
            signer: signer(&file.private_key)?,
            key_digest: hex::encode(Sha256::digest(&file.private_key)),
            header: object([("alg", Some("RS256".into())), ("typ", Some("JWT".into())), ("kid", key_id)]),
            claims: object([
                ("iss", Some(issuer)),
                ("sub", subject),
                ("aud", Some(audience)),
                ("scope", oauth.scope.clone()),
            ]),
        })
    }

    /// Differs if the key or a claim does.
    pub fn identity(&self) -> String {
        format!("{} {} {}", self.key_digest, self.header, self.claims)
    }

    /// A JWT that is good from now, and once.
    pub fn sign(&self) -> Result<String, CallError> {
        let (mut claims, now) = (self.claims.clone(), Timestamp::now().as_second());
        (claims["iat"], claims["exp"]) = (json!(now), json!(now + LIFETIME_SECONDS));
        claims["jti"] = json!(hex::encode(rand::random::<[u8; 16]>()));
        let message = [&self.header, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = self.signer.sign(message.as_bytes()).map_err(|error| CallError {
            kind: CallFault::Credentials,
            message: format!("cannot sign with the upstream's `key`: {error}"),
        })?;
        Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl KeyFile {
    /// Reads a whole key file, or the PEM alone, even with the escaped line breaks that it has in such a file.
    fn read(text: String) -> Result<Self, String> {
        if !text.trim_start().starts_with('{') {
            return Ok(Self { private_key: text.replace("\\n", "\n"), ..Self::default() });
        }
        // The parser's own words could quote the key.
        serde_json::from_str(&text)
            .map_err(|_| "its `key` is not a JSON key file with a `private_key`; set it again".into())
    }
}

fn signer(pem: &str) -> Result<Box<dyn Signer>, &'static str> {
    let der = PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| "its `key` holds no private key in PEM; give one that has no passphrase, or a JSON key file")?;
    let signer = any_supported_type(&der).ok().and_then(|key| key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256]));
    signer.ok_or("its `key` cannot sign with RS256; give an RSA key of at least 2048 bits")
}

fn object<const N: usize>(members: [(&str, Option<String>); N]) -> Value {
    Map::from_iter(members.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.into())))).into()
}
