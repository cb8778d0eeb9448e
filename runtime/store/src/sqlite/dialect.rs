//! Sends statements to SQLite, and sorts its errors.
//!
//! Each call crosses to the connection's thread and back, which costs more than a row does. So a
//! batch becomes multi-row `VALUES`, and a small transaction goes as one script.

use std::{fmt::Write, ops::Range};

use async_trait::async_trait;
use futures_util::future::join;
use sqlx::{Arguments, AssertSqlSafe, SqliteConnection, sqlite::SqliteArguments};

use crate::{
    Result, StoreError,
    sql::{Link, Statement, TakeRow, Values, take_all},
};

/// The most rows in one statement.
const CHUNK_ROWS: usize = 256;
/// Rows are padded to one of these counts, to keep prepared forms few.
const PADDED_ROWS: [usize; 7] = [1, 4, 16, 32, 64, 128, CHUNK_ROWS];
/// A transaction goes as one script if it has no more values than this. Every mix of sizes is a
/// script to prepare and keep, which pays only while they are small.
const SCRIPT_VALUES: usize = 2_000;
/// A prepared statement holds on to its last arguments, so one with more bytes is not kept.
const KEPT_BYTES: usize = 256 << 10;

/// One or more statements, with their arguments.
#[derive(Default)]
struct Script {
    sql: String,
    arguments: SqliteArguments,
    bytes: usize,
}

impl Script {
    fn with(mut self, statement: &Statement<'_>, rows: Range<usize>) -> Result<Self> {
        let (mut padded, sql) =
            (rows.len(), statement.with_look_ups(|table, condition| format!("LEFT JOIN {table} ON {condition}")));
        if let [first, rest @ ..] = &statement.columns[..] {
            padded = PADDED_ROWS.into_iter().find(|count| *count >= padded).unwrap_or(padded);
            let tuples = format!(",(?{})", ",?".repeat(rest.len())).repeat(padded);
            let sql = sql.replace("IN_BATCH", &format!("IN (SELECT {first} FROM batch)"));
            // A failure ends the whole transaction anyway, and saying so spares an undo log.
            let sql = sql.replace("INSERT INTO", "INSERT OR FAIL INTO");
            _ = write!(
                self.sql,
                "WITH batch ({}) AS (SELECT * FROM (VALUES {}) WHERE column1 IS NOT NULL) {};",
                statement.columns.join(", "),
                &tuples[1..],
                sql.trim_end_matches("FOR_UPDATE"),
            );
        } else {
            _ = write!(self.sql, "{};", sql.trim_end_matches("FOR_UPDATE"));
        }
        self.arguments.reserve(padded * statement.values.len(), 0);
        for row in rows.start..rows.start + padded {
            for values in &statement.values {
                let added = match values {
                    _ if row >= rows.end => self.arguments.add(None::<i64>),
                    Values::Int(values) => self.arguments.add(values[row]),
                    Values::Text(values) => self.arguments.add(values[row]),
                    Values::Bytes(values) => {
                        self.bytes += values[row].as_deref().map_or(0, <[u8]>::len);
                        self.arguments.add(values[row].as_deref())
                    }
                };
                added.map_err(|error| StoreError::Rejected(error.to_string()))?;
            }
        }
        Ok(self)
    }

    async fn run(self, connection: &mut SqliteConnection, take: &mut TakeRow<'_>) -> Result<()> {
        let is_kept = self.bytes <= KEPT_BYTES;
        let query = sqlx::query_with(AssertSqlSafe(self.sql), self.arguments).persistent(is_kept);
        take_all(query.fetch(&mut *connection), take).await.map_err(classify)??;
        if !is_kept {
            // The driver holds the last statement that it did not keep, until the next one.
            sqlx::raw_sql("SELECT 1").execute(connection).await.map_err(classify)?;
        }
        Ok(())
    }
}

/// Cuts a statement into scripts of no more than [`CHUNK_ROWS`].
fn chunks(statement: Statement<'_>) -> impl Iterator<Item = Result<Script>> + Send {
    (0..statement.rows)
        .step_by(CHUNK_ROWS)
        .map(move |start| Script::default().with(&statement, start..statement.rows.min(start + CHUNK_ROWS)))
}

/// Runs scripts in turn, and writes each while SQLite's thread is busy with the one before.
async fn run_all(
    connection: &mut SqliteConnection,
    mut scripts: impl Iterator<Item = Result<Script>>,
    take: &mut TakeRow<'_>,
) -> Result<()> {
    let mut next = scripts.next();
    while let Some(script) = next {
        let ran;
        (ran, next) = join(script?.run(connection, take), async { scripts.next() }).await;
        ran?;
    }
    Ok(())
}

#[async_trait]
impl Link for SqliteConnection {
    async fn each(&mut self, statement: Statement<'_>, take: &mut TakeRow<'_>) -> Result<()> {
        run_all(self, chunks(statement), take).await
    }
}

/// Runs `statements` in one transaction. After an error, nothing of it is left.
pub(super) async fn transact(connection: &mut SqliteConnection, statements: Vec<Statement<'_>>) -> Result<()> {
    let is_small = statements.iter().map(|statement| statement.rows * statement.values.len()).sum::<usize>()
        <= SCRIPT_VALUES
        && statements.iter().all(|statement| statement.rows <= CHUNK_ROWS);
    let all = [vec![Statement::new("BEGIN IMMEDIATE")], statements, vec![Statement::new("COMMIT")]];
    let scripts: Box<dyn Iterator<Item = Result<Script>> + Send> = if is_small {
        Box::new(std::iter::once(
            all.iter()
                .flatten()
                .try_fold(Script::default(), |script, statement| script.with(statement, 0..statement.rows)),
        ))
    } else {
        Box::new(all.into_iter().flatten().flat_map(chunks))
    };
    let result = run_all(connection, scripts, &mut |_| Ok(())).await;
    if result.is_err() {
        // This fails only where SQLite has already rolled back by itself.
        _ = connection.fetch(Statement::new("ROLLBACK")).await;
    }
    result
}

/// Sorts an error by its result code, and stops the process if what is on disk is no longer known.
pub(super) fn classify(error: sqlx::Error) -> StoreError {
    const IOERR_WRITE: i32 = 778;
    const IOERR_FSYNC: i32 = 1034;
    const IOERR_DIR_FSYNC: i32 = 1290;
    const IOERR_SHMSIZE: i32 = 4874;
    const FULL: i32 = 13;
    /// BUSY, LOCKED, NOMEM, READONLY, IOERR and CANTOPEN.
    const PASSING: [i32; 6] = [5, 6, 7, 8, 10, 14];

    let Some(database) = error.as_database_error() else { return StoreError::Unavailable(error.to_string()) };
    let message = database.message().to_owned();
    match database.code().and_then(|code| code.parse::<i32>().ok()).unwrap_or(0) {
        // The kernel may have dropped the unsynced pages, and would report the next sync as good.
        IOERR_FSYNC | IOERR_DIR_FSYNC => {
            tracing::error!("stopping, because a sync to disk failed ({message}); check the disk, then start again");
            std::process::abort()
        }
        FULL | IOERR_WRITE | IOERR_SHMSIZE => StoreError::Full(message),
        code if PASSING.contains(&(code & 0xFF)) => StoreError::Unavailable(message),
        _ => StoreError::Rejected(message),
    }
}
