//! Reads, inside a commit's transaction, what the commit's verdicts depend on.

use wharfie_model::{
    definition::Revision,
    id::{JobId, QueueId},
    job::JobState,
    ledger::{KeyNeed, Needs, Snapshot},
    state::{Entry, Version},
    time::Time,
};

use crate::{
    Result,
    rows::{self, STANDING, state_path},
    sql::{Batch, Link, Statement, only},
};

/// Reads `needs`, but of its jobs only those in `jobs`. State keys must already be locked.
pub(crate) async fn load<'a>(
    link: &mut dyn Link,
    needs: &Needs<'a>,
    jobs: &[JobId],
    now: Time,
) -> Result<Snapshot<'a>> {
    let mut snapshot = Snapshot::default();
    snapshot.jobs.reserve(needs.jobs.len());
    if !jobs.is_empty() {
        let sql = format!("SELECT {STANDING} FROM pending WHERE id IN_BATCH ORDER BY id FOR_UPDATE");
        for row in link.fetch(Batch::of(jobs).column("id", |id| *id).sql(sql)).await? {
            let standing = rows::standing(&row)?;
            snapshot.jobs.insert(standing.id, standing);
        }
    }

    let keys: Vec<_> = needs.state.iter().filter(|(_, need)| **need != KeyNeed::Nothing).collect();
    if !keys.is_empty() {
        // A value too long to be a number is read as empty, which is no number either.
        let statement = Batch::of(0..keys.len())
            .column("place", |place| place)
            .column("path", |place| state_path(keys[place].0.0, keys[place].0.1))
            .column("is_counter", |place| u32::from(*keys[place].1 == KeyNeed::Value))
            .sql(
                "SELECT batch.place, state.version, state.expires_at, \
                   CASE WHEN batch.is_counter = 1 AND octet_length(state.value) <= 64 THEN state.value END \
                 FROM batch LEFT JOIN state ON state.path = batch.path",
            );
        for row in link.fetch(statement).await? {
            let key = *keys[row.next_number::<usize>()?].0;
            let (version, expires_at) = (row.next::<Option<i64>>()?, rows::optional_time(&row)?);
            let value = rows::optional_bytes(&row)?.unwrap_or_default();
            if let Some(version) = version.filter(|_| expires_at.is_none_or(|expiry| expiry > now)) {
                snapshot.state.insert(key, Entry { value, version: Version(version), expires_at });
            }
        }
    }

    if needs.revision {
        let row = only(link.fetch(Statement::new("SELECT revision FROM installation FOR_UPDATE")).await?)?;
        snapshot.revision = Revision(row.next()?);
    }

    if !needs.unfinished.is_empty() {
        let sql = format!(
            "SELECT queue, CAST(sum(jobs) AS BIGINT) FROM counts WHERE queue IN_BATCH AND state < {} GROUP BY queue",
            JobState::Done as i64
        );
        for row in link.fetch(Batch::of(&needs.unfinished).column("queue", |queue| *queue).sql(sql)).await? {
            snapshot.unfinished.insert(QueueId(row.next()?), row.next_number()?);
        }
    }
    Ok(snapshot)
}
