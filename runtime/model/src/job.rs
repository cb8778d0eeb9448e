//! What a job is made of. How it moves from state to state is in [`crate::life`].

use std::{borrow::Cow, collections::BTreeMap, fmt, num::NonZeroU32, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BadInput,
    id::{JobId, QueueId},
    limits::{self, check_size},
    name::Name,
    time::{Period, Time},
};

/// Where a job is in its life. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    /// Due later, or between retries.
    Scheduled = 0,
    /// Behind another job of its key.
    Blocked = 1,
    /// Free to start.
    Ready = 2,
    /// Claimed by a consumer.
    Running = 3,
    /// Waiting on children, a signal or a sleep.
    Waiting = 4,
    /// Ended with a result.
    Done = 5,
    /// Failed for good: a dead letter.
    Dead = 6,
    /// Abandoned by its handler, or cancelled.
    Cancelled = 7,
    /// Not started in time.
    Expired = 8,
}

impl JobState {
    /// Every state, in the order of their numbers.
    pub const ALL: [Self; 9] = [
        Self::Scheduled,
        Self::Blocked,
        Self::Ready,
        Self::Running,
        Self::Waiting,
        Self::Done,
        Self::Dead,
        Self::Cancelled,
        Self::Expired,
    ];

    /// Whether the job has ended.
    pub fn is_finished(self) -> bool {
        self >= Self::Done
    }

    /// The count that a job in this state is kept in. Running jobs are few and are counted when
    /// asked for, so that a claim writes no count.
    #[must_use]
    pub fn counted_as(self) -> Self {
        if self == Self::Running { Self::Ready } else { self }
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How many of a queue's jobs are in each state.
pub type Counts = BTreeMap<JobState, u64>;

/// A job's headers, by name.
pub type Headers = BTreeMap<String, String>;

/// The content type of JSON.
pub const JSON: &str = "application/json";

/// A payload or a result: bytes with a content type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    /// The media type.
    pub content_type: Cow<'static, str>,
    /// The content.
    pub bytes: Bytes,
}

impl Body {
    /// Bytes of any content type.
    pub fn new(content_type: &str, bytes: impl Into<Bytes>) -> Self {
        let content_type = if content_type == JSON { JSON.into() } else { content_type.to_owned().into() };
        Self { content_type, bytes: bytes.into() }
    }

    /// Bytes that hold JSON.
    pub fn json(bytes: impl Into<Bytes>) -> Self {
        Self::new(JSON, bytes)
    }

    /// Whether the content type is JSON or one of its `+json` kinds.
    pub fn is_json(&self) -> bool {
        let essence = self.content_type.split(';').next().unwrap_or_default().trim();
        essence.eq_ignore_ascii_case(JSON) || essence.ends_with("+json")
    }

    /// Refuses a body past the limit, or whose content type could not stand in a header. `what`
    /// names it in the message.
    pub fn check(&self, what: &str) -> Result<(), BadInput> {
        check_size(what, self.bytes.len(), limits::PAYLOAD_BYTES)?;
        check_size("the content type", self.content_type.len(), limits::CONTENT_TYPE_BYTES)?;
        if self.content_type.is_empty() || !self.content_type.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            return Err(BadInput::Invalid(format!(
                "{} is not a content type; give one in printable ASCII, like application/json",
                crate::quoted(&self.content_type)
            )));
        }
        Ok(())
    }
}

/// How a new job differs from a plain one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobOptions {
    /// It is due after this long.
    pub delay: Option<Period>,
    /// It is due at this time.
    pub at: Option<Time>,
    /// Jobs of a higher priority start first.
    pub priority: i16,
    /// It expires if it has not started this long after it fell due.
    pub ttl: Option<Period>,
    /// How many tries it gets, in place of its queue's number.
    pub attempts: Option<u32>,
    /// The connection that it runs as.
    pub connection: Option<Name>,
    /// Details for the handler beside the payload.
    pub headers: Headers,
}

/// The bytes in all names and values of `headers`.
pub fn header_bytes(headers: &Headers) -> usize {
    headers.iter().map(|(name, value)| name.len() + value.len()).sum()
}

/// What never changes about a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Its id.
    pub id: JobId,
    /// Its queue, and so its namespace.
    pub queue: QueueId,
    /// The connection that it runs as.
    pub connection: Option<Name>,
    /// What the handler is given.
    pub payload: Body,
    /// Details for the handler beside the payload.
    pub headers: Headers,
    /// Jobs of a higher priority start first.
    pub priority: i16,
    /// How many tries it gets, in place of its queue's number.
    pub max_attempts: Option<NonZeroU32>,
    /// The job that enqueued it, and the first job of that line.
    pub lineage: Option<Lineage>,
    /// When it was submitted.
    pub created_at: Time,
}

/// Where a job that a guest enqueued came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lineage {
    /// The job that enqueued it.
    pub parent: JobId,
    /// Its first ancestor.
    pub root: JobId,
}

impl Job {
    /// About how much memory the job takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.payload.bytes.len() + header_bytes(&self.headers) + 64 * self.headers.len()
    }

    /// The lineage of the jobs that this one enqueues.
    pub fn lineage_of_children(&self) -> Lineage {
        Lineage { parent: self.id, root: self.lineage.map_or(self.id, |lineage| lineage.root) }
    }
}

/// A job that has passed every check and is not stored yet.
#[derive(Clone, Debug, PartialEq)]
pub struct NewJob {
    /// The job.
    pub job: Arc<Job>,
    /// It does not start before this time.
    pub due_at: Time,
    /// It expires if it has not started by this time.
    pub expires_at: Option<Time>,
}

impl NewJob {
    /// Checks a submission and makes a job of it.
    pub fn new(
        id: JobId,
        queue: QueueId,
        payload: Body,
        options: JobOptions,
        lineage: Option<Lineage>,
        now: Time,
    ) -> Result<Self, BadInput> {
        let invalid = |cause: &str| Err(BadInput::Invalid(cause.to_owned()));
        payload.check("the payload")?;
        check_size("the set of headers", header_bytes(&options.headers), limits::HEADER_BYTES)?;
        if options.attempts == Some(0) {
            return invalid("`attempts` is 0; it counts the first try, so give 1 or more");
        }
        if options.ttl == Some(Period::default()) {
            return invalid("`ttl` is 0, so the job could never start; leave it out for a job that does not expire");
        }
        let due_at = match (options.delay, options.at) {
            (Some(_), Some(_)) => return invalid("both `delay` and `at` are given; keep one"),
            (Some(delay), None) => now + delay.0,
            (None, Some(at)) => at.clamp(now, Time::LATEST),
            (None, None) => now,
        };
        let job = Job {
            id,
            queue,
            connection: options.connection,
            payload,
            headers: options.headers,
            priority: options.priority,
            max_attempts: options.attempts.and_then(NonZeroU32::new),
            lineage,
            created_at: now,
        };
        Ok(Self { job: Arc::new(job), due_at, expires_at: options.ttl.map(|ttl| due_at + ttl.0) })
    }
}
