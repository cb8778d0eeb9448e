//! A key of the installation's, and how a secret is sealed with it.

use std::{str::FromStr, sync::Arc};

use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{SecretBox, zeroize::Zeroizing};
use sha2::Sha256;
use wharfie_model::{
    BadInput,
    definition::SealedSecret,
    name::Name,
    secret::{ExposeSecret, Secret},
    time::Time,
};

use crate::{Error, Result};

const NONCE_BYTES: usize = 24;

/// A key, which is kept outside the database.
#[derive(Clone)]
pub(super) struct SecretsKey {
    bytes: Arc<SecretBox<[u8; 32]>>,
    id: Arc<str>,
}

impl SecretsKey {
    pub fn random() -> Self {
        Self::new(Box::new(rand::random()))
    }

    fn new(bytes: Box<[u8; 32]>) -> Self {
        let key = Self { bytes: Arc::new(SecretBox::new(bytes)), id: "".into() };
        Self { id: hex::encode(&key.derive("key id")[..8]).into(), ..key }
    }

    /// The key itself, as it is written down.
    pub fn text(&self) -> String {
        hex::encode(self.bytes.expose_secret())
    }

    /// A key for another purpose, from which this one cannot be learnt.
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        // HMAC pads a short key in the same way, but only a whole block is taken with no `Result`.
        let mut block = Zeroizing::new([0; 64]);
        block[..32].copy_from_slice(self.bytes.expose_secret());
        Hmac::<Sha256>::new((&*block).into()).chain_update(purpose).finalize().into_bytes().into()
    }

    /// What tells it from other keys. It is safe to store and to show.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn seal(&self, namespace: &str, name: &Name, value: &Secret, now: Time) -> Result<SealedSecret> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let payload = Payload { msg: value.expose_secret().as_bytes(), aad: &place(namespace, name) };
        let sealed = self.cipher().encrypt(&nonce.into(), payload);
        let sealed = sealed.map_err(|_| Error::Internal(format!("cannot encrypt secret \"{name}\"")))?;
        Ok(SealedSecret { key: self.id().to_owned(), sealed: hex::encode([&nonce[..], &sealed].concat()), set_at: now })
    }

    /// The value, if this key sealed it under this very name and nothing has changed it since.
    pub fn open(&self, namespace: &str, name: &Name, secret: &SealedSecret) -> Option<Secret> {
        let bytes = hex::decode(&secret.sealed).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let value = self.cipher().decrypt(nonce.into(), Payload { msg, aad: &place(namespace, name) }).ok()?;
        str::from_utf8(&Zeroizing::new(value)).ok().map(Secret::from)
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new((&*Zeroizing::new(self.derive("stored secrets"))).into())
    }
}

/// What a sealed value is bound to. No name holds a slash.
fn place(namespace: &str, name: &Name) -> Vec<u8> {
    format!("{namespace}/{name}").into_bytes()
}

impl FromStr for SecretsKey {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let mut key = Box::new([0; 32]);
        match hex::decode_to_slice(text.trim_start_matches('\u{feff}').trim(), &mut key[..]) {
            Ok(()) => Ok(Self::new(key)),
            Err(_) => Err(BadInput::Invalid("a key is 64 hex digits; make one with `openssl rand -hex 32`".into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_value_opens_only_with_its_key_in_its_place() {
        let [key, other_key] = ["a", "b"].map(|digit| digit.repeat(64).parse::<SecretsKey>().unwrap());
        let [here, there] = ["here", "there"].map(|name| name.parse::<Name>().unwrap());
        let seal = || key.seal(&here, &here, &"value".into(), Time(0)).unwrap();
        assert_ne!(seal(), seal());
        assert_eq!(key.open(&here, &here, &seal()).unwrap().expose_secret(), "value");
        assert!(key.open(&there, &here, &seal()).is_none());
        assert!(key.open(&here, &there, &seal()).is_none());
        assert!(other_key.open(&here, &here, &seal()).is_none());
    }
}
