//! Marks: small records beside the jobs, which commits read and write under a lock.
//!
//! A mark's value is a stored format.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    id::{JobId, QueueId},
    rate::Rate,
    time::Time,
};

/// How long an `Idempotency-Key` is remembered.
pub const REPEATS_KEPT: Duration = Duration::from_secs(24 * 3600);

/// What a mark is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    /// The queue that it belongs to.
    pub queue: QueueId,
    /// What kind of thing `name` is.
    pub kind: Kind,
    /// The user's key.
    pub name: Arc<str>,
}

/// The kinds of marks. The letters are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Kind {
    /// The [`Line`] of the jobs with one `key`.
    Key = b'k',
    /// The [`Line`] of keyless jobs with one `unique`, which keeps twins from running together.
    UniqueLine = b'l',
    /// The unfinished jobs that have one `unique`.
    Twin = b'u',
    /// What an `Idempotency-Key` was first sent with.
    Repeat = b'i',
    /// When a queue's rate next allows a start.
    Rate = b'r',
}

/// A mark's value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    /// For [`Kind::Key`] and [`Kind::UniqueLine`].
    Line(Line),
    /// For [`Kind::Twin`]. The last stands for new jobs. There are others only if one was running
    /// when it was to be replaced, or was retried.
    Twins(Vec<JobId>),
    /// For [`Kind::Repeat`].
    Repeat {
        /// A digest of the first request.
        fingerprint: String,
        /// The jobs that it gave.
        jobs: Vec<JobId>,
    },
    /// For [`Kind::Rate`], in microseconds since the Unix epoch.
    Rate(i64),
}

/// The jobs that have joined one key. Only the head is ever ready; the others are blocked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// The job whose turn it is. It may be a finished one that holds the key.
    pub head: Option<JobId>,
    /// How many are behind it.
    pub blocked: u64,
    /// The turn of the last job that joined.
    pub last_turn: u64,
    /// The microsecond at which its last attempt began, if the key had a rate then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_start: Option<i64>,
    /// Whether the head is scheduled only because of the key's rate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_paced: bool,
}

impl Line {
    /// When `rate` next allows a start.
    pub fn next_start(&self, rate: Option<Rate>) -> Time {
        self.last_start.zip(rate).map_or(Time(0), |(last, rate)| Time(last) + rate.spacing())
    }
}
