//! Reading what queues hold: their counts and their timers.

use foldhash::HashMap;
use wharfie_model::{
    id::{JobId, QueueId},
    job::{Counts, JobState},
    time::Time,
};

use crate::{
    Result, Store,
    rows::{job_state, optional_time},
    sql::{Batch, Statement},
};

/// Ready or running, since the two share a count.
pub(crate) const QUEUES_WITH_READY_JOBS: &str =
    "SELECT queue FROM counts WHERE state = 2 GROUP BY queue HAVING sum(jobs) > 0";
const _: () = assert!(JobState::Ready as i64 == 2);

impl Store {
    /// How many jobs each of `queues` has in each state.
    pub async fn counts(&self, queues: &[QueueId]) -> Result<HashMap<QueueId, Counts>> {
        let zero = Counts::from(JobState::ALL.map(|state| (state, 0)));
        let mut counts: HashMap<_, _> = queues.iter().map(|queue| (*queue, zero.clone())).collect();
        let running = JobState::Running as i64;
        let statement = Batch::of(queues).column("queue", |queue| *queue).sql(format!(
            "SELECT queue, state, CAST(sum(jobs) AS BIGINT) FROM counts WHERE queue IN_BATCH GROUP BY queue, state \
             UNION ALL SELECT queue, CAST({running} AS BIGINT), \
               (SELECT count(*) FROM pending WHERE pending.queue = batch.queue AND pending.state = {running}) FROM batch"
        ));
        for row in self.backend.fetch(statement).await? {
            counts.entry(QueueId(row.next()?)).or_default().insert(job_state(&row)?, row.next_number()?);
        }
        for job in self.backend.unrecorded_claims() {
            counts.entry(job.queue).and_modify(|counts| *counts.entry(JobState::Running).or_default() += 1);
        }
        for counts in counts.values_mut() {
            let ready_or_running = counts[&JobState::Ready];
            let running = counts[&JobState::Running].min(ready_or_running);
            counts.extend([(JobState::Ready, ready_or_running - running), (JobState::Running, running)]);
        }
        Ok(counts)
    }

    /// For each queue that has a timer, the earliest one.
    pub async fn next_timers(&self) -> Result<Vec<(QueueId, Time)>> {
        let statement = Statement::new(format!(
            "SELECT queue, (SELECT min(wake_at) FROM pending WHERE pending.queue = busy.queue AND wake_at IS NOT NULL) \
             FROM (SELECT queue FROM counts WHERE state < {} GROUP BY queue HAVING sum(jobs) > 0) AS busy",
            JobState::Done as i64
        ));
        let mut timers = Vec::new();
        for row in self.backend.fetch(statement).await? {
            let queue = QueueId(row.next()?);
            timers.extend(optional_time(&row)?.map(|time| (queue, time)));
        }
        Ok(timers)
    }

    /// Up to `most` jobs of `queue` whose timers have run out, earliest first.
    pub async fn due_jobs(&self, queue: QueueId, most: usize) -> Result<Vec<JobId>> {
        let sql = "SELECT id FROM pending WHERE queue = $1 AND wake_at <= $2 ORDER BY wake_at, id LIMIT $3";
        let rows = self.backend.fetch(Statement::new(sql).bind(queue).bind(self.now()).bind(most)).await?;
        rows.iter().map(|row| Ok(JobId(row.next()?))).collect()
    }

    /// Up to `most` running jobs whose claims have lapsed. Running jobs are few, so they are all
    /// looked at, and neither a claim nor its renewal has an index of expiries to keep.
    pub async fn lapsed_claims(&self, most: usize) -> Result<Vec<JobId>> {
        if !self.backend.may_claims_lapse() {
            return Ok(Vec::new());
        }
        let busy = self.backend.fetch(Statement::new(QUEUES_WITH_READY_JOBS)).await?;
        let busy: Vec<i64> = busy.into_iter().map(|row| row.next()).collect::<Result<_>>()?;
        let now = self.now();
        let statement = Batch::of(&busy).column("queue", |queue| *queue).column("now", |_| now).sql(format!(
            "SELECT id FROM pending WHERE queue IN_BATCH AND state = {} AND lease_until <= (SELECT max(now) FROM batch) LIMIT {most}",
            JobState::Running as i64
        ));
        self.backend.fetch(statement).await?.iter().map(|row| Ok(JobId(row.next()?))).collect()
    }
}
