//! A PostgreSQL database as the source or the target of a copy.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use futures_util::{StreamExt, stream::BoxStream};
use sqlx::{
    AssertSqlSafe, PgConnection,
    migrate::{Migrate, Migration},
};
use tokio::time::{Instant, sleep};
use wharfie_model::time::Time;

use super::{
    MIGRATIONS,
    dialect::{classify, run_script},
    open::connect,
    sessions::Sessions,
};
use crate::{
    OpenError, Result, TransferError,
    sql::{Link, Row, Statement, only},
    sqlite::{REPEATS, Repeats},
    transfer::{Draft, Scan, Source, TURN_WAIT, newest_schema},
};

/// The class of the advisory lock that a backup holds. It goes with the session, so a crash leaves none behind.
const BACKUP_LOCK: i32 = 0x5768_0010;
/// A copy reads whole tables, and goes at the pace of its other end.
const SETTINGS: &str =
    "SET enable_seqscan = on; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";
const MIGRATIONS_TABLE: &str = "_sqlx_migrations";

impl Scan for PgConnection {
    fn scan(&mut self, sql: String) -> BoxStream<'_, Result<Row>> {
        sqlx::query(AssertSqlSafe(sql)).fetch(self).map(|row| row.map(Row::from).map_err(classify)).boxed()
    }
}

pub(super) async fn is_backup_under_way(sessions: &Sessions) -> Result<bool> {
    let statement = Statement::new(format!("SELECT NOT pg_try_advisory_xact_lock_shared({BACKUP_LOCK}, 0)"));
    only(sessions.fetch(statement).await?)?.next()
}

pub(super) async fn begin_backup(sessions: &Sessions) -> Result<Option<Box<dyn Source>>> {
    let (mut connection, deadline) = (sessions.connect().await?, Instant::now() + TURN_WAIT);
    let lock = Statement::new(format!("SELECT pg_try_advisory_lock({BACKUP_LOCK}, 0)"));
    loop {
        let is_held: bool = only(connection.fetch(lock.clone()).await?)?.next()?;
        if is_held {
            break;
        }
        if Instant::now() >= deadline {
            return Ok(None);
        }
        sleep(TURN_WAIT / 100).await;
    }
    run_script(&mut connection, SETTINGS).await?;
    run_script(&mut connection, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    Ok(Some(Box::new(Snapshot(connection))))
}

struct Snapshot(PgConnection);

#[async_trait]
impl Source for Snapshot {
    fn link(&mut self) -> &mut dyn Scan {
        &mut self.0
    }

    fn has_repeats(&self) -> bool {
        false
    }

    async fn end_snapshot(&mut self) -> Result<()> {
        run_script(&mut self.0, "COMMIT; SET enable_seqscan = off").await
    }
}

/// One transaction makes the tables and fills them.
struct NewSchema {
    connection: PgConnection,
    place: String,
}

pub(crate) async fn draft(url: &str) -> Result<Box<dyn Draft>, TransferError> {
    let (mut connection, _, place) = connect(url).await?;
    // A server that starts meanwhile waits for this lock.
    connection.lock().await.map_err(|error| OpenError::migrating(&place, error))?;
    let is_used = Statement::new(format!("SELECT to_regclass('{MIGRATIONS_TABLE}') IS NOT NULL"));
    let is_used: bool = only(connection.fetch(is_used).await?)?.next()?;
    if is_used {
        return Err(TransferError::Refused(format!(
            "{place} has been used already, and is never overwritten; create an empty database, and start no server on it yet"
        )));
    }
    run_script(&mut connection, SETTINGS).await?;
    run_script(&mut connection, "BEGIN").await?;
    Ok(Box::new(NewSchema { connection, place }))
}

impl NewSchema {
    async fn migrate(&mut self, versions: RangeInclusive<i64>) -> Result<(), OpenError> {
        let failed = |error| OpenError::migrating(&self.place, error);
        self.connection.ensure_migrations_table(MIGRATIONS_TABLE).await.map_err(failed)?;
        for migration in MIGRATIONS.iter() {
            if versions.contains(&migration.version) {
                // A transaction of its own would commit ours.
                let migration = Migration { no_tx: true, ..migration.clone() };
                self.connection.apply(MIGRATIONS_TABLE, &migration).await.map_err(failed)?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Draft for NewSchema {
    fn link(&mut self) -> &mut dyn Scan {
        &mut self.connection
    }

    async fn create(&mut self, version: i64) -> Result<(), TransferError> {
        self.migrate(0..=version).await?;
        Ok(run_script(&mut self.connection, format!("CREATE TABLE {REPEATS} (id BIGINT, marks BYTEA)")).await?)
    }

    async fn upgrade(&mut self, version: i64, now: Time) -> Result<(), TransferError> {
        let repeats = Repeats::load(&mut self.connection).await?;
        self.connection.fetch(repeats.into_state(now)).await?;
        run_script(&mut self.connection, format!("DROP TABLE {REPEATS}")).await?;
        Ok(self.migrate(version + 1..=newest_schema()).await?)
    }

    async fn publish(mut self: Box<Self>) -> Result<(), TransferError> {
        // With no time-out, which would leave the outcome unknown.
        sqlx::raw_sql("COMMIT").execute(&mut self.connection).await.map_err(classify)?;
        Ok(())
    }
}
