//! The reads behind usage, charts and metrics. None takes longer for there being more jobs.

use std::ops::Range;

use foldhash::HashMap;
use wharfie_model::{id::QueueId, job::JobState, name::Scope, time::Time};

use crate::{
    Result, Store, StoreError,
    rows::{optional_time, state_path},
    sql::{Batch, Statement},
};

/// The oldest ready job is looked for among this many of a queue's priorities, from the lowest up.
const MOST_PRIORITIES: usize = 100;

impl Store {
    /// Up to `most` of the `keys` in order, with their values.
    pub async fn state_range(&self, scope: &Scope, keys: Range<&str>, most: usize) -> Result<Vec<(String, Vec<u8>)>> {
        let sql = "SELECT path, value FROM state WHERE path >= $1 AND path < $2 AND coalesce(expires_at > $3, true) \
                   ORDER BY path LIMIT $4";
        let statement = Statement::new(sql).bind(state_path(scope, keys.start)).bind(state_path(scope, keys.end));
        let scope_length = state_path(scope, "").len();
        let rows = self.backend.fetch(statement.bind(self.now()).bind(most)).await?.into_iter().map(|row| {
            let key = String::from_utf8(row.next::<&[u8]>()?[scope_length..].to_vec());
            Ok((key.map_err(StoreError::malformed)?, row.next()?))
        });
        rows.collect()
    }

    /// For each queue that has any, how many of its jobs are in one of `states`. Running ones count as ready.
    pub async fn queues_with(&self, states: &[JobState]) -> Result<HashMap<QueueId, u64>> {
        let states = Vec::from_iter(states.iter().map(|state| (*state as i64).to_string())).join(", ");
        let statement = Statement::new(format!(
            "SELECT queue, CAST(sum(jobs) AS BIGINT) FROM counts WHERE state IN ({states}) \
             GROUP BY queue HAVING sum(jobs) > 0"
        ));
        let rows = self.backend.fetch(statement).await?;
        rows.iter().map(|row| Ok((QueueId(row.next()?), row.next_number()?))).collect()
    }

    /// For each of `queues` that has ready jobs, when the oldest of them fell due.
    pub async fn oldest_ready(&self, queues: &[QueueId]) -> Result<HashMap<QueueId, Time>> {
        let line = format!("pending.queue = ranks.queue AND pending.state = {}", JobState::Ready as i64);
        // The index orders a line by priority first, so this steps from one priority's front to the next.
        let statement = Batch::of(queues).column("queue", |queue| *queue).sql(format!(
            "SELECT * FROM (WITH RECURSIVE ranks (queue, rank, depth) AS ( \
               SELECT queue, CAST({above_all} AS BIGINT), 0 FROM batch \
               UNION ALL SELECT queue, \
                 (SELECT CAST(pending.rank AS BIGINT) FROM pending WHERE {line} AND pending.rank < ranks.rank \
                  ORDER BY pending.rank DESC LIMIT 1), depth + 1 \
               FROM ranks WHERE rank IS NOT NULL AND depth < {MOST_PRIORITIES}) \
             SELECT queue, \
               min((SELECT due_at FROM pending WHERE {line} AND pending.rank = ranks.rank ORDER BY due_at LIMIT 1)) \
             FROM ranks WHERE depth > 0 AND rank IS NOT NULL GROUP BY queue) AS oldest",
            above_all = i32::MAX
        ));
        let mut oldest = HashMap::default();
        for row in self.backend.fetch(statement).await? {
            let queue = QueueId(row.next()?);
            oldest.extend(optional_time(&row)?.map(|time| (queue, time)));
        }
        Ok(oldest)
    }
}
