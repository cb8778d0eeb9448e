//! The C# client's cipher: AES-256-CBC over UTF-16 text, with the key and the IV both from PBKDF2.

use std::fmt;

use aes::{
    Aes256,
    cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit, block_padding::Pkcs7},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use pbkdf2::pbkdf2_hmac;
use sha1::Sha1;

const BYTE_ORDER_MARK: [u8; 2] = [0xff, 0xfe];

/// How a password becomes a key. It depends on the version of `BOG.SwissArmyKnife` that the client
/// is built with, and neither kind of client can read the other's envelopes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Derivation {
    /// 1,000 rounds over the password in UTF-8. The client 2.4.4 asks for 1.10.0.
    #[default]
    Before1_11,
    /// One round over the password in UTF-16.
    Since1_11,
}

/// The `Password` and `Salt` of a client's `DropZoneConfig`.
#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    password: String,
    salt: String,
    derivation: Derivation,
}

impl Key {
    /// A key that seals with the default [`Derivation`], and opens with either.
    pub fn new(password: impl Into<String>, salt: impl Into<String>) -> Self {
        Self { password: password.into(), salt: salt.into(), derivation: Derivation::default() }
    }

    /// Seals with `derivation` instead.
    #[must_use]
    pub fn with_derivation(self, derivation: Derivation) -> Self {
        Self { derivation, ..self }
    }

    /// The derivation that it seals with.
    pub fn derivation(&self) -> Derivation {
        self.derivation
    }

    pub(super) fn cipher(&self) -> Cipher {
        let (password, rounds) = match self.derivation {
            Derivation::Before1_11 => (self.password.as_bytes(), 1000),
            Derivation::Since1_11 => (&*utf16(&self.password).collect::<Vec<_>>(), 1),
        };
        let mut key_and_iv = [0; 48];
        pbkdf2_hmac::<Sha1>(password, &utf16(&self.salt).collect::<Vec<_>>(), rounds, &mut key_and_iv);
        Cipher { key: std::array::from_fn(|at| key_and_iv[at]), iv: std::array::from_fn(|at| key_and_iv[32 + at]) }
    }
}

/// Leaves out the password and the salt.
impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("derivation", &self.derivation).finish_non_exhaustive()
    }
}

/// Turns text into base64 and back. The empty text stays empty.
pub(super) struct Cipher {
    key: [u8; 32],
    iv: [u8; 16],
}

impl Cipher {
    pub(super) fn encrypt(&self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let plain: Vec<u8> = BYTE_ORDER_MARK.into_iter().chain(utf16(text)).collect();
        let encryptor = cbc::Encryptor::<Aes256>::new(&self.key.into(), &self.iv.into());
        BASE64_STANDARD.encode(encryptor.encrypt_padded_vec::<Pkcs7>(&plain))
    }

    /// Does not say what failed, since telling bad padding from the rest would give the text away.
    pub(super) fn decrypt(&self, base64: &str) -> Option<String> {
        if base64.is_empty() {
            return Some(String::new());
        }
        let mut bytes = BASE64_STANDARD.decode(base64).ok()?;
        let decryptor = cbc::Decryptor::<Aes256>::new(&self.key.into(), &self.iv.into());
        let plain = decryptor.decrypt_padded::<Pkcs7>(&mut bytes).ok()?;
        let (units, []) = plain.strip_prefix(&BYTE_ORDER_MARK).unwrap_or(plain).as_chunks() else { return None };
        char::decode_utf16(units.iter().copied().map(u16::from_le_bytes)).map(Result::ok).collect()
    }
}

fn utf16(text: &str) -> impl Iterator<Item = u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes)
}
