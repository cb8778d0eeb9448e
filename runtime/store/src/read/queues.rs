//! Reading what queues hold: their counts, their keys, and the jobs whose time has come.

use foldhash::HashMap;
use wharfie_model::{
    id::{JobId, QueueId},
    job::{Counts, JobRef, JobState},
    mark::{Kind, Line, Mark, Subject},
    time::Time,
};

use crate::{
    Result, Store, StoreError,
    details::{self, JobDetails},
    rows::{STANDING, from_json, job_state, mark_path, optional_time, standing},
    snapshot::{read_marks, select_marks},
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
            "SELECT queue, \
               (SELECT wake_at FROM pending WHERE pending.queue = busy.queue AND wake_at IS NOT NULL ORDER BY wake_at LIMIT 1) \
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
    pub async fn due_jobs(&self, queue: QueueId, most: usize) -> Result<Vec<JobRef>> {
        let sql =
            format!("SELECT {STANDING} FROM pending WHERE queue = $1 AND wake_at <= $2 ORDER BY wake_at, id LIMIT $3");
        self.references(Statement::new(sql).bind(queue).bind(self.now()).bind(most)).await
    }

    /// The lines of these keys, for those that have one.
    pub async fn lines(&self, subjects: &[&Subject]) -> Result<HashMap<Subject, Line>> {
        let marks = read_marks(self.backend.fetch(select_marks(subjects)).await?, subjects, self.now())?;
        let lines = marks
            .into_iter()
            .filter_map(|(subject, mark)| if let Mark::Line(line) = mark { Some((subject, line)) } else { None });
        Ok(lines.collect())
    }

    /// Up to `most` of a queue's keys that sort after `after`, each with its head if it has one.
    pub async fn heads(&self, queue: QueueId, after: &str, most: usize) -> Result<Vec<(String, Option<JobId>)>> {
        let path = |name: &str| mark_path(&Subject { queue, kind: Kind::Key, name: name.into() });
        let (prefix, sql) =
            (path(""), "SELECT path, value FROM state WHERE path > $1 AND path < $2 ORDER BY path LIMIT $3");
        let statement = Statement::new(sql).bind(path(after)).bind([&prefix[..], &[0xFF]].concat()).bind(most);
        let keys = self.backend.fetch(statement).await?.into_iter().map(|row| {
            let key =
                String::from_utf8(row.next::<&[u8]>()?[prefix.len()..].to_vec()).map_err(StoreError::malformed)?;
            Ok((key, if let Mark::Line(line) = from_json(row.next()?)? { line.head } else { None }))
        });
        keys.collect()
    }

    /// For each queue and finished state that has jobs, when the first of them ended.
    pub async fn oldest_finished(&self) -> Result<Vec<(QueueId, JobState, Time)>> {
        let statement = Statement::new(format!(
            "SELECT queue, state, \
               (SELECT finished_at FROM finished WHERE finished.queue = kept.queue AND finished.state = kept.state \
                ORDER BY finished_at LIMIT 1) \
             FROM (SELECT queue, state FROM counts WHERE state >= {} GROUP BY queue, state HAVING sum(jobs) > 0) AS kept",
            JobState::Done as i64
        ));
        let mut oldest = Vec::new();
        for row in self.backend.fetch(statement).await? {
            let (queue, state) = (QueueId(row.next()?), job_state(&row)?);
            oldest.extend(optional_time(&row)?.map(|time| (queue, state, time)));
        }
        Ok(oldest)
    }

    /// Up to `most` of a queue's jobs that ended in `state` by the time `until`, oldest first, from
    /// just after the place `after`. Each comes with its own place.
    pub async fn finished_by(
        &self,
        queue: QueueId,
        state: JobState,
        after: (Time, JobId),
        until: Time,
        most: usize,
    ) -> Result<Vec<(Time, JobRef)>> {
        let sql = "SELECT finished.finished_at, finished.id, jobs.details FROM finished LOOK_UP[jobs: jobs.id = finished.id] \
                   WHERE finished.queue = $1 AND state = $2 AND (finished_at, finished.id) > ($3, $4) AND finished_at <= $5 \
                   ORDER BY finished_at, finished.id LIMIT $6";
        let statement = Statement::new(sql).bind(queue).bind(state).bind(after.0).bind(after.1).bind(until).bind(most);
        let jobs = self.backend.fetch(statement).await?.into_iter().map(|row| {
            let (at, id, JobDetails { keys, .. }) = (Time(row.next()?), JobId(row.next()?), details::read(&row)?);
            Ok((at, JobRef { id, queue, keys }))
        });
        jobs.collect()
    }

    pub(super) async fn references(&self, statement: Statement<'_>) -> Result<Vec<JobRef>> {
        self.backend.fetch(statement).await?.iter().map(|row| Ok(standing(row)?.reference())).collect()
    }

    /// Up to `most` running jobs whose claims have lapsed. Running jobs are few, so they are all
    /// looked at, and neither a claim nor its renewal has an index of expiries to keep.
    pub async fn lapsed_claims(&self, most: usize) -> Result<Vec<JobRef>> {
        if !self.backend.may_claims_lapse() {
            return Ok(Vec::new());
        }
        let busy = self.backend.fetch(Statement::new(QUEUES_WITH_READY_JOBS)).await?;
        let busy: Vec<i64> = busy.into_iter().map(|row| row.next()).collect::<Result<_>>()?;
        let now = self.now();
        let statement = Batch::of(&busy).column("queue", |queue| *queue).column("now", |_| now).sql(format!(
            "SELECT {STANDING} FROM pending WHERE queue IN_BATCH AND state = {} AND lease_until <= (SELECT max(now) FROM batch) LIMIT {most}",
            JobState::Running as i64
        ));
        self.references(statement).await
    }
}
