//! Runs of ids that were minted together, and how many of their jobs are unfinished.

use wharfie_model::id::{IdRun, NODE_NUMBERS};

use crate::{Result, Store, sql::Statement};

impl Store {
    /// Mints `length` ids, with none of this node's between them.
    pub fn mint_run(&self, length: u32) -> IdRun {
        self.context.mint.run(self.now(), length)
    }

    /// How many jobs with an id in `run` are unfinished.
    pub async fn unfinished_in(&self, run: IdRun) -> Result<u32> {
        let sql = format!("SELECT count(*) FROM pending WHERE id >= $1 AND id < $2 AND (id - $1) % {NODE_NUMBERS} = 0");
        let rows = self.backend.fetch(Statement::new(sql).bind(run.id(0)).bind(run.id(run.length))).await?;
        rows.first().map_or(Ok(0), |row| row.next_number())
    }
}
