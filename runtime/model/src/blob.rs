//! Blobs: bytes too large for a payload, which payloads, results and state name by their ids.
//!
//! A blob's record is written before its bytes and erased after them, so a crash leaves no orphan.
//! A commit leaves a [`Hint`] for each blob that it names. Only the collector drops hints, and only
//! a blob with none can be doomed.

use std::{fmt, str::FromStr, sync::LazyLock, time::Duration};

use memchr::memmem::Finder;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    BadInput,
    name::Name,
    quoted,
    time::{Time, serde_as_text},
};

const PREFIX: &str = "blob_";
const DIGITS: usize = 32;

/// A blob's id, written like `blob_` and 32 hex digits. It is random, so to know it is to have been told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, examples("blob_5f0c2a7e91d34b68a0c4e6f81b3d5a79"))]
pub struct BlobId(pub [u8; 16]);

impl BlobId {
    /// Everything in `bytes` that looks like an id, wherever it stands.
    pub fn all_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(PREFIX));
        let mut rest = bytes;
        let tails = std::iter::from_fn(move || {
            rest = &rest[FINDER.find(rest)? + PREFIX.len()..];
            rest.get(..DIGITS)
        });
        tails.filter_map(|digits| hex::FromHex::from_hex(digits).ok().map(Self))
    }
}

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
    /// When its writer began.
    pub created_at: Time,
    /// From this time on it lives only while a job or a state key names it.
    pub expires_at: Time,
}

/// How far a blob has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It is being written, or waits for its upload or its commit.
    Open = 0,
    /// It can be read.
    Visible = 1,
    /// It is gone for its users, and its bytes may still be there.
    Doomed = 2,
}

impl Phase {
    /// Every phase, by its number.
    pub const ALL: [Self; 3] = [Self::Open, Self::Visible, Self::Doomed];
}

/// All that is stored of a blob but its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlobRecord {
    /// While it is open, `created_at` tells its writer from any other, and `expires_at` is when that
    /// writer counts as lost.
    pub blob: Blob,
    /// How far it has come.
    pub phase: Phase,
    /// When the collector looks at it next.
    pub due_at: Time,
    /// The object store's name for an upload in parts, which outlives a crash.
    pub upload: Option<String>,
}

/// A sign that a job or a state key named a blob. It stays when its holder goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hint {
    /// The job's id or the key's path, as the store writes it.
    pub holder: Vec<u8>,
    /// The version of the key's value, or 0 for a job.
    pub version: i64,
}

/// A change to a blob's record. It becomes visible through `Effects::blobs` instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlobStep {
    /// Adds an open record.
    Begin(BlobRecord),
    /// Gives an open blob whose writer is absent or lost to a new one.
    TakeOver(Blob),
    /// Moves a writer's deadline, and notes its upload.
    Renew {
        /// The writer's `created_at`.
        writer: Time,
        /// The new deadline.
        until: Time,
        /// The upload in parts, once there is one.
        upload: Option<String>,
    },
    /// Takes room in a tenant's storage, before bytes are written there.
    Grow {
        /// The tenant.
        namespace: Name,
        /// The writer's `created_at`.
        writer: Time,
        /// The room that the blob needs in all.
        size: u64,
        /// Whether an attempt writes it, which may use the room above the ceiling.
        is_attempts: bool,
    },
    /// Says that a writer has given up.
    Release {
        /// The writer's `created_at`.
        writer: Time,
        /// Another may take over until then.
        until: Time,
    },
    /// Drops hints whose holders are gone, and puts off the next look.
    Review {
        /// The hints.
        dead: Vec<Hint>,
        /// Whether a holder was found that is still there.
        is_held: bool,
        /// The least time until the next look, since a running attempt may have read the id.
        grace: Duration,
    },
    /// Dooms a blob that is due, if it is still open, or has expired and has no hint.
    Collect,
    /// Dooms a visible blob that has no hint.
    Delete,
    /// Dooms a blob whatever names it, since its namespace is being deleted.
    Doom,
    /// Removes a doomed record, once its bytes and hints are gone.
    Erase,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_found_wherever_they_stand_and_lookalikes_are_not() {
        let (one, two) = (BlobId([0x1b; 16]), BlobId([0xa2; 16]));
        let text = format!("{one}{two}0 blob_blob_{one} blob_{} https://x/{two}", "g".repeat(DIGITS));
        assert_eq!(Vec::from_iter(BlobId::all_in(text.as_bytes())), [one, two, one, two]);
        assert_eq!(BlobId::all_in(&one.to_string().as_bytes()[..DIGITS + 4]).count(), 0);
    }
}
