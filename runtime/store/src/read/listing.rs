//! Listing jobs a page at a time: unfinished ones in line, then finished ones, latest first.
//!
//! Each queue and state is one run of an index, so a page costs the same however many jobs there
//! are. The runs are merged here.

use std::{collections::BTreeSet, fmt, str::FromStr};

use wharfie_model::{
    BadInput,
    id::{JobId, QueueId},
    job::JobState,
    name::Name,
};

use crate::{
    JobSummary, Result, Store,
    rows::place_of,
    sql::{Batch, Statement},
};

/// With more runs than this, one statement first finds where each begins, so that most need not be read.
const FEW_RUNS: usize = 16;

/// Which jobs to list.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    /// Those in any of these queues.
    pub queues: Vec<QueueId>,
    /// Those in this state.
    pub state: Option<JobState>,
    /// Those with this tag. They are listed newest first, whatever their state.
    pub tag: Option<String>,
    /// Those that run as this connection, likewise. It does not narrow a tag.
    pub connection: Option<Name>,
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

    /// A place that no job in `state` comes before.
    fn start_of(state: JobState) -> Self {
        Self([section(state), -i64::MAX, -i64::MAX, -i64::MAX])
    }

    fn job(self) -> JobId {
        JobId(self.0[3].saturating_abs())
    }
}

fn merge(places: &mut BTreeSet<JobCursor>, run: Vec<JobCursor>, most: usize) {
    places.extend(run);
    while places.len() > most {
        places.pop_last();
    }
}

impl Store {
    /// Up to `limit` of the jobs that match `filter` and come after `after`.
    pub async fn list_jobs(&self, filter: &JobFilter, after: Option<JobCursor>, limit: usize) -> Result<JobPage> {
        let after = after.unwrap_or(JobCursor::FIRST);
        let places = match (&filter.tag, &filter.connection) {
            (Some(tag), _) => self.labelled(filter, ["tags", "tag", "job"], tag, after, limit + 1).await?,
            (None, Some(name)) => self.labelled(filter, ["jobs", "connection", "id"], name, after, limit + 1).await?,
            (None, None) => self.in_line(filter, after, limit + 1).await?,
        };
        let next = places.iter().take(limit).next_back().copied().filter(|_| places.len() > limit);
        let mut jobs = self.summaries(&Vec::from_iter(places.iter().take(limit).map(|place| place.job()))).await?;
        // A job may have moved on between the two queries.
        jobs.retain(|summary| filter.state.is_none_or(|wanted| wanted == summary.fate.state()));
        Ok(JobPage { jobs, next })
    }

    async fn in_line(&self, filter: &JobFilter, after: JobCursor, most: usize) -> Result<BTreeSet<JobCursor>> {
        let counts = self.counts(&filter.queues).await?;
        let runs =
            counts.iter().flat_map(|(queue, counts)| counts.iter().map(move |(state, count)| (*queue, *state, *count)));
        let is_wanted =
            |state: JobState| filter.state.is_none_or(|wanted| wanted == state) && section(state) >= after.0[0];
        let runs = runs.filter(|(_, state, count)| *count > 0 && is_wanted(*state));
        let mut runs = Vec::from_iter(runs.map(|(queue, state, _)| (JobCursor::start_of(state), queue, state)));
        if runs.len() > FEW_RUNS {
            self.narrow_starts(&mut runs, after).await?;
        }
        runs.sort_by_key(|(start, ..)| *start);

        let mut places = BTreeSet::new();
        for (start, queue, state) in runs {
            if places.len() == most && places.last().is_some_and(|last: &JobCursor| *last < start) {
                break;
            }
            let after = if section(state) == after.0[0] { after } else { JobCursor::FIRST };
            merge(&mut places, self.read_run(queue, state, after, most).await?, most);
        }
        Ok(places)
    }

