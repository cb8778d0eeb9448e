//! Opens a SQLite store: takes the lock, migrates, and deals with what the last process left.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
    sync::Arc,
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection, SqliteConnection,
    migrate::Migrator,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use wharfie_model::{job::JobState, time::Time};

use super::{
    Sqlite, Writer,
    repeats::Repeats,
    transfer::Backups,
    wal::{self, Wal},
};
use crate::{
    Clock, NodeProfile, OpenError, Result,
    backend::{Backend, Context},
    node::Membership,
    sql::{Link, Statement},
    transfer::{newest_schema, schema_version},
};

pub(crate) static MIGRATIONS: Migrator = sqlx::migrate!("migrations/sqlite");
/// How long after an unclean exit every claim is written down.
const WARY_FOR: Duration = Duration::from_secs(60);

pub(crate) async fn open(
    path: &Path,
    profile: NodeProfile,
    clock: Clock,
) -> Result<(Arc<Context>, Arc<dyn Backend>), OpenError> {
    let failed = |cause: &dyn std::fmt::Display| OpenError::failed(path.display(), cause);
    let lock = lock(path)?;
    if let Some(look) = open_untouched(path, 1).await? {
        look.close().await.map_err(|error| failed(&error))?;
    }

    let options = options(path).row_buffer_size(1024);
    let mut connection = options
        .clone()
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("wal_autocheckpoint", "0")
        .pragma("journal_size_limit", wal::LOG_BYTES.to_string())
        .busy_timeout(wal::PATIENCE)
        .pragma("cache_size", "-16384")
        .statement_cache_capacity(128)
        .connect()
        .await
        .map_err(|error| failed(&error))?;
    MIGRATIONS
        .run_direct(None, &mut connection, false)
        .await
        .map_err(|error| OpenError::migrating(path.display(), error))?;

    let now = clock.now();
    let (node, was_unclean) = take_over(&mut connection, profile, now).await.map_err(|error| failed(&error))?;
    let repeats = Repeats::load(&mut connection).await.map_err(|error| failed(&error))?;
    let readers = SqlitePoolOptions::new()
        .max_connections(4)
        .test_before_acquire(false)
        .connect_lazy_with(options.read_only(true));
    let context = Context::new(clock, node);
    let backend = Sqlite {
        context: context.clone(),
        writer: Some(Writer { connection, wal: Wal::of(path), marks: Default::default(), repeats, lock }).into(),
        readers,
        lines: Default::default(),
        wary_until: if was_unclean { now + WARY_FOR } else { Time(0) },
        backups: Backups::of(path),
    };
    Ok((context, Arc::new(backend)))
}

pub(super) fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .foreign_keys(false)
        .pragma("temp_store", "MEMORY")
        // On macOS a plain sync stops at the drive's cache.
        .pragma("fullfsync", "ON")
        .disable_statement_logging()
}

/// Keeps other processes from the database for as long as the file is open.
pub(super) fn lock(path: &Path) -> Result<File, OpenError> {
    let lock = File::create(path.with_extension("lock")).map_err(|error| OpenError::failed(path.display(), error))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => OpenError::Locked(path.to_owned()),
        TryLockError::Error(error) => OpenError::failed(path.display(), error),
    })?;
    Ok(lock)
}

/// Opens a locked database, if one has been made, in a way that changes neither it nor its log: a
/// connection that may write folds the log when it closes. Refuses a newer release's.
pub(super) async fn open_untouched(path: &Path, rows_ahead: usize) -> Result<Option<SqliteConnection>, OpenError> {
    let failed = |cause: &dyn std::fmt::Display| OpenError::failed(path.display(), cause);
    let has_bytes = |file: &Path| fs::metadata(file).is_ok_and(|file| file.len() > 0);
    if !has_bytes(path) {
        return Ok(None);
    }
    // A mere reader would make a log where there is none. SQLite keeps it beside the real file, not a link.
    let has_log = has_bytes(&wal::path_of(&fs::canonicalize(path).map_err(|error| failed(&error))?));
    let options = options(path).read_only(true).immutable(!has_log).row_buffer_size(rows_ahead);
    let mut connection = options.connect().await.map_err(|error| failed(&error))?;
    let is_made = Statement::new("SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations'");
    let version = match connection.fetch(is_made).await.map_err(|error| failed(&error.cause()))?.is_empty() {
        true => 0,
        false => schema_version(&mut connection).await.map_err(|error| failed(&error.cause()))?,
    };
    if (1..=newest_schema()).contains(&version) {
        return Ok(Some(connection));
    }
    connection.close().await.map_err(|error| failed(&error))?;
    if version > 0 { Err(OpenError::Newer(version)) } else { Ok(None) }
}

/// Ends the claims of a node that is gone. On SQLite they have no end of their own.
pub(crate) fn lapse_claims(now: Time) -> Statement<'static> {
    let sql = "UPDATE pending SET lease_until = $1 WHERE queue IN (SELECT queue FROM counts) AND state = $2 AND lease_until = $3";
    Statement::new(sql).bind(now).bind(JobState::Running).bind(Time::LATEST)
}

/// Joins as the only node, and lets the last one's claims lapse. Says whether its exit was unclean.
async fn take_over(connection: &mut SqliteConnection, profile: NodeProfile, now: Time) -> Result<(Membership, bool)> {
    connection.fetch(Statement::new("BEGIN IMMEDIATE")).await?;
    let was_unclean = !connection.fetch(Statement::new("DELETE FROM nodes RETURNING id")).await?.is_empty();
    connection.fetch(lapse_claims(now)).await?;
    let node = Membership::join(connection, profile, now).await?;
    connection.fetch(Statement::new("COMMIT")).await?;
    Ok((node, was_unclean))
}
