//! Marks: small records beside the jobs, which commits read and write under a lock.
//!
//! A mark's value is a stored format.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    edition::Editions,
    id::{JobId, QueueId},
    rate::Rate,
    time::Time,
};

/// How long an `Idempotency-Key` is remembered.
pub const REPEATS_KEPT: Duration = Duration::from_secs(24 * 3600);
/// How long a hook's delivery id is remembered.
pub const DELIVERIES_KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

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
    /// A delivery that a hook has taken.
    Delivery = b'd',
    /// When a queue's rate next allows a start.
    Rate = b'r',
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 6] = [Self::Key, Self::UniqueLine, Self::Twin, Self::Repeat, Self::Delivery, Self::Rate];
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
    /// For [`Kind::Repeat`] and [`Kind::Delivery`].
    Repeat {
        /// A digest of the first request.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fingerprint: Option<String>,
        /// The jobs that it gave.
        jobs: Vec<JobId>,
    },
    /// For [`Kind::Rate`], in microseconds since the Unix epoch.
    Rate(i64),
}

/// The jobs that have joined one key. Only the head is ever ready; the others are blocked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredLine", into = "StoredLine")]
pub struct Line {
    /// The job whose turn it is. It may be a finished one that holds the key.
    pub head: Option<JobId>,
    /// The last job that joined, which may be the head.
    pub tail: Option<JobId>,
    /// When its last attempt began, if the key had a rate then.
    pub last_start: Option<Time>,
    /// Whether the head is scheduled only because of the key's rate.
    pub is_paced: bool,
    /// What it remembers of its jobs that are versions.
    pub editions: Editions,
}

/// Plain numbers, since a line is written for every job that passes through it.
#[derive(Serialize, Deserialize)]
struct StoredLine(
    Option<i64>,
    Option<i64>,
    Option<i64>,
    bool,
    #[serde(default, skip_serializing_if = "Editions::is_empty")] Editions,
);

impl From<StoredLine> for Line {
    fn from(StoredLine(head, tail, last_start, is_paced, editions): StoredLine) -> Self {
        Self { head: head.map(JobId), tail: tail.map(JobId), last_start: last_start.map(Time), is_paced, editions }
    }
}

impl From<Line> for StoredLine {
    fn from(line: Line) -> Self {
        let [head, tail] = [line.head, line.tail].map(|job| job.map(|id| id.0));
        Self(head, tail, line.last_start.map(|time| time.0), line.is_paced, line.editions)
    }
}

impl Line {
    /// When `rate` next allows a start.
    pub fn next_start(&self, rate: Option<Rate>) -> Time {
        self.last_start.zip(rate).map_or(Time(0), |(last, rate)| last + rate.spacing())
    }
}
