//! A node's commits on PostgreSQL: one connection, one transaction for each batch.
//!
//! Every node locks in the same order, each kind sorted: state keys, marks and awaiters, jobs, blobs,
//! definitions, counts.

use std::{collections::BTreeSet, time::Duration};

use foldhash::HashMap;
use sqlx::PgConnection;
use tokio::time::{Instant, sleep};
use wharfie_model::{
    change::{Change, Verdict},
    id::JobId,
    ledger::{Needs, Writes},
    life::Standing,
};

use super::{dialect::run_script, sessions::Sessions};
use crate::{
    Result, StoreError,
    backend::Context,
    rows::{self, STANDING, mark_path, state_path},
    snapshot,
    sql::{Batch, Link, Statement, only},
    writes,
};

/// The class of the advisory locks on state keys and marks. A row lock cannot hold a key that is absent.
const STATE_LOCKS: i32 = 0x5768_0001;
/// Keys share this many locks, since the server's lock table is small.
const STATE_LOCK_BUCKETS: u32 = 1_024;
/// How long to try to learn the outcome of a commit whose answer was lost.
const READ_BACK_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Writer {
    connection: Option<PgConnection>,
    /// The number of the last transaction that was begun.
    receipt: i64,
}

impl Writer {
    pub async fn commit<'a>(
        &mut self,
        sessions: &Sessions,
        context: &Context,
        batch: &'a [Change],
    ) -> Result<(Vec<Verdict>, Writes<'a>)> {
        let was_connected = self.connection.is_some();
        match self.try_commit(sessions, context, batch).await {
            // The connection may have died while it was idle, or been picked to end a deadlock.
            Err(StoreError::Unavailable(_)) if was_connected => self.try_commit(sessions, context, batch).await,
            result => result,
        }
    }

    async fn try_commit<'a>(
        &mut self,
        sessions: &Sessions,
        context: &Context,
        batch: &'a [Change],
    ) -> Result<(Vec<Verdict>, Writes<'a>)> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => sessions.connect().await?,
        };
        self.receipt += 1;
        let (settled, has_written) = match write(&mut connection, context, batch, self.receipt, true).await {
            Ok(written) => written,
            Err(error) => {
                // Dropping the connection rolls back too.
                if !matches!(error, StoreError::Unavailable(_)) && run_script(&mut connection, "ROLLBACK").await.is_ok()
                {
                    self.connection = Some(connection);
                }
                return Err(error);
            }
        };
        match run_script(&mut connection, if has_written { "COMMIT" } else { "ROLLBACK" }).await {
            Ok(()) => self.connection = Some(connection),
            Err(error) if has_written => {
                drop(connection);
                if self.read_receipt(sessions, context).await? != self.receipt {
                    return Err(error);
                }
            }
            Err(_) => {}
        }
        Ok(settled)
    }

    /// The number of this node's last transaction that committed. Writing the row waits for a
    /// transaction that is still being decided.
    async fn read_receipt(&mut self, sessions: &Sessions, context: &Context) -> Result<i64> {
        let sql = "INSERT INTO receipts VALUES ($1, 0) ON CONFLICT (node) DO UPDATE SET number = receipts.number RETURNING number";
        let deadline = Instant::now() + READ_BACK_TIME;
        loop {
            let read = async {
                let mut connection = sessions.connect().await?;
                let number = only(connection.fetch(Statement::new(sql).bind(context.node.id)).await?)?.next()?;
                Ok::<_, StoreError>((connection, number))
            };
            match read.await {
                Ok((connection, number)) => {
                    self.connection = Some(connection);
                    return Ok(number);
                }
                Err(error) if Instant::now() >= deadline => return Err(StoreError::InDoubt(error.to_string())),
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    pub fn disconnect(&mut self) -> Option<PgConnection> {
        self.connection.take()
    }
}

/// Does all of a transaction but end it. Says too whether the batch came to any write. If hopeful,
/// it takes for granted that jobs with a result will end, and starts over if one does not.
async fn write<'a>(
    connection: &mut PgConnection,
    context: &Context,
    batch: &'a [Change],
    receipt: i64,
    is_hopeful: bool,
) -> Result<((Vec<Verdict>, Writes<'a>), bool)> {
    let needs = Needs::of(batch);
    let node = context.node.id;
    let mut opening = format!(
        "BEGIN; INSERT INTO receipts VALUES ({node}, {receipt}) ON CONFLICT (node) DO UPDATE SET number = {receipt};"
    );
    let paths = needs.state.keys().map(|(scope, key)| state_path(scope, key)).chain(needs.marks.iter().map(mark_path));
    let paths = paths.chain(needs.stored_keys.iter().map(|key| key.0.clone()));
    let paths = paths.chain(needs.awaiters.iter().map(|job| job.0.to_be_bytes().to_vec()));
    let paths = paths.chain(needs.strays.then(|| b"strays".to_vec()));
    let buckets =
        Vec::from_iter(paths.map(|path| crc32fast::hash(&path) % STATE_LOCK_BUCKETS).collect::<BTreeSet<u32>>());
    if !buckets.is_empty() {
        opening += &format!(
            "SELECT count(pg_advisory_xact_lock({STATE_LOCKS}, bucket)) FROM unnest('{{{}}}'::int[]) AS bucket",
            format!("{buckets:?}").trim_matches(['[', ']'])
        );
    }
    run_script(connection, opening).await?;

    // Deleting a row locks and reads it as well, in one step instead of two.
    let mut removed: Vec<JobId> = batch.iter().filter_map(Change::likely_end).collect();
    removed.sort_unstable();
    // Locking other jobs in a second pass would break the order.
    if !is_hopeful || !needs.names_only(&removed) {
        removed.clear();
    }
    let statement = Batch::of(&removed).column("id", |id| *id);
    let mut ending = Ending(Vec::with_capacity(removed.len()));
    let statement = statement.sql(format!("DELETE FROM pending WHERE id IN_BATCH RETURNING {STANDING}"));
    connection.each(statement, &mut |row| rows::standing(&row).map(|job| ending.0.push(job))).await?;
    let rows_removed = ending.0.len();

    let now = context.clock.now();
    let mut stored = snapshot::load(connection, &needs, now, &mut ending).await?;
    context.accounts.load(connection, batch, &mut stored).await?;
    let (verdicts, writes) = context.settle(batch, stored, now);
    if writes.finished.iter().filter(|(job, _)| removed.binary_search(&job.id).is_ok()).count() < rows_removed {
        run_script(connection, "ROLLBACK").await?;
        return Box::pin(write(connection, context, batch, receipt, false)).await;
    }
    let statements = writes::statements(&writes, &removed, context, now);
    let has_written = !statements.is_empty();
    for statement in statements {
        connection.fetch(statement).await?;
    }
    Ok(((verdicts, writes), has_written))
}

/// The jobs whose rows this transaction has already deleted.
struct Ending(Vec<Standing>);

impl snapshot::Known for Ending {
    fn jobs(&mut self, _ids: &[JobId], jobs: &mut HashMap<JobId, Standing>) {
        jobs.extend(self.0.drain(..).map(|job| (job.id, job)));
    }
}
