//! Reading a queue's ready jobs from the oldest on, without claiming them.

use wharfie_model::{
    id::QueueId,
    job::{Job, JobState},
    life::Standing,
};

use crate::{
    Result, Store,
    rows::{self, Bodies, STANDING, place_of},
    sql::Statement,
};

/// Which of a queue's ready jobs to read. Each choice is one run of an index.
#[derive(Clone, Copy, Debug)]
pub enum Strand<'a> {
    /// All of them, in the order in which they would start.
    All,
    /// Those of this priority, in the order in which they fell due.
    Priority(i16),
    /// Those with this tag, in the order of their ids.
    Tag(&'a str),
}

/// A ready job.
#[derive(Clone, Debug)]
pub struct ReadyJob {
    /// What was submitted.
    pub job: Job,
    /// False if the payload and headers are left out for their size.
    pub is_whole: bool,
    /// Where it stands.
    pub standing: Standing,
}

impl Store {
    /// Up to `most` jobs of a strand that come `after` one that stood there.
    pub async fn ready_jobs(
        &self,
        queue: QueueId,
        strand: Strand<'_>,
        after: Option<&Standing>,
        most: usize,
    ) -> Result<Vec<ReadyJob>> {
        let [rank, due_at, id] = after.map_or([i64::MIN; 3], place_of);
        let (columns, ready) = (rows::job_columns(Bodies::Small), JobState::Ready as i64);
        let in_line = |condition: &str| {
            Statement::new(format!(
                "SELECT {STANDING}, {columns} FROM pending LOOK_UP[jobs: jobs.id = pending.id] \
                 WHERE pending.queue = $1 AND pending.state = {ready} AND {condition} \
                 ORDER BY pending.rank, pending.due_at, pending.id LIMIT $5"
            ))
        };
        let statement = match strand {
            Strand::All => {
                let statement = in_line("(pending.rank, pending.due_at, pending.id) > ($2, $3, $4)");
                statement.bind(queue).bind(rank).bind(due_at)
            }
            Strand::Priority(priority) => {
                let statement = in_line("pending.rank = $2 AND (pending.due_at, pending.id) > ($3, $4)");
                statement.bind(queue).bind(-i64::from(priority)).bind(due_at)
            }
            Strand::Tag(tag) => {
                let sql = format!(
                    "SELECT {STANDING}, {columns} \
                     FROM tags LOOK_UP[pending: pending.id = tags.job] LOOK_UP[jobs: jobs.id = tags.job] \
                     WHERE tags.queue = $1 AND tags.tag = $2 AND tags.job > $3 \
                       AND coalesce(pending.state, -1) = {ready} \
                     ORDER BY tags.job LIMIT $4"
                );
                Statement::new(sql).bind(queue).bind(tag)
            }
        };
        let jobs = self.backend.fetch(statement.bind(id).bind(most)).await?.into_iter().map(|row| {
            let standing = rows::standing(&row)?;
            let (job, is_whole) = rows::job(standing.id, queue, &row)?;
            Ok(ReadyJob { job, is_whole, standing })
        });
        jobs.collect()
    }

    /// How many of a queue's ready jobs have each tag that starts with `prefix`, by the rest of the tag.
    pub async fn ready_by_tag(&self, queue: QueueId, prefix: &str) -> Result<Vec<(String, u64)>> {
        // A range would depend on the database's collation.
        let sql = format!(
            "SELECT tags.tag, count(*) FROM tags LOOK_UP[pending: pending.id = tags.job] \
             WHERE tags.queue = $1 AND substr(tags.tag, 1, {}) = $2 AND coalesce(pending.state, -1) = {} \
             GROUP BY tags.tag",
            prefix.chars().count(),
            JobState::Ready as i64
        );
        let rows = self.backend.fetch(Statement::new(sql).bind(queue).bind(prefix)).await?;
        rows.iter().map(|row| Ok((row.next::<&str>()?[prefix.len()..].to_owned(), row.next_number()?))).collect()
    }
}
