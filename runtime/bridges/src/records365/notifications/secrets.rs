//! Decrypting the values of a `ConnectorSecret` notification.

use aes::{
    Aes256,
    cipher::{BlockModeDecrypt, KeyIvInit, block_padding::Pkcs7},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use md5::Md5;
use sha2::{Digest, Sha256};
use wharfie_model::secret::Secret;

/// Nothing if `value` was not encrypted for this client.
pub fn decrypt(value: &str, client_id: &str, client_secret: &str) -> Option<Secret> {
    let cipher = cbc::Decryptor::<Aes256>::new(&Sha256::digest(client_secret), &Md5::digest(client_id));
    let bytes = cipher.decrypt_padded_vec::<Pkcs7>(&BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
    String::from_utf8(bytes).ok().map(Secret::from)
}
