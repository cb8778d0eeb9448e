//! Reading a job's steps, and the ends of the children that they await.

use std::collections::BTreeSet;

use foldhash::HashMap;
use wharfie_model::{
    flow::{Child, Step},
    id::{JobId, QueueId},
    job::JobState,
    limits::{FLOW_STEPS, PAYLOAD_BYTES},
};

use crate::{
    Result, Store,
    flows::body,
    rows::{self, Bodies},
    sql::{Batch, Row, Statement},
};

/// A job with fewer steps than this, all small, has them read together with other jobs'.
const FIRST_STEPS: usize = 16;

/// A step, and the size of its value even if that is left out.
pub(crate) type SizedStep = (Step, Option<i64>);

fn step_columns(bodies: Bodies) -> String {
    let size = "CAST(octet_length(value) AS BIGINT)";
    format!("record, content_type, {}, {size}", bodies.select("value", size))
}

fn sized_step(row: &Row) -> Result<SizedStep> {
    let step: Step = rows::from_json(row.next()?)?;
    Ok((Step { value: body(row)?, ..step }, row.next()?))
}

impl Store {
    /// All of a job's steps, in the order of their numbers.
    pub async fn steps(&self, job: JobId) -> Result<Vec<Step>> {
        let store = self.clone();
        let first_steps = |jobs: Vec<_>| async move { store.first_steps(&jobs).await };
        let mut steps = self.gatherers.steps.read(job, first_steps).await?;
        if steps.len() == FIRST_STEPS || steps.iter().any(|(step, size)| step.value.is_none() && size.is_some()) {
            steps = self.step_rows(job, 0, FLOW_STEPS, Bodies::All).await?;
        }
        Ok(steps.into_iter().map(|(step, _)| step).collect())
    }

    async fn first_steps(&self, jobs: &[JobId]) -> Result<Vec<Vec<SizedStep>>> {
        let sql = format!(
            "SELECT job, {} FROM steps WHERE job IN_BATCH AND number < {FIRST_STEPS} ORDER BY job, number",
            step_columns(Bodies::Small)
        );
        // SQLite takes a long batch in parts, each of which would give a repeated job's steps.
        let distinct = BTreeSet::from_iter(jobs.iter().copied());
        let mut found = HashMap::<JobId, Vec<SizedStep>>::default();
        for row in self.backend.fetch(Batch::of(&distinct).column("job", |job| *job).sql(sql)).await? {
            found.entry(JobId(row.next()?)).or_default().push(sized_step(&row)?);
        }
        Ok(jobs.iter().map(|job| found.get(job).cloned().unwrap_or_default()).collect())
    }

    /// Up to `most` of a job's steps from the number `from` on. Large values are left out, so each
    /// comes with the size of its value.
    pub async fn step_summaries(&self, job: JobId, from: u32, most: usize) -> Result<Vec<(Step, Option<i64>)>> {
        self.step_rows(job, from, most, Bodies::Small).await
    }

    async fn step_rows(&self, job: JobId, from: u32, most: usize, bodies: Bodies) -> Result<Vec<SizedStep>> {
        let columns = step_columns(bodies);
        let sql = format!("SELECT {columns} FROM steps WHERE job = $1 AND number >= $2 ORDER BY number LIMIT $3");
        self.backend.fetch(Statement::new(sql).bind(job).bind(from).bind(most)).await?.iter().map(sized_step).collect()
    }

    /// Up to `most` of the children of a job's `step`, in order, from the place `from` on. A page of
    /// large results is cut short, but is empty only at the end.
    pub async fn children(&self, job: JobId, step: u32, from: u32, most: usize) -> Result<Vec<Child>> {
        let size = "coalesce(octet_length(value), 0)";
        let sql = format!(
            "SELECT child, state, error, content_type, value FROM children \
             WHERE job = $1 AND step = $2 AND place >= $3 AND place <= ( \
               SELECT max(place) FROM ( \
                 SELECT place, sum({size}) OVER (ORDER BY place) - {size} AS earlier FROM children \
                 WHERE job = $1 AND step = $2 AND place >= $3 AND place < $3 + $4) AS page \
               WHERE earlier < {PAYLOAD_BYTES}) \
             ORDER BY place"
        );
        self.child_rows(Statement::new(sql).bind(job).bind(step).bind(from).bind(most.min(u32::MAX as usize))).await
    }

    /// The children of a job's `step` that have given no result, whether or not they have ended.
    pub async fn children_without_result(&self, job: JobId, step: u32) -> Result<Vec<Child>> {
        let sql = format!(
            "SELECT child, state, {}, content_type, value FROM children \
             WHERE job = $1 AND step = $2 AND coalesce(state, -1) <> $3 ORDER BY place",
            Bodies::None.select("error", "")
        );
        self.child_rows(Statement::new(sql).bind(job).bind(step).bind(JobState::Done)).await
    }

    /// The first child of each of a job's steps, by the step's number, if its result has up to `bytes`.
    pub async fn first_children(&self, job: JobId, bytes: usize) -> Result<HashMap<u32, Child>> {
        let sql = "SELECT steps.number, child, state, error, children.content_type, children.value FROM steps \
                   LOOK_UP[children: children.job = steps.job AND children.step = steps.number AND children.place = 0] \
                   WHERE steps.job = $1 AND coalesce(octet_length(children.value) <= $2, false)";
        let rows = self.backend.fetch(Statement::new(sql).bind(job).bind(bytes)).await?;
        rows.iter().map(|row| Ok((row.next_number()?, child(row)?))).collect()
    }

    async fn child_rows(&self, statement: Statement<'_>) -> Result<Vec<Child>> {
        self.backend.fetch(statement).await?.iter().map(child).collect()
    }

    /// The versions of their worker that jobs of `queues` are on, or would be if they were retried.
    pub async fn versions_in_use(&self, queues: &[QueueId]) -> Result<BTreeSet<u32>> {
        let sql = "SELECT version FROM pending WHERE queue IN_BATCH AND version IS NOT NULL \
                   UNION SELECT version FROM finished WHERE queue IN_BATCH AND version IS NOT NULL AND ran_from IS NULL";
        let rows = self.backend.fetch(Batch::of(queues).column("queue", |queue| *queue).sql(sql)).await?;
        rows.iter().map(Row::next_number).collect()
    }

    /// Up to `most` of the jobs that must be cancelled, because the job that awaited them was.
    pub async fn strays(&self, most: usize) -> Result<Vec<JobId>> {
        let rows =
            self.backend.fetch(Statement::new("SELECT job FROM strays ORDER BY job LIMIT $1").bind(most)).await?;
        rows.iter().map(|row| Ok(JobId(row.next()?))).collect()
    }
}

fn child(row: &Row) -> Result<Child> {
    let job = JobId(row.next()?);
    let state = if row.skip_if_absent(1)? { None } else { Some(rows::job_state(row)?) };
    Ok(Child { job, state, error: rows::optional_text(row)?, result: body(row)? })
}
