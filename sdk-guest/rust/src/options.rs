//! How a new job differs from a plain one.

use std::time::{Duration, SystemTime};

/// Options for [`Context::enqueue_with`](crate::Context::enqueue_with).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(crate) due: Option<Due>,
    pub(crate) priority: Option<i16>,
    pub(crate) ttl: Option<Duration>,
    pub(crate) attempts: Option<u32>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) key: Option<String>,
    pub(crate) unique: Option<Unique>,
    pub(crate) tags: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unique {
    pub(crate) value: String,
    pub(crate) replace: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    After(Duration),
    At(SystemTime),
}

impl Options {
    /// The options of a plain job.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the job due after `delay`, in place of any [`Self::at`].
    pub fn delay(self, delay: Duration) -> Self {
        Self { due: Some(Due::After(delay)), ..self }
    }

    /// Makes the job due at `time`, in place of any [`Self::delay`].
    pub fn at(self, time: SystemTime) -> Self {
        Self { due: Some(Due::At(time)), ..self }
    }

    /// Jobs of a higher priority start first. The default is 0.
    pub fn priority(self, priority: i16) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Lets the job expire if it has not started this long after it fell due.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Sets how many tries the job gets, in place of its queue's number.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts: Some(attempts), ..self }
    }

    /// Sets one of the job's headers.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Jobs of one queue with one key run one at a time, in order, through retries.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Adds no job if, at the commit, the queue has an unfinished one with the same `value`: a twin.
    /// The id that the enqueue returned then never comes to exist.
    pub fn unique(self, value: impl Into<String>) -> Self {
        Self { unique: Some(Unique { value: value.into(), replace: false }), ..self }
    }

    /// Like [`Self::unique`], but a waiting twin takes this job's payload and headers. If the twin is
    /// running, this job is added and runs after it.
    pub fn unique_replacing(self, value: impl Into<String>) -> Self {
        Self { unique: Some(Unique { value: value.into(), replace: true }), ..self }
    }

    /// Adds a label to find the job by.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }
}
