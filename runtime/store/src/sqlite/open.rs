//! Opens a SQLite store: takes the lock, migrates, and deals with what the last process left.

use std::{
    fs::{File, TryLockError},
    path::Path,
    sync::Arc,
    time::Duration,
};

use sqlx::{
    ConnectOptions, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use wharfie_model::{job::JobState, time::Time};

use super::{
    Sqlite, Writer,
    repeats::Repeats,
    wal::{self, Wal},
};
use crate::{
    Clock, NodeProfile, OpenError, Result,
    backend::{Backend, Context},
    node::Membership,
    sql::{Link, Statement},
};

/// How long after an unclean exit every claim is written down.
const WARY_FOR: Duration = Duration::from_secs(60);

pub(crate) async fn open(
    path: &Path,
    profile: NodeProfile,
    clock: Clock,
) -> Result<(Arc<Context>, Arc<dyn Backend>), OpenError> {
    let failed = |cause: &dyn std::fmt::Display| OpenError::failed(path.display(), cause);
    let lock = File::create(path.with_extension("lock")).map_err(|error| failed(&error))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => OpenError::Locked(path.to_owned()),
        TryLockError::Error(error) => failed(&error),
    })?;

    let options = SqliteConnectOptions::new()
        .filename(path)
        .foreign_keys(false)
        .row_buffer_size(1024)
        .pragma("temp_store", "MEMORY")
        .disable_statement_logging();
    let mut connection = options
        .clone()
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        // On macOS a plain sync stops at the drive's cache.
        .pragma("fullfsync", "ON")
        .pragma("wal_autocheckpoint", "0")
        .pragma("journal_size_limit", wal::LOG_BYTES.to_string())
        .busy_timeout(wal::PATIENCE)
        .pragma("cache_size", "-16384")
        .statement_cache_capacity(128)
        .connect()
        .await
        .map_err(|error| failed(&error))?;
    let migrations = sqlx::migrate!("migrations/sqlite");
    migrations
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
    };
    Ok((context, Arc::new(backend)))
}

/// Joins as the only node, and lets the last one's claims lapse. Says whether its exit was unclean.
async fn take_over(connection: &mut SqliteConnection, profile: NodeProfile, now: Time) -> Result<(Membership, bool)> {
    connection.fetch(Statement::new("BEGIN IMMEDIATE")).await?;
    let was_unclean = !connection.fetch(Statement::new("DELETE FROM nodes RETURNING id")).await?.is_empty();
    let sql = "UPDATE pending SET lease_until = $1 WHERE queue IN (SELECT queue FROM counts) AND state = $2 AND lease_until = $3";
    connection.fetch(Statement::new(sql).bind(now).bind(JobState::Running).bind(Time::LATEST)).await?;
    let node = Membership::join(connection, profile, now).await?;
    connection.fetch(Statement::new("COMMIT")).await?;
    Ok((node, was_unclean))
}
