//! Claims on PostgreSQL: one statement, which steps over the rows that other nodes are claiming.

use wharfie_model::{job::JobState, life::Claim};

use super::sessions::Sessions;
use crate::{
    Claimed, Demand, Result,
    rows::{self, Bodies, STANDING},
    sql::Statement,
};

/// The class of the advisory locks under which a queue's running jobs are counted.
const LIMIT_LOCKS: i32 = 0x5768_0003;

pub(super) async fn claim(sessions: &Sessions, demand: Demand, claim: Claim) -> Result<Vec<Claimed>> {
    let (ready, running) = (JobState::Ready as i64, JobState::Running as i64);
    let most = match demand.limit {
        Some(_) => format!(
            "greatest(0, least($4, $5 - (SELECT count(*) FROM pending WHERE queue = $3 AND state = {running})))"
        ),
        None => "$4".to_owned(),
    };
    let sql = format!(
        "WITH claimed AS ( \
           UPDATE pending SET state = {running}, lease = $1, lease_until = $2, wake_at = NULL \
           WHERE ctid = ANY(ARRAY( \
             SELECT ctid FROM pending WHERE queue = $3 AND state = {ready} \
             ORDER BY rank, due_at, id LIMIT {most} FOR UPDATE SKIP LOCKED)) \
           RETURNING *) \
         SELECT {STANDING}, {} FROM claimed AS pending LOOK_UP[jobs: jobs.id = pending.id]",
        rows::job_columns(Bodies::Small)
    );
    let statement = Statement::new(sql).bind(claim.lease.0).bind(claim.until).bind(demand.queue).bind(demand.most);
    let found = match demand.limit {
        Some(limit) => {
            let queue = crc32fast::hash(&demand.queue.0.to_be_bytes()).cast_signed();
            sessions
                .fetch_after(&format!("SELECT pg_advisory_xact_lock({LIMIT_LOCKS}, {queue})"), statement.bind(limit))
                .await?
        }
        None => sessions.fetch(statement).await?,
    };
    let claimed =
        found.iter().map(|row| rows::standing_with_job(row).map(|(standing, job)| Claimed::new(standing, claim, job)));
    let mut claimed = claimed.collect::<Result<Vec<_>>>()?;
    claimed.sort_unstable_by_key(|job| rows::place_of(&job.standing));
    Ok(claimed)
}
