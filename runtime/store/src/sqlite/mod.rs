//! The SQLite back end: one owning process, one writing connection, and a pool of readers.

mod dialect;
mod lines;
mod marks;
mod open;
mod repeats;
mod transfer;
mod wal;

use std::{fs::File, sync::Arc, time::Duration};

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::Mutex;
use sqlx::{Connection, SqliteConnection, SqlitePool};
use wharfie_model::{
    change::{Change, Verdict},
    id::{JobId, QueueId},
    job::{Job, JobState},
    ledger::Needs,
    life::Standing,
    mark::{Mark, Subject},
    policy::Rulebook,
    time::Time,
};

use self::{
    dialect::{classify, transact},
    lines::{Lines, Waiting},
    marks::RecentMarks,
    transfer::Backups,
    wal::Wal,
};
pub(crate) use self::{
    open::{MIGRATIONS, lapse_claims, open},
    repeats::{REPEATS, Repeats},
    transfer::{draft, stopped_source},
};
use crate::{
    Claimed, Demand, Result, StoreError,
    backend::{Backend, Context},
    rows::{self, Bodies, Place, STANDING},
    snapshot,
    sql::{Link, Row, Statement, only},
    transfer::Source,
    writes,
};

/// A claim is written down within a second, so that a crash counts against a job that lasts.
const RECORD_AFTER: Duration = Duration::from_millis(600);

struct Sqlite {
    context: Arc<Context>,
    /// Absent once the store is closed.
    writer: tokio::sync::Mutex<Option<Writer>>,
    readers: SqlitePool,
    lines: Mutex<Lines>,
    /// After an unclean exit every claim is written down for a while, to catch a job that causes them.
    wary_until: Time,
    backups: Backups,
}

struct Writer {
    connection: SqliteConnection,
    wal: Wal,
    marks: RecentMarks,
    repeats: Repeats,
    /// Keeps other processes out for as long as it is open.
    lock: File,
}

/// What one commit finds in memory, and what it reads for the lines on its way.
struct Memory<'a> {
    lines: &'a Mutex<Lines>,
    marks: &'a RecentMarks,
    repeats: &'a Repeats,
    now: Time,
    contents: HashMap<JobId, Arc<Job>>,
}

