//! A SQLite file as the source or the target of a copy.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use futures_util::{StreamExt, stream::BoxStream};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, SqliteConnection,
    sqlite::{SqliteJournalMode, SqliteSynchronous},
};
use tempfile::TempPath;
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};
use wharfie_model::time::Time;

use super::{
    MIGRATIONS,
    dialect::classify,
    open::{lock, open_untouched, options},
    wal,
};
use crate::{
    OpenError, Result, TransferError,
    sql::{Link, Row, Statement},
    transfer::{Draft, Scan, Source, TURN_WAIT},
};

/// A row may hold a whole payload, so few are read ahead.
const ROWS_AHEAD: usize = 4;
/// Each round folds what was written during the one before.
const FOLDING_ROUNDS: usize = 3;

impl Scan for SqliteConnection {
    fn scan(&mut self, sql: String) -> BoxStream<'_, Result<Row>> {
        sqlx::query(AssertSqlSafe(sql)).fetch(self).map(|row| row.map(Row::from).map_err(classify)).boxed()
    }
}

/// What a running store knows of its backups.
pub(super) struct Backups {
    path: PathBuf,
    /// Held for the whole of one.
    turn: Arc<Mutex<()>>,
    /// Shared with one while it keeps the log from being folded.
    snapshot: Arc<()>,
}

impl Backups {
    pub fn of(path: &Path) -> Self {
        Self { path: path.into(), turn: Arc::default(), snapshot: Arc::default() }
    }

    pub fn is_under_way(&self) -> bool {
        self.turn.try_lock().is_err()
    }

    pub fn has_snapshot(&self) -> bool {
        Arc::strong_count(&self.snapshot) > 1
    }

    pub async fn begin(&self) -> Result<Option<Box<dyn Source>>> {
        let Ok(turn) = timeout(TURN_WAIT, self.turn.clone().lock_owned()).await else { return Ok(None) };
        let mut connection = options(&self.path).row_buffer_size(ROWS_AHEAD).connect().await.map_err(classify)?;
        connection.fetch(Statement::new("BEGIN")).await?;
        Ok(Some(Box::new(Snapshot { connection, pin: Some(self.snapshot.clone()), _turn: Some(turn), _lock: None })))
    }
}

struct Snapshot {
    connection: SqliteConnection,
    pin: Option<Arc<()>>,
    _turn: Option<OwnedMutexGuard<()>>,
    _lock: Option<File>,
}

#[async_trait]
impl Source for Snapshot {
    fn link(&mut self) -> &mut dyn Scan {
        &mut self.connection
    }

    fn has_repeats(&self) -> bool {
        true
    }

    async fn end_snapshot(&mut self) -> Result<()> {
        let Some(_pin) = self.pin.take() else { return Ok(()) };
        self.connection.fetch(Statement::new("COMMIT")).await?;
        // The log has grown meanwhile. Folding it here holds up no commit, as the writer's own folding would.
        for _ in 0..FOLDING_ROUNDS {
            self.connection.fetch(Statement::new("PRAGMA wal_checkpoint(PASSIVE)")).await?;
        }
        Ok(())
    }

    async fn abandon(&mut self) {
        _ = self.end_snapshot().await;
    }
}

pub(crate) async fn stopped_source(path: &Path) -> Result<Box<dyn Source>, TransferError> {
    let absent =
        || TransferError::Refused(format!("there is no database at {}; name its folder with --data", path.display()));
    if !path.try_exists()? {
        return Err(absent());
    }
    let lock = lock_idle(path)?;
    let connection = open_untouched(path, ROWS_AHEAD).await?.ok_or_else(absent)?;
    Ok(Box::new(Snapshot { connection, pin: None, _turn: None, _lock: Some(lock) }))
}

fn lock_idle(path: &Path) -> Result<File, TransferError> {
    lock(path).map_err(|error| match error {
        OpenError::Locked(_) => {
            TransferError::Refused(format!("a Wharfie server or command is using {}; stop it first", path.display()))
        }
        other => other.into(),
    })
}

/// It is filled under another name, and so needs no journal.
struct NewFile {
    connection: SqliteConnection,
    draft: TempPath,
    path: PathBuf,
    _lock: File,
}

pub(crate) async fn draft(path: &Path) -> Result<Box<dyn Draft>, TransferError> {
    let lock = lock_idle(path)?;
    // A log that was left behind would be replayed over the new file.
    if let Some(used) = [path.to_owned(), wal::path_of(path)].iter().find(|file| fs::symlink_metadata(file).is_ok()) {
        return Err(TransferError::Refused(format!(
            "{} exists, and is never overwritten; choose an empty folder with --data, or move this one aside",
            used.display()
        )));
    }
    let draft = TempPath::try_from_path(path.with_extension("unfinished"))?;
    // This also empties what an earlier try left.
    File::create(&draft)?;
    let options = options(&draft)
        .journal_mode(SqliteJournalMode::Off)
        .synchronous(SqliteSynchronous::Off)
        .pragma("cache_size", "-65536");
    let connection = options.connect().await.map_err(|error| OpenError::failed(draft.display(), error))?;
    Ok(Box::new(NewFile { connection, draft, path: path.into(), _lock: lock }))
}

impl NewFile {
    async fn migrate(&mut self, version: Option<i64>) -> Result<(), OpenError> {
        let migrated = MIGRATIONS.run_direct(version, &mut self.connection, false).await;
        migrated.map_err(|error| OpenError::migrating(self.draft.display(), error))
    }
}

#[async_trait]
impl Draft for NewFile {
    fn link(&mut self) -> &mut dyn Scan {
        &mut self.connection
    }

    async fn create(&mut self, version: i64) -> Result<(), TransferError> {
        self.migrate(Some(version)).await?;
        self.connection.fetch(Statement::new("BEGIN")).await?;
        Ok(())
    }

    async fn upgrade(&mut self, _version: i64, _now: Time) -> Result<(), TransferError> {
        self.connection.fetch(Statement::new("COMMIT")).await?;
        Ok(self.migrate(None).await?)
    }

    async fn publish(self: Box<Self>) -> Result<(), TransferError> {
        let Self { connection, draft, path, _lock } = *self;
        connection.close().await.map_err(classify)?;
        File::open(&draft)?.sync_all()?;
        draft.persist_noclobber(&path).map_err(|failure| failure.error)?;
        let path = std::path::absolute(path)?;
        Ok(File::open(path.parent().unwrap_or(&path))?.sync_all()?)
    }
}
