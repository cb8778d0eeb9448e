//! Reading signatures, and comparing them and secrets in constant time.

use base64::{
    Engine,
    alphabet::STANDARD,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::{Sha256, Sha512};
use subtle::ConstantTimeEq;
use wharfie_model::hook::{Algorithm, Encoding};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub fn decode(text: &str, encoding: Encoding) -> Option<Vec<u8>> {
    match encoding {
        Encoding::Hex => hex::decode(text).ok(),
        Encoding::Base64 => BASE64.decode(text).ok(),
    }
}

/// Whether one of `offered` is the HMAC of all the `parts` in a row.
pub fn is_among(offered: &[Vec<u8>], algorithm: Algorithm, key: &[u8], parts: &[&[u8]]) -> bool {
    fn with<M: Mac + KeyInit>(offered: &[Vec<u8>], key: &[u8], parts: &[&[u8]]) -> bool {
        // An HMAC takes a key of any length.
        let Ok(mut mac) = M::new_from_slice(key) else { return false };
        parts.iter().for_each(|part| mac.update(part));
        let expected = mac.finalize().into_bytes();
        offered.iter().any(|signature| signature.ct_eq(&expected[..]).into())
    }
    match algorithm {
        Algorithm::Sha1 => with::<Hmac<Sha1>>(offered, key, parts),
        Algorithm::Sha256 => with::<Hmac<Sha256>>(offered, key, parts),
        Algorithm::Sha512 => with::<Hmac<Sha512>>(offered, key, parts),
    }
}

/// Whether `shown` is one of the `keys`.
pub fn is_key(shown: &[u8], keys: &[&str]) -> bool {
    keys.iter().any(|key| key.as_bytes().ct_eq(shown).into())
}
