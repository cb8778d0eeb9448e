//! Connections to PostgreSQL, each set up for a queue's way of working.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use super::dialect::{classify, run_script};
use crate::{
    Result, StoreError,
    sql::{Link, Row, Statement},
};

/// How long a request waits for a connection before it is told that the database is away.
const CONNECT_TIME: Duration = Duration::from_secs(3);

/// Every statement has one right plan, along an index. A plan that was chosen while a queue's table
/// was empty would otherwise be kept when it holds millions of rows. The time-out frees the locks
/// of a node that froze inside a transaction. Accepted means durable, whatever the server's default.
const SETTINGS: &str = "\
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; \
    SET enable_material = off; SET enable_sort = off; SET enable_incremental_sort = off; SET jit = off; \
    SET plan_cache_mode = force_generic_plan; \
    SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '4s'; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// What a node's sessions are called on the server, up to its id.
pub(super) fn name_prefix(installation: i64) -> String {
    format!("wharfie {installation:x} node ")
}

#[derive(Clone)]
pub(super) struct Sessions {
    options: PgConnectOptions,
    pool: PgPool,
}

impl Sessions {
    /// Up to `most` pooled connections, made when they are needed.
    pub fn new(options: PgConnectOptions, most: u32) -> Self {
        let pool = PgPoolOptions::new()
            .max_connections(most)
            .acquire_timeout(CONNECT_TIME)
            .acquire_slow_level(tracing::log::LevelFilter::Off)
            .test_before_acquire(false)
            .before_acquire(|connection, known| {
                Box::pin(async move {
                    if known.idle_for < Duration::from_secs(1) {
                        Ok(true)
                    } else {
                        connection.ping().await.map(|()| true)
                    }
                })
            })
            .after_connect(|connection, _| {
                Box::pin(async move { sqlx::raw_sql(SETTINGS).execute(connection).await.map(drop) })
            })
            .connect_lazy_with(options.clone());
        Self { options, pool }
    }

    pub fn pool(&self) -> &PgPool {
        &self.pool
    }

    /// A connection outside the pool.
    pub async fn connect(&self) -> Result<PgConnection> {
        let silent = |_| StoreError::Unavailable(format!("it did not answer within {CONNECT_TIME:?}"));
        let mut connection =
            tokio::time::timeout(CONNECT_TIME, self.options.connect()).await.map_err(silent)?.map_err(classify)?;
        run_script(&mut connection, SETTINGS).await?;
        Ok(connection)
    }

    /// Runs `opening` and then `statement` in one transaction, on a pooled connection. The statement
    /// sees all that was committed while the opening waited for a lock.
    pub async fn fetch_after(&self, opening: &str, statement: Statement<'_>) -> Result<Vec<Row>> {
        let mut connection = self.pool.acquire().await.map_err(classify)?;
        let transaction = async {
            run_script(&mut connection, format!("BEGIN; {opening}")).await?;
            let rows = connection.fetch(statement).await?;
            run_script(&mut connection, "COMMIT").await.map(|()| rows)
        };
        transaction.await.inspect_err(|_| drop(connection.detach()))
    }

    /// Runs one statement by itself on a pooled connection.
    pub async fn fetch(&self, statement: Statement<'_>) -> Result<Vec<Row>> {
        let mut connection = self.pool.acquire().await.map_err(classify)?;
        let rows = connection.fetch(statement).await;
        if let Err(StoreError::Unavailable(_)) = rows {
            // It may be in the middle of an answer that never comes.
            drop(connection.detach());
        }
        rows
    }
}
