//! Checks JSON Web Tokens against the public keys that their issuer publishes.
//!
//! Anyone may send a token, so nothing in one picks a URL or a kind of key, and no number of them
//! makes an issuer be asked more often than [`LEAST_INTERVAL`] allows.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header, Validation,
    errors::ErrorKind,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::{sync::OwnedMutexGuard, time::Instant};
use wharfie_model::{hook::Jwt, name::Name, quoted};

use crate::{
    Outbound,
    tenant::{Tenancy, is_same},
};

/// Keys older than this are fetched again, in the background.
const FRESH_FOR: Duration = Duration::from_secs(5 * 60);
/// Keys older than this are not used, since the issuer may have withdrawn them.
const USABLE_FOR: Duration = Duration::from_secs(3600);
const LEAST_INTERVAL: Duration = Duration::from_secs(5);
const KEY_SET_BYTES: usize = 1 << 20;
/// How many issuers' keys a node keeps for one tenant, and how large each one's document may be.
const TENANTS_KEY_SETS: usize = 64;
const TENANTS_KEY_SET_BYTES: usize = 128 << 10;

/// Why a token was not accepted. The texts are for the operator, and never hold the token.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JwtError {
    /// The token is at fault.
    #[error("{0}")]
    Refused(String),
    /// The issuer's keys cannot be had, so the token may well be good.
    #[error("{0}")]
    Unavailable(String),
}

/// Issuers' keys, by namespace and URL. Clones share them.
#[derive(Clone)]
pub struct KeySets {
    outbound: Outbound,
    known: Arc<Mutex<Known>>,
}

type Known = HashMap<(Name, String), Arc<KeySet>>;

struct KeySet {
    namespace: Name,
    url: String,
    /// The ceilings that it is fetched under.
    tenancy: Tenancy,
    used_at: Mutex<Instant>,
    fetched: Mutex<Option<(Instant, Arc<[Key]>)>>,
    /// Held during a fetch.
    last_try: Arc<tokio::sync::Mutex<LastTry>>,
}

type LastTry = Option<(Instant, Result<(), String>)>;

struct Key {
    id: Option<String>,
    public: DecodingKey,
}

impl Key {
    fn fits(&self, header: &Header) -> bool {
        self.public.family() == header.alg.family() && (header.kid.is_none() || self.id == header.kid)
    }
}

impl KeySets {
    /// Fetches keys through `outbound` when they are first needed.
    pub fn new(outbound: Outbound) -> Self {
        Self { outbound, known: Arc::default() }
    }

    /// The claims of `token`, if it is signed by the issuer, in date, and what `rule` asks for.
    pub async fn verify(&self, namespace: &Name, rule: &Jwt, token: &[u8]) -> Result<Map<String, Value>, JwtError> {
        let refused = |cause: &str| JwtError::Refused(format!("the token {cause}"));
        let header = jsonwebtoken::decode_header(token).map_err(|_| refused("is not a signed JWT"))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(refused("is signed with a shared secret, and only public keys are accepted"));
        }
        let keys = self.keys_for(namespace, &rule.jwks, &header).await.map_err(JwtError::Unavailable)?;

