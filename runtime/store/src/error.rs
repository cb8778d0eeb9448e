//! How the store fails, sorted by what the caller should do about it.

use std::path::PathBuf;

/// The result of a store operation.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why the store could not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Nothing was written, and trying again later may work.
    #[error("the database is not available: {0}")]
    Unavailable(String),
    /// Nothing was written, for lack of room.
    #[error("the database has no room left: {0}")]
    Full(String),
    /// The connection was lost during the commit, and stayed lost.
    #[error("the database went away during the commit, which may or may not have been made: {0}")]
    InDoubt(String),
    /// Nothing was written, and the same request would fail again.
    #[error("the database refused the request: {0}")]
    Rejected(String),
}

impl StoreError {
    pub(crate) fn closed() -> Self {
        Self::Unavailable("this node is shutting down".into())
    }

    /// What the database or its driver said.
    pub(crate) fn cause(&self) -> &str {
        let (Self::Unavailable(cause) | Self::Full(cause) | Self::InDoubt(cause) | Self::Rejected(cause)) = self;
        cause
    }

    pub(crate) fn malformed(what: impl std::fmt::Display) -> Self {
        Self::Rejected(format!("a stored row is malformed: {what}"))
    }
}

/// Why the store could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Another process owns the SQLite file.
    #[error(
        "another Wharfie server is using {}; stop it, or give this one another --data folder \
         (several nodes share work through PostgreSQL)",
        .0.display()
    )]
    Locked(PathBuf),
    /// A later release has migrated the data.
    #[error(
        "the data is from a newer release (schema version {0}), and was left untouched; run a newer Wharfie, \
         or restore a backup from before the upgrade"
    )]
    Newer(i64),
    /// Anything else. The text never holds a password.
    #[error("cannot open {place}: {cause}")]
    Failed {
        /// The file, or the server and database.
        place: String,
        /// What went wrong, and what to check.
        cause: String,
    },
}

impl OpenError {
    pub(crate) fn failed(place: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Failed { place: place.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn migrating(place: impl std::fmt::Display, error: sqlx::migrate::MigrateError) -> Self {
        match error {
            sqlx::migrate::MigrateError::VersionMissing(version) => Self::Newer(version),
            sqlx::migrate::MigrateError::VersionMismatch(version) => Self::failed(
                place,
                format!(
                    "it was made by a build whose schema version {version} differs from this one's; use that build, or an empty database"
                ),
            ),
            other => Self::failed(place, other),
        }
    }
}