impl snapshot::Known for Memory<'_> {
    fn mark(&self, subject: &Subject) -> Option<Mark> {
        self.marks.get(subject, self.now).or_else(|| self.repeats.get(subject, self.now))
    }

    fn jobs(&mut self, ids: &[JobId], jobs: &mut HashMap<JobId, Standing>) {
        let lines = self.lines.lock();
        jobs.extend(ids.iter().filter_map(|id| Some((*id, lines.held(*id)?.clone()))));
    }

    fn contents(&mut self) -> Option<&mut HashMap<JobId, Arc<Job>>> {
        Some(&mut self.contents)
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn fetch(&self, statement: Statement<'_>) -> Result<Vec<Row>> {
        self.readers.acquire().await.map_err(classify)?.fetch(statement).await
    }

    async fn commit(&self, batch: &[Change]) -> Result<Vec<Verdict>> {
        let mut writer = self.writer.lock().await;
        let writer = writer.as_mut().ok_or_else(StoreError::closed)?;
        let (needs, now) = (Needs::of(batch), self.context.clock.now());

        // Only the holder of `writer` writes, so these reads need no transaction.
        let mut memory = Memory {
            lines: &self.lines,
            marks: &writer.marks,
            repeats: &writer.repeats,
            now,
            contents: HashMap::default(),
        };
        let mut stored = snapshot::load(&mut writer.connection, &needs, now, &mut memory).await?;
        let contents = memory.contents;
        self.context.accounts.load(&mut writer.connection, batch, &mut stored).await?;
        self.lines.lock().pin(stored.jobs.values_mut());

        let (verdicts, mut writes) = self.context.settle(batch, stored, now);
        let (step, mut statements) = writer.repeats.divert(&mut writes, now);
        statements.extend(writes::statements(&writes, &[], &self.context, now));
        if !statements.is_empty() {
            let result = transact(&mut writer.connection, statements).await;
            writer.wal.is_written = true;
            writer.wal.is_out_of_room |= matches!(result, Err(StoreError::Full(_)));
            result?;
        }
        writer.marks.committed(&writes);
        writer.repeats.committed(step);
        self.lines.lock().committed(&writes, contents);
        self.context.committed(&writes);
        Ok(verdicts)
    }

    async fn after_commit(&self) {
        // Each try would hold up commits, and fail.
        if self.backups.has_snapshot() {
            return;
        }
        if let Some(Writer { connection, wal, .. }) = &mut *self.writer.lock().await {
            wal.fold_if_long(connection).await;
        }
    }

    async fn claim(&self, demand: Demand) -> Result<Vec<Claimed>> {
        let Demand { queue, mut most, .. } = demand;
        let (claim, limit) = (self.context.claim(demand, |_| Time::LATEST), demand.outside_for.and(demand.limit));
        // Reading on the writer keeps commits and other such claims out, and finds the pages in its cache.
        let mut writer = None;
        if let Some(limit) = limit {
            let connection = writer.insert(self.writer.lock().await).as_mut().ok_or_else(StoreError::closed)?;
            let sql = "SELECT count(*) FROM pending WHERE queue = $1 AND state = $2";
            let recorded = connection.connection.fetch(Statement::new(sql).bind(queue).bind(JobState::Running)).await?;
            let running = only(recorded)?.next_number::<usize>()? + self.lines.lock().count_unrecorded(queue);
            most = most.min((limit as usize).saturating_sub(running));
        }
        let mut claimed = Vec::new();
        if self.lines.lock().claim(queue, claim, most, &mut claimed).is_none() {
            return Ok(claimed);
        }
        let mut writer = match writer {
            Some(writer) => writer,
            None => self.writer.lock().await,
        };
        loop {
            let Some(from) = self.lines.lock().claim(queue, claim, most, &mut claimed) else { return Ok(claimed) };
            let wanted = (most - claimed.len()).max(16);
            match read_line(writer.as_mut(), queue, from, wanted).await {
                Ok(rows) => {
                    let is_end = rows.len() < wanted;
                    self.lines.lock().extend(queue, rows, is_end);
                }
                Err(error) if claimed.is_empty() => return Err(error),
                Err(_) => {
                    // The jobs already claimed must reach their consumer; its next claim finds the fault.
                    self.context.signals.ready(queue).notify_one();
                    return Ok(claimed);
                }
            }
        }
    }

    fn defers_claims(&self) -> bool {
        true
    }

    fn must_record(&self, demand: Demand) -> bool {
        demand.outside_for.is_some() || self.context.clock.now() < self.wary_until
    }

    fn drop_claim(&self, job: &Standing) {
        self.lines.lock().release(job);
    }

    fn unrecorded_claims(&self) -> Vec<Standing> {
        self.lines.lock().unrecorded()
    }

    fn forget_queues_outside(&self, rules: &Rulebook) {
        self.lines.lock().forget_outside(rules);
    }

    fn renew_in(&self, _until: Time, is_renewed: bool) -> Option<Duration> {
        (!is_renewed).then_some(RECORD_AFTER)
    }

    /// Claims end with the process, and the next start sees to them.
    fn claim_lapses_at(&self, _now: Time) -> Time {
        Time::LATEST
    }

    async fn source(&self) -> Result<Option<Box<dyn Source>>> {
        self.backups.begin().await
    }

    async fn is_backup_under_way(&self) -> Result<bool> {
        Ok(self.backups.is_under_way())
    }

    async fn close(&self) {
        self.readers.close().await;
        let Some(mut writer) = self.writer.lock().await.take() else { return };
        let left = writer.connection.fetch(self.context.node.leave()).await.map(drop);
        if let Err(error) = left.and(writer.connection.close().await.map_err(classify)) {
            tracing::warn!("cannot close the database cleanly: {error}");
        }
        // Closing the file is not enough: a child process that is just starting has a copy of it.
        _ = writer.lock.unlock();
    }
}

async fn read_line(writer: Option<&mut Writer>, queue: QueueId, from: Place, most: usize) -> Result<Vec<Waiting>> {
    let sql = format!(
        "SELECT {STANDING}, {} FROM pending LOOK_UP[jobs: jobs.id = pending.id] \
         WHERE pending.queue = $1 AND pending.state = $2 AND (pending.rank, pending.due_at, pending.id) >= ($3, $4, $5) \
         ORDER BY pending.rank, pending.due_at, pending.id LIMIT $6",
        rows::job_columns(Bodies::Small)
    );
    let statement =
        Statement::new(sql).bind(queue).bind(JobState::Ready).bind(from[0]).bind(from[1]).bind(from[2]).bind(most);
    let mut found = Vec::new();
    let connection = &mut writer.ok_or_else(StoreError::closed)?.connection;
    connection.each(statement, &mut |row| rows::standing_with_job(&row).map(|waiting| found.push(waiting))).await?;
    Ok(found)
}
