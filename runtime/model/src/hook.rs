//! Hooks, as a manifest describes them.

use serde::Deserialize;

use crate::name::Name;

/// An HTTP endpoint that feeds a queue, or that the guest answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// How a caller proves who it is.
    pub verify: Verify,
    /// The queue that takes each request as a job. Without one, the guest replies.
    pub queue: Option<Name>,
}

impl Hook {
    /// The secrets that it needs.
    pub fn secrets(&self) -> impl Iterator<Item = &Name> {
        std::iter::empty()
    }
}

/// How a hook's caller proves who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verify {
    /// It does not: anyone who can reach the hook can add a job.
    None,
}
