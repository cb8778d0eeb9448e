//! Listing jobs a page at a time: unfinished ones in line, then finished ones, latest first.
//!
//! Each queue and state is one run of an index, so a page costs the same however many jobs there
//! are. The runs are merged here.

use std::{collections::BTreeSet, fmt, str::FromStr};

use foldhash::HashMap;
use wharfie_model::{
    BadInput,
    id::{JobId, QueueId},
    job::{Job, JobState},
    life::Fate,
};

use crate::{
    Result, Store,
    rows::{Bodies, place_of},
    sql::Statement,
};

/// Which jobs to list.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    /// Those in any of these queues.
    pub queues: Vec<QueueId>,
    /// Those in this state.
    pub state: Option<JobState>,
}

/// A job in a listing.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSummary {
    /// What was submitted.
    pub job: Job,
    /// False if the payload and headers are left out for their size.
    pub has_payload: bool,
    /// Where it stands, or how it ended. A large result is left out.
    pub fate: Fate,
    /// The error of an unfinished job's last attempt.
    pub last_error: Option<String>,
}

/// One page of a listing.
#[derive(Clone, Debug, PartialEq)]
pub struct JobPage {
    /// The jobs.
    pub jobs: Vec<JobSummary>,
    /// Where the listing goes on; absent on the last page.
    pub next: Option<JobCursor>,
}

/// A place in a listing: the section, then the job's place in that section's index. The times and
/// ids of finished jobs are negated, so that every listing ascends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobCursor([i64; 4]);

impl fmt::Display for JobCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|part| part.to_string()).join("_"))
    }
}

impl FromStr for JobCursor {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let parts: Option<Vec<i64>> = text.split('_').map(|part| part.parse().ok()).collect();
        parts.and_then(|parts| parts.try_into().ok()).map(Self).ok_or_else(|| {
            BadInput::Invalid("the cursor is malformed; pass the `next` of the previous page unchanged".into())
        })
    }
}

fn section(state: JobState) -> i64 {
    match state {
        JobState::Running => 0,
        JobState::Ready => 1,
        JobState::Blocked => 2,
        JobState::Waiting => 3,
        JobState::Scheduled => 4,
        JobState::Done | JobState::Dead | JobState::Cancelled | JobState::Expired => 5,
    }
}

impl JobCursor {
    const FIRST: Self = Self([-i64::MAX; 4]);

    fn job(self) -> JobId {
        JobId(self.0[3].saturating_abs())
    }
}

impl Store {
    /// Up to `limit` of the jobs that match `filter` and come after `after`.
    pub async fn list_jobs(&self, filter: &JobFilter, after: Option<JobCursor>, limit: usize) -> Result<JobPage> {
        let after = after.unwrap_or(JobCursor::FIRST);
        let counts = self.counts(&filter.queues).await?;
        let mut runs: Vec<_> = counts
            .iter()
            .flat_map(|(queue, counts)| counts.iter().map(move |(state, count)| (*queue, *state, *count)))
            .collect();
        runs.retain(|(_, state, count)| {
            *count > 0 && filter.state.is_none_or(|wanted| wanted == *state) && section(*state) >= after.0[0]
        });
        runs.sort_by_key(|(_, state, _)| section(*state));

        let mut places = BTreeSet::new();
        for (queue, state, _) in runs {
            if places.len() > limit && places.last().is_some_and(|last: &JobCursor| last.0[0] < section(state)) {
                break;
            }
            let after = if section(state) == after.0[0] { after } else { JobCursor::FIRST };
            places.extend(self.read_run(queue, state, after, limit + 1).await?);
            while places.len() > limit + 1 {
                places.pop_last();
            }
        }
        let is_cut = places.len() > limit;
        let places: Vec<JobCursor> = places.into_iter().take(limit).collect();

        let ids: Vec<JobId> = places.iter().map(|place| place.job()).collect();
        let found = self.job_rows(&ids, Bodies::Small).await?;
        let mut found: HashMap<_, _> = found.into_iter().map(|rows| (rows.job.id, rows)).collect();
        // A job may have moved on between the two queries.
        let jobs = ids.iter().filter_map(|id| found.remove(id));
        let jobs = jobs.filter(|rows| filter.state.is_none_or(|wanted| wanted == rows.fate.state()));
        let jobs = jobs.map(|rows| JobSummary {
            job: rows.job,
            has_payload: rows.has_payload,
            fate: rows.fate,
            last_error: rows.last_error,
        });
        Ok(JobPage { jobs: jobs.collect(), next: places.last().copied().filter(|_| is_cut) })
    }

    async fn read_run(&self, queue: QueueId, state: JobState, after: JobCursor, most: usize) -> Result<Vec<JobCursor>> {
        let [_, rank, time, id] = after.0;
        let mut places = Vec::new();
        let mut running = Vec::new();
        let statement = if state.is_finished() {
            let sql = "SELECT CAST(0 AS BIGINT), -finished_at, -id FROM finished \
                       WHERE queue = $1 AND state = $2 AND (finished_at, id) < ($3, $4) \
                       ORDER BY finished_at DESC, id DESC LIMIT $5";
            Statement::new(sql).bind(queue).bind(state).bind(time.saturating_neg()).bind(id.saturating_neg())
        } else {
            running = self.backend.unrecorded_claims();
            running.retain(|job| job.queue == queue && state.counted_as() == JobState::Ready);
            let sql = "SELECT rank, due_at, id FROM pending \
                       WHERE queue = $1 AND state = $2 AND (rank, due_at, id) > ($3, $4, $5) \
                       ORDER BY rank, due_at, id LIMIT $6";
            Statement::new(sql).bind(queue).bind(state).bind(rank).bind(time).bind(id)
        };
        for row in self.backend.fetch(statement.bind(most + running.len())).await? {
            places.push(JobCursor([section(state), row.next()?, row.next()?, row.next()?]));
        }
        let running =
            running.iter().map(place_of).map(|[rank, due_at, id]| JobCursor([section(state), rank, due_at, id]));
        let running: BTreeSet<JobCursor> = running.filter(|place| *place > after).collect();
        if state == JobState::Running {
            places.extend(running);
        } else {
            places.retain(|place| !running.contains(place));
        }
        Ok(places)
    }
}
