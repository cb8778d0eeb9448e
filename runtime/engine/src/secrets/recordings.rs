//! Sealing recordings, under a key of their own that follows from the installation's.

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use secrecy::zeroize::Zeroizing;
use wharfie_model::id::JobId;

use super::Secrets;
use crate::{Error, Result};

const NONCE_BYTES: usize = 24;

/// Seals and opens recordings, each bound to its job.
pub(crate) struct RecordingCipher(XChaCha20Poly1305);

impl Secrets {
    /// Fails if this node has no key.
    pub(crate) fn recording_cipher(&self) -> Result<RecordingCipher> {
        let key = self.vault.key.as_ref().ok_or_else(|| {
            Error::Conflict(
                "this server has no key to encrypt recordings with, so it makes none; make one with \
                 `openssl rand -hex 32`, and give it to every node in WHARFIE_SECRETS_KEY or --secrets-key-file"
                    .into(),
            )
        })?;
        Ok(RecordingCipher(XChaCha20Poly1305::new((&*Zeroizing::new(key.derive("recordings"))).into())))
    }
}

impl RecordingCipher {
    pub fn seal(&self, job: JobId, recording: &[u8]) -> Result<Vec<u8>> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: recording, aad: &job.0.to_le_bytes() });
        let mut sealed = sealed.map_err(|_| Error::Internal(format!("cannot encrypt the recording of {job}")))?;
        sealed.extend(nonce);
        Ok(sealed)
    }

    pub fn open(&self, job: JobId, sealed: &[u8]) -> Result<Vec<u8>> {
        let opened = sealed
            .split_last_chunk::<NONCE_BYTES>()
            .and_then(|(msg, nonce)| self.0.decrypt(nonce.into(), Payload { msg, aad: &job.0.to_le_bytes() }).ok());
        opened.ok_or_else(|| {
            Error::Conflict(format!(
                "the recording of {job} was encrypted with another secrets key than this node's; \
                 record it again with `wharfie jobs retry --record {job}`"
            ))
        })
    }
}
