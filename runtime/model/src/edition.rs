//! Keys whose jobs carry the versions of one thing, so that an old one must never follow a newer.
//!
//! A line remembers the newest job of each part until that job is done or deleted. Only that one
//! may be retried.

use serde::{Deserialize, Serialize};

use crate::id::JobId;

/// The error of an attachment that was not sent.
pub(crate) const AHEAD_OF_ITS_RECORD: &str =
    "its record has not arrived; retry the record's job first, and then this one";

/// Which part of its key's thing a job carries. This is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// A version of the thing itself.
    Whole,
    /// A version of the attachment with this number, which must not arrive without the thing.
    Attachment(u64),
    /// Its removal, which outdates everything before it.
    End,
}

/// What a line remembers of its versions. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Editions {
    /// The newest job of each part, unless it is done.
    newest: Vec<(Part, JobId)>,
    /// The last version of the whole that failed, until it or a later one arrives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    missing: Option<JobId>,
}

impl Editions {
    /// Whether there is nothing to remember.
    pub fn is_empty(&self) -> bool {
        self.newest.is_empty() && self.missing.is_none()
    }

    pub(crate) fn is_newest(&self, job: JobId) -> bool {
        self.newest.iter().any(|(_, newest)| *newest == job)
    }

    /// Whether `job` would arrive without what it belongs to.
    pub(crate) fn bars(&self, part: Part, job: JobId) -> bool {
        matches!(part, Part::Attachment(_)) && self.missing.is_some_and(|missing| missing < job)
    }

    pub(crate) fn join(&mut self, part: Part, job: JobId) {
        self.newest.retain(|(older, _)| part != Part::End && *older != part && *older != Part::End);
        self.newest.push((part, job));
    }

    pub(crate) fn fail(&mut self, part: Part, job: JobId) {
        if part == Part::Whole {
            self.missing = self.missing.max(Some(job));
        }
    }

    pub(crate) fn arrive(&mut self, part: Part, job: JobId) {
        self.forget(job);
        self.missing.take_if(|missing| *missing < job && !matches!(part, Part::Attachment(_)));
    }

    pub(crate) fn forget(&mut self, job: JobId) {
        self.newest.retain(|(_, newest)| *newest != job);
        self.missing.take_if(|missing| *missing == job);
    }
}
