//! Reading the attempts that have something to say: a log, or an outcome other than plain success.

use wharfie_model::{
    attempt::Attempt,
    id::{JobId, Mint, QueueId},
};

use crate::{
    Result, Store,
    rows::from_json,
    sql::{Batch, Statement},
};

/// An attempt in the order of commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedAttempt {
    /// Its place in that order.
    pub cursor: i64,
    /// Its job.
    pub job: JobId,
    /// The job's queue.
    pub queue: QueueId,
    /// The attempt.
    pub attempt: Attempt,
}

impl Store {
    /// The first `limit` attempts in `queues` after the cursor `after`; without one, the last
    /// `limit`. Oldest first.
    pub async fn logged_attempts(
        &self,
        queues: &[QueueId],
        after: Option<i64>,
        limit: usize,
    ) -> Result<Vec<LoggedAttempt>> {
        let settling = self.backend.settling_time();
        let before = if settling.is_zero() { i64::MAX } else { Mint::first_at(self.now().before(settling)) };
        let order = if after.is_some() { "ASC" } else { "DESC" };
        let mut cursors: Vec<(i64, QueueId)> = Vec::new();
        for queue in queues {
            let sql = format!(
                "SELECT id FROM attempts WHERE queue = $1 AND id > $2 AND id < $3 ORDER BY id {order} LIMIT $4"
            );
            let statement = Statement::new(sql).bind(*queue).bind(after.unwrap_or(0)).bind(before).bind(limit);
            for row in self.backend.fetch(statement).await? {
                cursors.push((row.next()?, *queue));
            }
        }
        cursors.sort_unstable();
        let start = if after.is_some() { 0 } else { cursors.len().saturating_sub(limit) };
        let statement = Batch::of(cursors[start..].iter().take(limit))
            .column("id", |(id, _)| *id)
            .column("queue", |(_, queue)| *queue)
            .sql(
                "SELECT attempts.id, job, attempts.queue, record \
                 FROM batch LOOK_UP[attempts: attempts.queue = batch.queue AND attempts.id = batch.id]",
            );
        let mut attempts = Vec::new();
        for row in self.backend.fetch(statement).await? {
            // Its job may have been deleted since the first query.
            if !row.skip_if_absent(0)? {
                let (cursor, job, queue) = (row.next()?, JobId(row.next()?), QueueId(row.next()?));
                attempts.push(LoggedAttempt { cursor, job, queue, attempt: from_json(row.next()?)? });
            }
        }
        attempts.sort_by_key(|attempt| attempt.cursor);
        Ok(attempts)
    }
}
