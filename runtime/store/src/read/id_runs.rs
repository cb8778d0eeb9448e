//! Runs of ids that were minted together, and how their jobs stand.

use wharfie_model::{
    id::{IdRun, JobId, NODE_NUMBERS, QueueId},
    job::JobState,
};

use crate::{Result, Store, sql::Statement};

impl Store {
    /// Mints `length` ids, with none of this node's between them.
    pub fn mint_run(&self, length: u32) -> IdRun {
        self.context.mint.run(self.now(), length)
    }

    /// How many jobs with an id in `run` are unfinished.
    pub async fn unfinished_in(&self, run: IdRun) -> Result<u32> {
        let rows = self.backend.fetch(over(run, "count(*) FROM pending", "")).await?;
        rows.first().map_or(Ok(0), |row| row.next_number())
    }

    /// The first dead job with an id in `run`, in any queue but `except`.
    pub async fn first_dead_in(&self, run: IdRun, except: QueueId) -> Result<Option<JobId>> {
        let statement = over(run, "id FROM finished", "AND state = $3 AND queue <> $4 ORDER BY id LIMIT 1");
        let rows = self.backend.fetch(statement.bind(JobState::Dead).bind(except)).await?;
        rows.first().map(|row| row.next_number().map(JobId)).transpose()
    }
}

fn over(run: IdRun, what: &str, rest: &str) -> Statement<'static> {
    let sql = format!("SELECT {what} WHERE id >= $1 AND id < $2 AND (id - $1) % {NODE_NUMBERS} = 0 {rest}");
    Statement::new(sql).bind(run.id(0)).bind(run.id(run.length))
}
