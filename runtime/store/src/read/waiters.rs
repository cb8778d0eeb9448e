//! Finding the jobs that wait on something.

use wharfie_model::{
    deadlock::SUSPECTS,
    job::{JobRef, JobState},
    life::Standing,
    wait::Awaited,
};

use crate::{
    Result, Store,
    rows::{STANDING, standing},
    sql::{Batch, Statement},
};

impl Store {
    /// Those of `subjects` that a job waits on.
    pub async fn awaited<'a>(&self, subjects: &'a [Awaited]) -> Result<Vec<&'a Awaited>> {
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let statement = Batch::of(0..subjects.len())
            .column("place", |place| place)
            .column("subject", |place| subjects[place].subject().map(String::into_bytes))
            .sql(
                "SELECT batch.place FROM batch WHERE \
                   (SELECT id FROM pending WHERE awaits = batch.subject ORDER BY rank, due_at, id LIMIT 1) IS NOT NULL",
            );
        self.backend.fetch(statement).await?.iter().map(|row| Ok(&subjects[row.next_number::<usize>()?])).collect()
    }

    /// Up to `most` of the jobs that wait on `awaited`, in the order in which they would start.
    pub async fn waiters(&self, awaited: &Awaited, most: usize) -> Result<Vec<JobRef>> {
        let sql = format!("SELECT {STANDING} FROM pending WHERE awaits = $1 ORDER BY rank, due_at, id LIMIT $2");
        self.references(Statement::new(sql).bind(awaited.subject().map(String::into_bytes)).bind(most)).await
    }

    /// The jobs that could be in a deadlock, each beside one of its blocked or waiting children: up to `most` pairs,
    /// of those that have waited longest.
    pub async fn deadlock_suspects(&self, most: usize) -> Result<Vec<(Standing, Standing)>> {
        let two = Statement::new("SELECT id FROM pending WHERE awaits = $1 ORDER BY rank, due_at, id LIMIT 2");
        if self.backend.fetch(two.bind(SUSPECTS.as_bytes())).await?.len() < 2 {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT {}, {STANDING} FROM pending AS parent \
             JOIN children ON children.job = parent.id LOOK_UP[pending: pending.id = children.child] \
             WHERE parent.awaits = $1 AND children.state IS NULL AND coalesce(pending.state, -1) IN ($2, $3) \
             ORDER BY parent.due_at LIMIT $4",
            STANDING.replace("pending.", "parent.")
        );
        let statement = Statement::new(sql).bind(SUSPECTS.as_bytes()).bind(JobState::Blocked).bind(JobState::Waiting);
        self.backend.fetch(statement.bind(most)).await?.iter().map(|row| Ok((standing(row)?, standing(row)?))).collect()
    }
}
