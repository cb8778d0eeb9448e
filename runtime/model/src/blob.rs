//! Blobs: bytes too large for a payload, which payloads, results and state name by their ids.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    BadInput,
    name::Name,
    quoted,
    time::{Time, serde_as_text},
};

const PREFIX: &str = "blob_";

/// A blob's id, written like `blob_` and 32 hex digits. It is random, so to know it is to have been told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, examples("blob_5f0c2a7e91d34b68a0c4e6f81b3d5a79"))]
pub struct BlobId(pub [u8; 16]);

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", hex::encode(self.0))
    }
}

impl FromStr for BlobId {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let bytes = text.strip_prefix(PREFIX).and_then(|digits| hex::FromHex::from_hex(digits).ok());
        bytes.map(Self).ok_or_else(|| {
            BadInput::Invalid(format!("{} is not a blob's id, which is `{PREFIX}` and 32 hex digits", quoted(text)))
        })
    }
}

serde_as_text!(BlobId, "a blob's id");

/// A blob whose bytes are synced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    /// Its id.
    pub id: BlobId,
    /// The tenant.
    pub namespace: Name,
    /// The media type.
    pub content_type: String,
    /// Its length in bytes.
    pub size: u64,
    /// When it was written.
    pub created_at: Time,
    /// From this time on it lives only while a job or a state key names it.
    pub expires_at: Time,
}
