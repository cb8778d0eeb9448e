//! Waiting: a job that is set aside, at no cost, until something releases it.

use serde::{Deserialize, Serialize};

use crate::{
    definition::Revision,
    flow::{Census, Step},
    name::Name,
    time::Time,
};

/// What a waiting job waits on. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Awaited {
    /// The opening of a connection, given by its id and name.
    Connection(i64, Name),
    /// The end of the job's last step, given with its number. Its children are counted here as they end.
    Step(u32, Box<Step>),
    /// The end of all the members of a batch.
    Batch {
        /// The members so far.
        census: Census,
        /// Whether more are to come.
        is_open: bool,
    },
    /// Room for a blob, which its last attempt was refused in these words.
    Storage(String),
}

impl Awaited {
    /// What a store finds its waiters by, if it can have several.
    pub fn subject(&self) -> Option<String> {
        match self {
            Self::Connection(id, _) => Some(format!("c{id:x}")),
            Self::Step(..) | Self::Batch { .. } | Self::Storage(_) => None,
        }
    }
}

/// A job's wait. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// What releases it.
    pub on: Awaited,
    /// When it goes on without that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// The definitions that called for it. If they have changed by its commit, the release may have
    /// come and gone, so the job is ready again at once.
    #[serde(skip)]
    pub based_on: Option<Revision>,
}
