//! How a call to the engine fails. Each text gives the cause and the remedy.

use std::time::Duration;

use wharfie_model::{BadInput, change::Refusal, name::Name};
use wharfie_store::StoreError;

/// The result of a call to the engine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the engine did not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request breaks a rule.
    #[error(transparent)]
    Bad(#[from] BadInput),
    /// It names something that does not exist in its namespace.
    #[error("{0}")]
    NotFound(String),
    /// It names something that existed once, and was deleted.
    #[error("{0}")]
    Gone(String),
    /// It has the idempotency key of a different request.
    #[error("this Idempotency-Key was first sent with another body or other options; use a new key for a new job")]
    KeyReused,
    /// Its token's scope, or its namespace's ceilings or status, do not allow it.
    #[error("{0}")]
    Forbidden(String),
    /// It is past a quota for now, and may pass after this long.
    #[error("{0}")]
    OverQuota(String, Duration),
    /// It clashes with how things stand.
    #[error("{0}")]
    Conflict(String),
    /// It would leave unfinished jobs with no consumer.
    #[error("{0}")]
    Unfinished(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Something that this node depends on failed or is busy, which may pass.
    #[error("{0}")]
    Unavailable(String),
    /// This node failed.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// A failure of this node's that no caller can mend.
    pub(crate) fn internal(cause: impl ToString) -> Self {
        Self::Internal(cause.to_string())
    }

    /// Its text, as far as the tokens and guests of `namespace` may read it.
    pub(crate) fn shown_in(&self, namespace: &Name) -> String {
        if namespace.is_default() || !self.tells_of_node() {
            return self.to_string();
        }
        "the node or its database failed; the operator can see why".into()
    }

    /// Whether its text quotes the database or the node, which may name the operator's hosts, paths and roles.
    pub fn tells_of_node(&self) -> bool {
        matches!(self, Self::Store(_) | Self::Internal(_))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::BadWrite(bad) => Self::Bad(bad),
            Refusal::KeyReused => Self::KeyReused,
            Refusal::OverQuota(excess) => match excess.retry_in() {
                Some(wait) => Self::OverQuota(excess.to_string(), wait),
                None => Self::Forbidden(excess.to_string()),
            },
            Refusal::BlobGone(_) => Self::Unavailable(refusal.to_string()),
            other => Self::Conflict(other.to_string()),
        }
    }
}
