//! Copies a whole installation: to a backup, from a backup, or from one database to another.
//!
//! All three are one [`export`], which turns a snapshot into [`Contents`], and one [`Target`], which
//! takes them. Neither knows the tables by name: see [`tables`].

mod archive;
mod export;
mod import;
mod tables;

use std::{path::Path, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use wharfie_model::{
    blob::{Blob, BlobId},
    time::Time,
};

pub(crate) use self::import::Draft;
pub use self::import::{Loaded, Target};
use self::tables::Table;
use crate::{
    Clock, ObjectError, Objects, OpenError, Result, Store, StoreError,
    blobs::{RECORD, record},
    sql::{Link, Row, Statement, only},
    sqlite,
};

/// How long a backup waits for another to end, which may just have lost its reader.
pub(crate) const TURN_WAIT: Duration = Duration::from_secs(3);

type Transfer<T> = Result<T, TransferError>;

/// Why an installation could not be copied.
#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    /// The request does not fit how things stand. The text has the remedy.
    #[error("{0}")]
    Refused(String),
    /// What was read is not what was written.
    #[error("the backup is damaged or incomplete: {0}; use another copy, or take a new backup")]
    Damaged(String),
    /// A database could not be opened.
    #[error(transparent)]
    Open(#[from] OpenError),
    /// A database failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A blob store failed.
    #[error("the blob store failed: {0}")]
    Objects(#[from] ObjectError),
    /// A file failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl TransferError {
    fn damaged(how: impl std::fmt::Display) -> Self {
        Self::Damaged(how.to_string())
    }
}

/// What a copy holds. A stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    /// The release that made it.
    pub release: String,
    /// Everything that was committed before this time is in it.
    pub taken_at: Time,
    /// How many blobs its tables name.
    pub blobs: u64,
    /// The ids of the secrets keys that it needs. There are several until a rotation has ended.
    pub key_ids: Vec<String>,
    schema: i64,
    tables: Vec<Table>,
}

impl Outline {
    /// How many rows all tables have.
    pub fn rows(&self) -> u64 {
        self.tables.iter().map(|table| table.rows).sum()
    }

    /// How many jobs there are, finished ones too.
    pub fn jobs(&self) -> u64 {
        self.tables.iter().find(|table| table.name == "jobs").map_or(0, |table| table.rows)
    }
}

/// What is known only at the end of a copy. A stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    /// How many blobs had no bytes in the source's blob store.
    pub lost_blobs: u64,
}

/// An installation on its way.
pub struct Contents {
    /// What is to come.
    pub outline: Outline,
    /// The text of the secrets key's file, if it was asked for.
    pub key: Option<String>,
    pieces: BoxStream<'static, Transfer<Piece>>,
}

/// Tables come first, then blobs one after the other. A copy that lacks its end is not whole.
enum Piece {
    Rows(String, Bytes),
    Blob(BlobId, Bytes),
    End(Ending),
}

/// A connection that may take its time.
pub(crate) trait Scan: Link {
    /// The rows of a query, of which only a few are in memory at once.
    fn scan(&mut self, sql: String) -> BoxStream<'_, Result<Row>>;
}

/// A database as it was at one moment. For as long as this lives, no node removes a blob's bytes.
#[async_trait]
pub(crate) trait Source: Send {
    fn link(&mut self) -> &mut dyn Scan;

    /// Whether it has the one table that only SQLite has.
    fn has_repeats(&self) -> bool;

    /// Lets go of that moment, which costs the writers something to keep. The link then reads the present.
    async fn end_snapshot(&mut self) -> Result<()>;

    /// Leaves the database as that would, after a failure.
    async fn abandon(&mut self) {}
}

impl Store {
    /// Begins a backup, which goes on while its contents are read. `objects` is this node's blob store.
    pub async fn backup(&self, objects: Option<Objects>) -> Transfer<Contents> {
        let taken_at = self.now();
        let busy = || TransferError::Refused("another backup is under way; wait until it has ended".into());
        let contents = export::start(self.backend.source().await?.ok_or_else(busy)?, objects.clone(), taken_at).await?;
        if objects.is_none() && contents.outline.blobs > 0 {
            let text = "there are blobs, and this node has no blob store; ask a node that was started with --blobs";
            return Err(TransferError::Refused(text.into()));
        }
        Ok(contents)
    }
}

impl Contents {
    /// Reads a SQLite file that no server is using, and changes nothing. Without `objects`, the blobs' bytes stay behind.
    pub async fn of_stopped(path: &Path, objects: Option<Objects>) -> Transfer<Self> {
        export::start(sqlite::stopped_source(path).await?, objects, Clock::default().now()).await
    }
}

/// The last migration that a database has had.
pub(crate) async fn schema_version(link: &mut dyn Link) -> Result<i64> {
    only(link.fetch(Statement::new("SELECT coalesce(max(version), 0) FROM _sqlx_migrations")).await?)?.next()
}

/// Both databases number their migrations alike.
pub(crate) fn newest_schema() -> i64 {
    sqlite::MIGRATIONS.iter().map(|migration| migration.version).max().unwrap_or_default()
}

async fn find_blob(link: &mut dyn Link, id: BlobId) -> Result<Blob> {
    let statement = Statement::new(format!("SELECT {RECORD} FROM blobs WHERE id = $1")).bind(&id.0[..]);
    Ok(record(&only(link.fetch(statement).await?)?)?.blob)
}
