//! Sealing recordings, under a key of their own that follows from the installation's.

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use secrecy::zeroize::Zeroizing;
use wharfie_model::{
    id::{JobId, QueueId},
    recording::SealedRecording,
    time::Time,
};

use super::{Secrets, SecretsKey};
use crate::{Error, Result};

const NONCE_BYTES: usize = 24;

/// Seals and opens recordings, each bound to its job.
pub(crate) struct RecordingCipher(SecretsKey);

impl Secrets {
    /// Fails if this node has no key.
    pub(crate) fn recording_cipher(&self) -> Result<RecordingCipher> {
        let key = self.vault.keys.sealing().ok_or_else(|| {
            Error::Conflict(
                "this server has no key to encrypt recordings with, so it makes none; make one with \
                 `openssl rand -hex 32`, and give it to every node in WHARFIE_SECRETS_KEY or --secrets-key-file"
                    .into(),
            )
        })?;
        Ok(RecordingCipher(key))
    }

    /// Fails if this node lacks the key that sealed it.
    pub(crate) fn cipher_of_recording(&self, sealed: &SealedRecording) -> Result<RecordingCipher> {
        self.vault.keys.find(&sealed.key).map(RecordingCipher).ok_or_else(|| unopened(sealed.job))
    }
}

impl RecordingCipher {
    pub fn seal(&self, job: JobId, queue: QueueId, recording: &[u8], expires_at: Time) -> Result<SealedRecording> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let sealed = self.cipher().encrypt(&nonce.into(), Payload { msg: recording, aad: &job.0.to_le_bytes() });
        let mut sealed = sealed.map_err(|_| Error::Internal(format!("cannot encrypt the recording of {job}")))?;
        sealed.extend(nonce);
        Ok(SealedRecording {
            job,
            queue,
            expires_at,
            key: self.0.id().to_owned(),
            bytes: sealed.into(),
            replaces: None,
        })
    }

    pub fn open(&self, SealedRecording { job, bytes, .. }: &SealedRecording) -> Result<Vec<u8>> {
        let opened = bytes.split_last_chunk::<NONCE_BYTES>().and_then(|(msg, nonce)| {
            self.cipher().decrypt(nonce.into(), Payload { msg, aad: &job.0.to_le_bytes() }).ok()
        });
        opened.ok_or_else(|| unopened(*job))
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new((&*Zeroizing::new(self.0.derive("recordings"))).into())
    }
}

fn unopened(job: JobId) -> Error {
    Error::Conflict(format!(
        "the recording of {job} was encrypted with another secrets key than this node's; \
         record it again with `wharfie jobs retry --record {job}`"
    ))
}