        let mut validation = Validation::new(header.alg);
        validation.validate_nbf = true;
        validation.set_issuer(&[&rule.issuer]);
        validation.set_audience(&[&rule.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        let mut cause = "names a key that its issuer does not publish".to_owned();
        for key in keys.iter().filter(|key| key.fits(&header)) {
            match jsonwebtoken::decode(token, &key.public, &validation) {
                Ok(decoded) => return check_claims(rule, decoded.claims).map_err(|cause| refused(&cause)),
                Err(error) => match claim_fault(error.kind()) {
                    Some(fault) => return Err(refused(&fault)),
                    None => cause = "does not match its signature".into(),
                },
            }
        }
        Err(refused(&cause))
    }

    fn set_at(&self, namespace: &Name, url: &str) -> Result<Arc<KeySet>, String> {
        let tenancy = self.outbound.client.tenants.of(namespace).map_err(|cause| format!("the issuer {cause}"))?;
        let (mut known, key) = (self.known.lock(), (namespace.clone(), url.to_owned()));
        if let Some(set) = known.get(&key).filter(|set| is_same(&set.tenancy, &tenancy)) {
            *set.used_at.lock() = Instant::now();
            return Ok(set.clone());
        }
        let uses =
            Vec::from_iter(known.values().filter(|set| set.namespace == *namespace).map(|set| *set.used_at.lock()));
        let spare = uses.iter().min().copied().filter(|_| tenancy.is_some() && uses.len() >= TENANTS_KEY_SETS);
        known.retain(|_, set| {
            let used_at = *set.used_at.lock();
            used_at.elapsed() < USABLE_FOR && (set.namespace != *namespace || Some(used_at) != spare)
        });
        let ((namespace, url), (fetched, last_try)) = (key.clone(), Default::default());
        let set = Arc::new(KeySet { namespace, url, tenancy, used_at: Mutex::new(Instant::now()), fetched, last_try });
        known.insert(key, set.clone());
        Ok(set)
    }

    async fn keys_for(&self, namespace: &Name, url: &str, header: &Header) -> Result<Arc<[Key]>, String> {
        let set = self.set_at(namespace, url)?;
        let refresh = |turn| tokio::spawn(set.clone().refresh(self.outbound.clone(), turn));
        let usable = || set.fetched.lock().clone().filter(|(at, _)| at.elapsed() < USABLE_FOR);
        if let Some((at, keys)) = usable().filter(|(_, keys)| keys.iter().any(|key| key.fits(header))) {
            if at.elapsed() > FRESH_FOR
                && let Ok(turn) = set.last_try.clone().try_lock_owned()
            {
                refresh(turn);
            }
            return Ok(keys);
        }
        // In a task of its own, or callers who hang up would each start a fetch.
        refresh(set.last_try.clone().lock_owned().await).await.map_err(|error| error.to_string())??;
        Ok(usable().map(|(_, keys)| keys).unwrap_or_default())
    }
}

impl KeySet {
    /// Fetches the keys, unless that has only just been tried.
    async fn refresh(
        self: Arc<Self>,
        outbound: Outbound,
        mut last_try: OwnedMutexGuard<LastTry>,
    ) -> Result<(), String> {
        if let Some((_, outcome)) = last_try.as_ref().filter(|(at, _)| at.elapsed() < LEAST_INTERVAL) {
            return outcome.clone();
        }
        let (url, most_bytes) = (&self.url, if self.tenancy.is_some() { TENANTS_KEY_SET_BYTES } else { KEY_SET_BYTES });
        let document = outbound.fetch(&self.namespace, url, most_bytes).await.map_err(|error| error.to_string());
        let outcome = match document.and_then(|document| read_keys(&document)) {
            Ok(keys) => {
                *self.fetched.lock() = Some((Instant::now(), keys));
                Ok(())
            }
            Err(cause) => Err(format!("cannot get the keys at {url}: {cause}")),
        };
        *last_try = Some((Instant::now(), outcome.clone()));
        outcome
    }
}

/// Skips keys of unknown kinds, as RFC 7517 asks.
fn read_keys(document: &[u8]) -> Result<Arc<[Key]>, String> {
    #[derive(Deserialize)]
    struct Document {
        keys: Vec<Value>,
    }
    let Document { keys } = serde_json::from_slice(document).map_err(|error| format!("it is not a JWKS ({error})"))?;
    let keys = keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
    let for_signing = keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
    Ok(for_signing
        .filter_map(|key| Some(Key { public: DecodingKey::from_jwk(&key).ok()?, id: key.common.key_id }))
        .collect())
}

/// What is wrong with a token whose signature is good.
fn claim_fault(error: &ErrorKind) -> Option<String> {
    Some(match error {
        ErrorKind::ExpiredSignature => "has expired".into(),
        ErrorKind::ImmatureSignature => "is not valid yet".into(),
        ErrorKind::InvalidIssuer => "is from another issuer".into(),
        ErrorKind::InvalidAudience => "is for another audience".into(),
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            format!("has no readable `{claim}`")
        }
        _ => return None,
    })
}

fn check_claims(rule: &Jwt, claims: Map<String, Value>) -> Result<Map<String, Value>, String> {
    let holds = |name: &str, wanted: &str| match claims.get(name) {
        Some(Value::Array(listed)) => listed.iter().any(|value| value == wanted),
        value => value.is_some_and(|value| value == wanted),
    };
    match rule.claims.iter().find(|(name, wanted)| !holds(name, wanted)) {
        Some((name, wanted)) => Err(format!("does not have {} as its claim {}", quoted(wanted), quoted(name))),
        None => Ok(claims),
    }
}
