//! The dashboard's cookies. Each is encrypted and carries its own expiry, so any node can read it and none stores it.
//!
//! Their names start with `wharfie`, which keeps them from the guests that answer on this origin.

use std::sync::{Arc, OnceLock};

use axum::{
    http::{HeaderValue, header, request::Parts},
    response::Response,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use cookie::{Cookie, SameSite, time::Duration};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::Site;

const NONCE_BYTES: usize = 24;
/// A tenant could test guesses at the secret against its own cookie, so each guess is made slow.
const STRETCHING_ROUNDS: usize = 1 << 16;

/// What a cookie holds.
pub trait Content: Serialize + DeserializeOwned {
    const NAME: &'static str;
    const LIFE: Duration;
}

/// What came of an action, for the page that follows it.
#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
    /// Something to copy, which is shown this once.
    pub value: Option<String>,
}

impl Content for Notice {
    const NAME: &'static str = "wharfie_notice";
    const LIFE: Duration = Duration::minutes(1);
}

pub fn random_proof() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 24]>())
}

pub struct Seal {
    secret: String,
    key: OnceLock<[u8; 32]>,
}

impl Seal {
    pub fn new(secret: String) -> Self {
        Self { secret, key: OnceLock::new() }
    }

    fn key(&self) -> [u8; 32] {
        *self.key.get_or_init(|| {
            let first = Sha256::new().chain_update("dashboard cookies\0").chain_update(&self.secret).finalize();
            (0..STRETCHING_ROUNDS).fold(first, |key, _| Sha256::digest(key)).into()
        })
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.key().into())
    }

    /// A name for `text` that tells nothing of it.
    pub fn digest(&self, text: &str) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(&Sha256::new().chain_update(self.key()).chain_update(text).finalize()[..18])
    }

    fn close<T: Content>(&self, content: &T, now: Timestamp) -> Option<String> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let plain = serde_json::to_vec(&(now.as_second() + T::LIFE.whole_seconds(), content)).ok()?;
        let sealed = self.cipher().encrypt(&nonce.into(), Payload { msg: &plain, aad: T::NAME.as_bytes() }).ok()?;
        Some(BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat()))
    }

    fn open<T: Content>(&self, text: &str, now: Timestamp) -> Option<T> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let plain = self.cipher().decrypt(&(*nonce).into(), Payload { msg: sealed, aad: T::NAME.as_bytes() }).ok()?;
        let (expires_at, content): (i64, T) = serde_json::from_slice(&plain).ok()?;
        (now.as_second() < expires_at).then_some(content)
    }
}

/// The cookies of one request, and the way to change them.
pub struct Jar {
    site: Arc<Site>,
    sent: Vec<Cookie<'static>>,
    is_secure: bool,
}

impl Jar {
    pub fn of(site: &Arc<Site>, head: &Parts) -> Self {
        let lists = head.headers.get_all(header::COOKIE).iter();
        let sent = lists.flat_map(|list| Cookie::split_parse(String::from_utf8_lossy(list.as_bytes()).into_owned()));
        let is_forwarded_tls =
            head.headers.get("x-forwarded-proto").is_some_and(|scheme| scheme.as_bytes().starts_with(b"https"));
        Self { site: site.clone(), sent: sent.flatten().collect(), is_secure: site.is_tls || is_forwarded_tls }
    }

    /// No other host of the domain can plant a cookie whose name has this prefix.
    fn full_name(&self, name: &str) -> String {
        if self.is_secure { format!("__Host-{name}") } else { name.to_owned() }
    }

    /// The values of the cookies with this name, as they were sent.
    pub fn plain(&self, name: &str) -> impl Iterator<Item = &str> {
        let name = self.full_name(name);
        self.sent.iter().filter(move |cookie| cookie.name() == name).map(|cookie| cookie.value())
    }

    pub fn put_plain(&self, response: &mut Response, name: &str, value: String, life: Duration) {
        let cookie = Cookie::build((self.full_name(name), value))
            .path("/")
            .http_only(true)
            .same_site(SameSite::Strict)
            .secure(self.is_secure)
            .max_age(life);
        if let Ok(cookie) = HeaderValue::try_from(cookie.to_string()) {
            response.headers_mut().append(header::SET_COOKIE, cookie);
        }
    }

    pub fn get<T: Content>(&self) -> Option<T> {
        self.plain(T::NAME).find_map(|text| self.site.seal.open(text, Timestamp::now()))
    }

    pub fn put<T: Content>(&self, response: &mut Response, content: &T) {
        let sealed = self.site.seal.close(content, Timestamp::now()).unwrap_or_default();
        self.put_plain(response, T::NAME, sealed, T::LIFE);
    }

    pub fn remove<T: Content>(&self, response: &mut Response) {
        self.put_plain(response, T::NAME, String::new(), Duration::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;

    use super::*;
    use crate::sessions::Session;

    #[test]
    fn a_cookie_opens_only_with_its_secret_under_its_name_and_until_it_expires() {
        let (seal, now) = (Seal::new("one".into()), Timestamp::UNIX_EPOCH);
        let sealed = seal.close(&Session::begin("t"), now).unwrap();
        assert_eq!(seal.open::<Session>(&sealed, now + 11.hours()).unwrap().token, "t");
        assert!(seal.open::<Session>(&sealed, now + 12.hours()).is_none());
        assert!(seal.open::<Notice>(&sealed, now).is_none());
        assert!(Seal::new("two".into()).open::<Session>(&sealed, now).is_none());
    }
}