    /// Moves each run's start up to its first job, or for finished ones to the first after `after`.
    async fn narrow_starts(&self, runs: &mut [(JobCursor, QueueId, JobState)], after: JobCursor) -> Result<()> {
        let until = if after.0[0] == section(JobState::Done) { after.0[2].saturating_neg() } else { i64::MAX };
        let first = |column: &str| {
            format!(
                "(SELECT {column} FROM pending WHERE pending.queue = batch.queue AND pending.state = batch.state \
                  ORDER BY rank, due_at LIMIT 1)"
            )
        };
        let sql = format!(
            "SELECT place, {}, {}, \
               (SELECT -finished_at FROM finished WHERE finished.queue = batch.queue AND finished.state = batch.state \
                AND finished_at <= batch.latest ORDER BY finished_at DESC LIMIT 1) FROM batch",
            first("rank"),
            first("due_at"),
        );
        // The database may not know yet that a job is running.
        let known = Vec::from_iter((0..runs.len()).filter(|place| runs[*place].2 != JobState::Running));
        let batch = Batch::of(known).column("place", |place| place).column("queue", |place| runs[place].1);
        let statement = batch.column("state", |place| runs[place].2).column("latest", |_| until).sql(sql);
        for row in self.backend.fetch(statement).await? {
            let Some((start, _, state)) = runs.get_mut(row.next_number::<usize>()?) else { continue };
            let (rank, due_at, ended): (Option<i64>, Option<i64>, Option<i64>) =
                (row.next()?, row.next()?, row.next()?);
            let [rank, time] = if state.is_finished() { [Some(0), ended] } else { [rank, due_at] };
            *start = JobCursor([section(*state), rank.unwrap_or(i64::MAX), time.unwrap_or(i64::MAX), -i64::MAX]);
        }
        Ok(())
    }

    /// A tag's or a connection's jobs are one run for each queue, newest first.
    async fn labelled(
        &self,
        filter: &JobFilter,
        [labels, column, job]: [&str; 3],
        label: &str,
        after: JobCursor,
        most: usize,
    ) -> Result<BTreeSet<JobCursor>> {
        let in_state = filter.state.map_or(String::new(), |state| {
            let table = if state.is_finished() { "finished" } else { "pending" };
            // The database may not know yet that a job is running.
            let (state, counted_as) = (state as i64, state.counted_as() as i64);
            format!("AND (SELECT state FROM {table} WHERE id = {labels}.{job}) IN ({state}, {counted_as})")
        });
        let mut places = BTreeSet::new();
        let mut runs = Vec::from_iter(filter.queues.iter().map(|queue| (JobCursor::FIRST, *queue)));
        if runs.len() > FEW_RUNS {
            let batch = Batch::of(&filter.queues).column("queue", |queue| *queue);
            let statement = batch.column("label", |_| label).column("below", |_| after.job()).sql(format!(
                "SELECT queue, (SELECT {job} FROM {labels} WHERE {labels}.queue = batch.queue \
                   AND {column} = batch.label AND {job} < batch.below ORDER BY {job} DESC LIMIT 1) FROM batch"
            ));
            runs.clear();
            for row in self.backend.fetch(statement).await? {
                let (queue, newest) = (QueueId(row.next()?), row.next::<Option<i64>>()?);
                runs.extend(newest.map(|newest| (JobCursor([0, 0, 0, -newest]), queue)));
            }
            runs.sort_by_key(|(start, _)| *start);
        }
        for (start, queue) in runs {
            if places.len() == most && places.last().is_some_and(|last: &JobCursor| *last < start) {
                break;
            }
            let sql = format!(
                "SELECT {job} FROM {labels} WHERE queue = $1 AND {column} = $2 AND {job} < $3 {in_state} \
                 ORDER BY {job} DESC LIMIT $4"
            );
            let rows =
                self.backend.fetch(Statement::new(sql).bind(queue).bind(label).bind(after.job()).bind(most)).await?;
            let run = rows.into_iter().map(|row| Ok(JobCursor([0, 0, 0, -row.next::<i64>()?])));
            merge(&mut places, run.collect::<Result<_>>()?, most);
        }
        Ok(places)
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
