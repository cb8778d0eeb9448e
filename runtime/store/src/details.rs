//! The stored form of what only some jobs have. A plain job stores none of it.
//!
//! These are a stored format: a field may be added, with a default, but never renamed.

use std::{borrow::Cow, num::NonZeroU32, sync::Arc};

use serde::{Deserialize, Serialize};
use wharfie_model::{
    attempt::{LogLine, Progress},
    edition::Part,
    flow::{Awaiter, Flow},
    job::{Body, JSON, Job, Keys},
    life::{Finished, Standing, Tally, Turn},
    name::Name,
    relay::Relay,
    wait::Wait,
};

use crate::{
    Result,
    rows::{from_json, to_json},
    sql::Row,
};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a struct that leaves out each field that has its default.
macro_rules! sparse {
    ($(#[$of:meta])* struct $name:ident $(<$life:lifetime>)? { $($(#[$note:meta])* $field:ident: $type:ty,)+ }) => {
        #[derive(Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        $(#[$of])*
        pub(crate) struct $name $(<$life>)? {
            $($(#[$note])* #[serde(skip_serializing_if = "is_default")] pub $field: $type,)+
        }
    };
}

sparse! {
    #[serde(remote = "Keys")]
    struct StoredKeys {
        key: Option<Arc<str>>,
        unique: Option<Arc<str>>,
        part: Option<Part>,
        connection: Option<Name>,
        awaiter: Option<Arc<Awaiter>>,
    }
}

sparse! {
    #[serde(remote = "Tally")]
    struct StoredTally {
        attempts: u32,
        round: u32,
        failures: u32,
        interruptions: u32,
        conflicts: u32,
        throttled_seconds: u32,
        is_throttled: bool,
        snoozes: u32,
        is_recorded: bool,
    }
}

sparse! {
    struct JobDetails<'a> {
        #[serde(with = "StoredKeys")]
        keys: Keys,
        tags: Cow<'a, [String]>,
        priority: i16,
        max_attempts: Option<NonZeroU32>,
        /// The parent and the root.
        lineage: Option<(i64, i64)>,
        relay: Option<Box<Relay>>,
    }
}

sparse! {
    struct PendingDetails {
        #[serde(with = "StoredKeys")]
        keys: Keys,
        is_head: bool,
        progress: Option<Arc<Progress>>,
        expires_at: Option<i64>,
        #[serde(with = "StoredTally")]
        tally: Tally,
        logs: Option<Arc<Vec<LogLine>>>,
        is_relayed: bool,
        wait: Option<Box<Wait>>,
        flow: Option<Box<Flow>>,
    }
}

sparse! {
    struct FinishedDetails<'a> {
        content_type: Option<Cow<'a, str>>,
        error: Option<Cow<'a, str>>,
        /// Absent for one.
        attempts: Option<u32>,
        round: u32,
        resumes_at: Option<i64>,
        flow: Option<Box<Flow>>,
    }
}

pub(crate) fn of_job(job: &Job) -> Option<Vec<u8>> {
    encode(&JobDetails {
        keys: job.keys.clone(),
        tags: Cow::Borrowed(&job.tags),
        priority: job.priority,
        max_attempts: job.max_attempts,
        lineage: job.lineage.map(|lineage| (lineage.parent.0, lineage.root.0)),
        relay: job.relay.clone(),
    })
}

pub(crate) fn of_pending(job: &Standing) -> Option<Vec<u8>> {
    encode(&PendingDetails {
        keys: job.keys.clone(),
        is_head: job.turn == Some(Turn::Head),
        progress: job.progress.clone(),
        expires_at: job.expires_at.map(|time| time.0),
        tally: job.tally,
        logs: job.logs.clone(),
        is_relayed: job.is_relayed,
        wait: job.wait.clone(),
        flow: job.flow.clone(),
    })
}

pub(crate) fn of_finished(job: &Finished) -> Option<Vec<u8>> {
    encode(&FinishedDetails {
        content_type: job.result.as_ref().and_then(content_type).map(Cow::Borrowed),
        error: job.error.as_deref().map(Cow::Borrowed),
        attempts: Some(job.attempts).filter(|attempts| *attempts != 1),
        round: job.round,
        resumes_at: job.resumes_at.map(|time| time.0),
        flow: job.flow.clone(),
    })
}

/// A content type as it is stored.
pub(crate) fn content_type(body: &Body) -> Option<&str> {
    (body.content_type != JSON).then_some(&body.content_type)
}

fn encode<T: Default + PartialEq + Serialize>(details: &T) -> Option<Vec<u8>> {
    (!is_default(details)).then(|| to_json(details))
}

/// Reads a row's next column as details.
pub(crate) fn read<T: Default + serde::de::DeserializeOwned>(row: &Row) -> Result<T> {
    row.next::<Option<&[u8]>>()?.map_or_else(|| Ok(T::default()), from_json)
}
