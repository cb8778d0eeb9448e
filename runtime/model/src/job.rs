//! What a job is made of. How it moves from state to state is in [`crate::life`].

use std::{borrow::Cow, collections::BTreeMap, fmt, num::NonZeroU32, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BadInput,
    connection::CONNECTION_HEADER,
    edition::Part,
    flow::Awaiter,
    id::{JobId, QueueId},
    limits::{self, check_size},
    mark::{Kind, Subject},
    name::Name,
    relay::{Checkpoint, Relay},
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
    /// Parked until something releases it.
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
    /// Jobs with one key run one at a time, in order.
    pub key: Option<String>,
    /// While a job with this value is unfinished, that twin stands for this one.
    pub unique: Option<String>,
    /// Whether a twin that is not running takes this job's payload and headers. If it is running,
    /// this job runs after it.
    pub replace: bool,
    /// Labels to find it by.
    pub tags: Vec<String>,
    /// The connection that it runs as.
    pub connection: Option<Name>,
    /// Details for the handler beside the payload.
    pub headers: Headers,
}

/// Refuses a key, tag or the like that is empty, too long, or holds a control character.
pub fn check_label(what: &str, label: &str) -> Result<(), BadInput> {
    check_size(what, label.len(), limits::LABEL_BYTES)?;
    if label.is_empty() || label.contains(char::is_control) {
        let label = crate::quoted(label);
        return Err(BadInput::Invalid(format!(
            "{what} is {label}; give some text with no control character, or leave it out"
        )));
    }
    Ok(())
}

/// What ties a job to others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys {
    /// Jobs with one key run one at a time, in order.
    pub key: Option<Arc<str>>,
    /// At most one job with this value is waiting at a time.
    pub unique: Option<Arc<str>>,
    /// What it carries, if the jobs of its key are the versions of one thing.
    pub part: Option<Part>,
    /// If it is tied at all, the connection that it runs as or came from. Two connections' ties never meet.
    pub connection: Option<Name>,
    /// The job that waits for its end, in any queue.
    pub awaiter: Option<Arc<Awaiter>>,
}

impl Keys {
    fn subject(&self, queue: QueueId, kind: Kind, label: &Arc<str>) -> Subject {
        // No label holds a control character.
        let name = self.connection.as_ref().map_or_else(|| label.clone(), |of| [of, "\t", label].concat().into());
        Subject { queue, kind, name }
    }

    /// Whether the job is tied to no other in its queue.
    pub fn is_empty(&self) -> bool {
        self.key.is_none() && self.unique.is_none()
    }

    /// The line that the job joins when it is due.
    pub fn line(&self, queue: QueueId) -> Option<Subject> {
        let (kind, name) = self
            .key
            .as_ref()
            .map(|key| (Kind::Key, key))
            .or(self.unique.as_ref().map(|unique| (Kind::UniqueLine, unique)))?;
        Some(self.subject(queue, kind, name))
    }

    /// The mark that names its unfinished twin.
    pub fn twin(&self, queue: QueueId) -> Option<Subject> {
        Some(self.subject(queue, Kind::Twin, self.unique.as_ref()?))
    }
}

/// Names a job to a commit, with what the commit must lock before it touches the job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRef {
    /// The job.
    pub id: JobId,
    /// Its queue.
    pub queue: QueueId,
    /// Its keys.
    pub keys: Keys,
}

/// The bytes in all names and values of `headers`.
pub fn header_bytes(headers: &Headers) -> usize {
    headers.iter().map(|(name, value)| name.len() + value.len()).sum()
}

/// What was submitted for a job. Only a twin's `replace` ever changes it.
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
    /// What ties it to other jobs.
    pub keys: Keys,
    /// Labels to find it by, sorted.
    pub tags: Vec<String>,
    /// The job that enqueued it, and the first job of that line.
    pub lineage: Option<Lineage>,
    /// The other system's task that it stands for.
    pub relay: Option<Box<Relay>>,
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
        let labels =
            self.tags.iter().map(String::as_str).chain(self.keys.key.as_deref()).chain(self.keys.unique.as_deref());
        let extras =
            header_bytes(&self.headers) + 64 * self.headers.len() + labels.map(|label| 64 + label.len()).sum::<usize>();
        size_of::<Self>() + self.payload.bytes.len() + extras
    }

    /// Names the job to a commit.
    pub fn reference(&self) -> JobRef {
        JobRef { id: self.id, queue: self.queue, keys: self.keys.clone() }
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
    /// Whether it replaces the payload of a waiting twin.
    pub replaces: bool,
    /// What its first run starts from.
    pub checkpoint: Option<Box<Checkpoint>>,
}

impl NewJob {
    /// About how much memory the job takes, with its checkpoint.
    pub fn weight(&self) -> usize {
        self.job.weight() + self.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.bytes.len())
    }

    /// Checks a submission and makes a job of it.
    pub fn new(
        id: JobId,
        queue: QueueId,
        payload: Body,
        mut options: JobOptions,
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
        if options.replace && options.unique.is_none() {
            return invalid("`replace` is given without `unique`, which names the twin to replace; add it");
        }
        options.tags.sort_unstable();
        options.tags.dedup();
        if options.tags.len() > limits::TAGS {
            let count = options.tags.len();
            return Err(BadInput::TooLarge(format!(
                "the job has {count} tags, past the limit of {}; drop some",
                limits::TAGS
            )));
        }
        let labels = options
            .key
            .iter()
            .map(|key| ("`key`", key))
            .chain(options.unique.iter().map(|unique| ("`unique`", unique)));
        labels
            .chain(options.tags.iter().map(|tag| ("a tag", tag)))
            .try_for_each(|(what, label)| check_label(what, label))?;
        let due_at = match (options.delay, options.at) {
            (Some(_), Some(_)) => return invalid("both `delay` and `at` are given; keep one"),
            (Some(delay), None) => now + delay.0,
            (None, Some(at)) => at.clamp(now, Time::LATEST),
            (None, None) => now,
        };
        let mut keys =
            Keys { key: options.key.map(Arc::from), unique: options.unique.map(Arc::from), ..Keys::default() };
        if !keys.is_empty() {
            keys.connection =
                options.connection.clone().or_else(|| options.headers.get(CONNECTION_HEADER)?.parse().ok());
        }
        let job = Job {
            id,
            queue,
            connection: options.connection,
            payload,
            headers: options.headers,
            priority: options.priority,
            max_attempts: options.attempts.and_then(NonZeroU32::new),
            keys,
            tags: options.tags,
            lineage,
            relay: None,
            created_at: now,
        };
        Ok(Self {
            job: Arc::new(job),
            due_at,
            expires_at: options.ttl.map(|ttl| due_at + ttl.0),
            replaces: options.replace,
            checkpoint: None,
        })
    }
}
