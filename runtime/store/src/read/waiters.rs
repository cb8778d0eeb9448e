//! Finding the jobs that wait on something.

use wharfie_model::{job::JobRef, wait::Awaited};

use crate::{
    Result, Store,
    rows::STANDING,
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
}
