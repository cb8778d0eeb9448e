//! Recordings of failed attempts: what a manifest asks for, and the sealed form that a store keeps.

use std::time::Duration;

use bytes::Bytes;

use crate::{
    id::{JobId, QueueId},
    time::Time,
};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// How a worker's attempts are recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordingRules {
    /// Whether every attempt is. If not, only those of a job that is retried for the purpose are.
    pub is_on: bool,
    /// The most bytes that one recording holds beside its job and its log.
    pub max_size: usize,
    /// How long a recording is kept.
    pub keep: Duration,
}

impl RecordingRules {
    /// The highest `max_size`.
    pub const LARGEST: usize = 64 << 20;
    /// The highest `keep`.
    pub const LONGEST: Duration = DAY.saturating_mul(30);
}

impl Default for RecordingRules {
    fn default() -> Self {
        Self { is_on: false, max_size: 8 << 20, keep: DAY * 3 }
    }
}

/// A recording as it is stored. A job has at most one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SealedRecording {
    /// Its job.
    pub job: JobId,
    /// That job's queue.
    pub queue: QueueId,
    /// It counts as absent from this time on.
    pub expires_at: Time,
    /// The id of the key that opens it.
    pub key: String,
    /// The encrypted recording.
    pub bytes: Bytes,
    /// If it is a stored one sealed anew, the id of the key that sealed that. It then takes the place of that one alone.
    pub replaces: Option<String>,
}
