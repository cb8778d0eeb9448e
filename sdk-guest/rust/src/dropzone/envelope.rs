//! The JSON object that the C# client sends in place of a text: the text, its length and its hash.

use std::hash::{BuildHasher, RandomState};

use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Derivation, Key};
use crate::{CallError, Refusal, error::Cause};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope {
    payload: String,
    /// In UTF-16 code units. Encrypted, it stands between two fillers, with commas.
    length: String,
    hash_validation: String,
    #[serde(default)]
    is_encrypted: bool,
}

/// What an envelope held.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opened {
    /// The text, whose length and hash matched.
    pub text: String,
    /// The key with the derivation that fitted, or `None` if the envelope was not encrypted. The
    /// sender can open what is sealed with this.
    pub key: Option<Key>,
}

/// Takes the text out of `envelope`. As in the C# client, one that is not encrypted opens with any key.
///
/// Under `?`, bare text or a damaged envelope is fatal. A missing or wrong key is retried, since an
/// operator can mend it.
pub fn open(envelope: &str, key: Option<&Key>) -> Result<Opened, CallError> {
    let opened = parse(envelope).and_then(|envelope| match (envelope.is_encrypted, key) {
        (false, _) => checked(envelope.payload, &envelope.length, &envelope.hash_validation, None).ok_or_else(damaged),
        (true, Some(key)) => decrypt(&envelope, key),
        (true, None) => Err(denied("it is encrypted; pass a `Key` with the sender's password and salt")),
    });
    opened.map_err(|cause| cause.during("opening an envelope of", "DropZone"))
}

/// Puts `text` in an envelope, encrypted if there is a `key`.
pub fn seal(text: &str, key: Option<&Key>) -> String {
    let (length, hash) = (length_of(text), hash_of(text));
    let (payload, length, hash) = match key.map(Key::cipher) {
        None => (text.to_owned(), length.to_string(), hash),
        Some(cipher) => {
            // The IV is fixed, so without fillers equal lengths would look alike.
            let chance = RandomState::new().hash_one(());
            let filled = format!("{:04},{length},{:06}", chance % 10_000, (chance >> 32) % 1_000_000);
            (cipher.encrypt(text), cipher.encrypt(&filled), cipher.encrypt(&hash))
        }
    };
    json!({"Payload": payload, "Length": length, "HashValidation": hash, "IsEncrypted": key.is_some()}).to_string()
}

fn parse(envelope: &str) -> Result<Envelope, Cause> {
    serde_json::from_str(envelope).map_err(|error| {
        // The error may quote the whole text.
        let fault: String = error.to_string().chars().take(200).collect();
        Cause::invalid(format!("the text is not an envelope ({fault}); if its sender drops bare text, use it as it is"))
    })
}

fn decrypt(envelope: &Envelope, key: &Key) -> Result<Opened, Cause> {
    // The derivation of one round goes first, since it costs next to nothing.
    let fitting = [Derivation::Since1_11, Derivation::Before1_11].into_iter().find_map(|derivation| {
        let key = key.clone().with_derivation(derivation);
        let cipher = key.cipher();
        let hash = cipher.decrypt(&envelope.hash_validation).filter(|hash| is_hash(hash))?;
        Some((key, cipher, hash))
    });
    let (key, cipher, hash) =
        fitting.ok_or_else(|| denied("the password or the salt is wrong; set both to what its sender uses"))?;
    let opened = cipher
        .decrypt(&envelope.payload)
        .zip(cipher.decrypt(&envelope.length))
        .and_then(|(text, filled)| checked(text, filled.split(',').nth(1)?, &hash, Some(key)));
    opened.ok_or_else(damaged)
}

fn checked(text: String, length: &str, hash: &str, key: Option<Key>) -> Option<Opened> {
    (length.parse() == Ok(length_of(&text)) && hash == hash_of(&text)).then_some(Opened { text, key })
}

fn length_of(text: &str) -> usize {
    text.encode_utf16().count()
}

fn hash_of(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn is_hash(text: &str) -> bool {
    text.len() == 2 * Sha256::output_size() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn denied(message: &str) -> Cause {
    Cause::new(Refusal::Denied, message.into())
}

fn damaged() -> Cause {
    let expected = "its length in UTF-16 code units, and the SHA-256 of its UTF-8 in lower-case hex";
    Cause::invalid(format!("`Payload` does not match `Length` and `HashValidation`, which must be {expected}"))
}
