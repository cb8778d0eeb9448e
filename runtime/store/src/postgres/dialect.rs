//! Sends statements to PostgreSQL, and sorts its errors. A batch goes as one array for each column.

use std::time::Duration;

use async_trait::async_trait;
use sqlx::{Arguments, AssertSqlSafe, PgConnection, postgres::PgArguments};

use crate::{
    Result, StoreError,
    sql::{Link, Statement, TakeRow, Values, take_all},
};

/// A connection that has not answered for this long is given up.
const PATIENCE: Duration = Duration::from_secs(20);

#[async_trait]
impl Link for PgConnection {
    async fn each(&mut self, statement: Statement<'_>, take: &mut TakeRow<'_>) -> Result<()> {
        if statement.rows == 0 {
            return Ok(());
        }
        let sql = statement.with_look_ups(|table, condition| {
            format!("LEFT JOIN LATERAL (SELECT * FROM {table} WHERE {condition} OFFSET 0) AS {table} ON true")
        });
        let mut sql = sql.replace("IN_BATCH", "= ANY($1)").replace("FOR_UPDATE", "FOR UPDATE");
        if statement.is_batch() {
            let arrays: Vec<String> =
                (1..=statement.columns.len()).map(|number| format!("unnest(${number})")).collect();
            // In the select list the arrays are read in step, without being copied to a table first.
            sql = format!("WITH batch ({}) AS (SELECT {}) {sql}", statement.columns.join(", "), arrays.join(", "));
        }
        let mut arguments = PgArguments::default();
        for values in &statement.values {
            let added = match (values, statement.is_batch()) {
                (Values::Int(column), true) => arguments.add(column),
                (Values::Text(column), true) => arguments.add(column),
                (Values::Bytes(column), true) => arguments.add(Vec::from_iter(column.iter().map(Option::as_deref))),
                (Values::Int(value), false) => arguments.add(value[0]),
                (Values::Text(value), false) => arguments.add(value[0]),
                (Values::Bytes(value), false) => arguments.add(value[0].as_deref()),
            };
            added.map_err(|error| StoreError::Rejected(error.to_string()))?;
        }
        patiently(take_all(sqlx::query_with(AssertSqlSafe(sql), arguments).fetch(self), take)).await?
    }
}

/// Runs statements that take no arguments, in one round trip.
pub(super) async fn run_script(connection: &mut PgConnection, script: impl Into<String>) -> Result<()> {
    patiently(sqlx::raw_sql(AssertSqlSafe(script.into())).execute(connection)).await.map(drop)
}

async fn patiently<T>(operation: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let silent = |_| StoreError::Unavailable(format!("it did not answer within {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, operation).await.map_err(silent)?.map_err(classify)
}

pub(super) fn classify(error: sqlx::Error) -> StoreError {
    const DISK_FULL: &str = "53100";
    /// Faults of the connection, transaction state (a read-only standby too), sign-in, database
    /// name, concurrency, privileges, resources, locks, operator and system: none is the data's doing.
    const PASSING: [&str; 10] = ["08", "25", "28", "3D", "40", "42", "53", "55", "57", "58"];

    let Some(database) = error.as_database_error() else {
        return StoreError::Unavailable(match error {
            sqlx::Error::PoolTimedOut => "no connection could be made".into(),
            other => other.to_string(),
        });
    };
    let (code, message) = (database.code().unwrap_or_default(), database.message().to_owned());
    match &*code {
        DISK_FULL => StoreError::Full(message),
        code if PASSING.iter().any(|class| code.starts_with(class)) => StoreError::Unavailable(message),
        _ => StoreError::Rejected(message),
    }
}
