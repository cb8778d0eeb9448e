//! Signed links, which let someone with no token download one blob, or upload one once.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use wharfie_model::{
    BadInput,
    blob::{Blob, BlobId, BlobRecord, BlobStep, Phase},
    limits::BLOB_BYTES,
    name::Name,
    time::{Period, Time},
};

use super::{BlobWriter, Blobs, failed, writer::UPLOAD_PATIENCE};
use crate::{Error, Result};

const LONGEST_VALIDITY: Duration = Duration::from_secs(7 * 24 * 3600);

/// What a link allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkUse {
    /// Reading the blob, any number of times.
    Download,
    /// Writing the blob, once.
    Upload {
        /// The most that it may hold.
        most_bytes: u64,
        /// For how many milliseconds it then lives even if nothing names it.
        keep_millis: u64,
    },
}

/// A link's terms, and the signature that covers them all.
#[derive(Clone, Debug)]
pub struct BlobLink {
    /// The blob's namespace.
    pub namespace: Name,
    /// The blob.
    pub id: BlobId,
    /// What it allows.
    pub allows: LinkUse,
    /// A request must begin before this time.
    pub expires_at: Time,
    /// The signature, in hex.
    pub signature: String,
}

impl Blobs {
    /// A link to download a blob. It does not keep the blob alive.
    pub async fn download_link(&self, namespace: &Name, id: BlobId, valid_for: Duration) -> Result<BlobLink> {
        let link = self.sign(namespace, id, LinkUse::Download, valid_for).await?;
        self.get(namespace, id).await.map(|_| link)
    }

    /// A link to upload a new blob, whose id jobs and state may name from now on.
    pub async fn upload_link(
        &self,
        namespace: &Name,
        most_bytes: u64,
        keep_for: Duration,
        valid_for: Duration,
    ) -> Result<BlobLink> {
        if most_bytes > BLOB_BYTES {
            return Err(BadInput::Invalid(format!("a blob holds at most {BLOB_BYTES} bytes; allow no more")).into());
        }
        self.objects()?;
        self.definitions.find(namespace, |_| Ok(())).await?;
        self.check_room_for_record(namespace).await?;
        let (id, keep_millis) = (BlobId(rand::random()), u64::try_from(keep_for.as_millis()).unwrap_or(u64::MAX));
        let link = self.sign(namespace, id, LinkUse::Upload { most_bytes, keep_millis }, valid_for).await?;
        // The link works for as long as this record is open, which makes it work once.
        let (namespace, never) = (namespace.clone(), Time(0));
        let blob = Blob { id, namespace, content_type: String::new(), size: 0, created_at: never, expires_at: never };
        let record = BlobRecord { blob, phase: Phase::Open, due_at: link.expires_at, upload: None };
        self.store.step_blob(id, BlobStep::Begin(record)).await?;
        Ok(link)
    }

    async fn sign(&self, namespace: &Name, id: BlobId, allows: LinkUse, valid_for: Duration) -> Result<BlobLink> {
        if valid_for.is_zero() || valid_for > LONGEST_VALIDITY {
            let longest = Period(LONGEST_VALIDITY);
            let cause =
                format!("a link must be valid for more than 0s and at most {longest}; give another `expires_in`");
            return Err(BadInput::Invalid(cause).into());
        }
        let expires_at = self.store.now() + valid_for;
        let link = BlobLink { namespace: namespace.clone(), id, allows, expires_at, signature: String::new() };
        let mac = self.secrets.key_to_sign_link(expires_at).await?.and_then(|key| Self::mac(&key, &link)).ok_or_else(|| {
            let text = "this node has no key to sign links with; set WHARFIE_SECRETS_KEY to the same 64 hex digits on every node";
            Error::Conflict(text.into())
        })?;
        Ok(BlobLink { signature: hex::encode(mac.finalize().into_bytes()), ..link })
    }

    fn mac(key: &[u8], link: &BlobLink) -> Option<Hmac<Sha256>> {
        let BlobLink { namespace, id, allows, expires_at, .. } = link;
        let allows = match allows {
            LinkUse::Download => "GET".to_owned(),
            LinkUse::Upload { most_bytes, keep_millis } => format!("PUT {most_bytes} {keep_millis}"),
        };
        let mac = Hmac::<Sha256>::new_from_slice(key).ok()?;
        Some(mac.chain_update(format!("{namespace} {id} {} {allows}", expires_at.0)))
    }

    /// Refuses a link that this installation did not sign as it is, or that has expired, and says why.
    pub fn check_link(&self, link: &BlobLink) -> Result<(), String> {
        let (keys, signature) = (self.secrets.keys_of_links(), hex::decode(&link.signature).unwrap_or_default());
        if !keys.iter().filter_map(|key| Self::mac(key, link)).any(|mac| mac.verify_slice(&signature).is_ok()) {
            return Err("the link is not valid; use it exactly as it was given, and with its own method".into());
        }
        if link.expires_at <= self.store.now() {
            return Err(format!("the link expired at {}; ask for a new one", link.expires_at));
        }
        Ok(())
    }

    /// Like [`Self::receive`], for the blob of an upload link that has passed [`Self::check_link`].
    pub async fn receive_by_link(&self, link: &BlobLink, content_type: &str, size: Option<u64>) -> Result<BlobWriter> {
        let LinkUse::Upload { most_bytes, .. } = link.allows else {
            return Err(BadInput::Invalid("the link is not one for an upload".into()).into());
        };
        let Some(before @ BlobRecord { phase: Phase::Open, .. }) = self.store.blob(link.id).await? else {
            return Err(Error::Gone("the link has been used, and works only once; ask for a new one".into()));
        };
        let room = self.room_for(&link.namespace, size, most_bytes).await?;
        let mut writer = self.writer(&link.namespace, link.id, content_type, UPLOAD_PATIENCE)?.holding(room);
        (writer.most_bytes, writer.open_until) = (most_bytes, link.expires_at);
        if !writer.take_over().await? {
            return Err(Error::Conflict("another upload is using the link; try again if that one fails".into()));
        }
        if before.blob.created_at != Time(0) {
            let removed = self.objects()?.remove(&before.blob, before.upload.as_deref()).await;
            removed.map_err(|error| failed("write", link.id, &error))?;
        }
        writer.expecting(size).await
    }
}
