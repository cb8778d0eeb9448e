//! Reads, inside a commit's transaction, what the commit's verdicts depend on.

use std::sync::Arc;

use foldhash::HashMap;
use wharfie_model::{
    definition::Revision,
    id::{JobId, QueueId},
    job::{Job, JobState},
    ledger::{KeyNeed, Needs, Snapshot},
    life::Standing,
    mark::{Mark, Subject},
    state::{Entry, Version},
    time::Time,
};

use crate::{
    Result, blobs, flows,
    rows::{self, Bodies, STANDING, mark_path, state_path},
    sql::{Batch, Link, Row, Statement, only},
};

/// New keys and delivery ids are absent, and a row for each would cost more than its look-up. With a
/// plain condition, SQLite would be free to reorder the join.
pub(crate) const FOUND_IN_STATE: &str =
    "FROM batch LOOK_UP[state: state.path = batch.path] WHERE coalesce(state.path = batch.path, false)";

/// What a back end already knows, and so spares a read.
pub(crate) trait Known: Send {
    fn mark(&self, _subject: &Subject) -> Option<Mark> {
        None
    }

    /// Adds those of `ids` that it knows to `jobs`.
    fn jobs(&mut self, ids: &[JobId], jobs: &mut HashMap<JobId, Standing>);

    /// Where to put the content of jobs that may become ready, if it has a use for that.
    fn contents(&mut self) -> Option<&mut HashMap<JobId, Arc<Job>>> {
        None
    }
}

/// Reads `needs`, whose state keys and marks must already be locked.
pub(crate) async fn load<'a>(
    link: &mut dyn Link,
    needs: &Needs<'a>,
    now: Time,
    known: &mut dyn Known,
) -> Result<Snapshot<'a>> {
    let mut snapshot = Snapshot::default();
    if !needs.state.is_empty() {
        load_state(link, needs, now, &mut snapshot).await?;
    }
    snapshot.marks = needs.marks.iter().filter_map(|subject| Some((subject.clone(), known.mark(subject)?))).collect();
    let subjects = Vec::from_iter(needs.marks.iter().filter(|subject| !snapshot.marks.contains_key(*subject)));
    if !subjects.is_empty() {
        snapshot.marks.extend(read_marks(link.fetch(select_marks(&subjects)).await?, &subjects, now)?);
    }

    let mut jobs = Vec::from_iter(needs.jobs.iter().copied().chain(needs.twins(&snapshot)));
    snapshot.jobs.reserve(jobs.len());
    known.jobs(&jobs, &mut snapshot.jobs);
    jobs.retain(|id| !snapshot.jobs.contains_key(id));
    if !jobs.is_empty() || !needs.awaiters.is_empty() {
        for row in link.fetch(select_jobs(&jobs, &needs.awaiters)).await? {
            let standing = rows::standing(&row)?;
            snapshot.jobs.insert(standing.id, standing);
        }
    }
    if !needs.finished.is_empty() {
        let columns = rows::finished_columns(Bodies::None);
        let sql = format!("SELECT id, queue, {columns} FROM finished WHERE id IN_BATCH ORDER BY id FOR_UPDATE");
        for row in link.fetch(Batch::of(&needs.finished).column("id", |id| *id).sql(sql)).await? {
            let id = JobId(row.next()?);
            snapshot.finished.insert(id, rows::finished(id, QueueId(row.next()?), &row)?.0);
        }
    }
    load_followers(link, &needs.followed(&snapshot), &mut snapshot.jobs, known.contents()).await?;
    flows::load(link, needs, &mut snapshot).await?;
    if !needs.blobs.is_empty() || !needs.named_blobs.is_empty() {
        blobs::load(link, needs, &mut snapshot).await?;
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

/// Locks `jobs`, and those of `awaiters` that are waiting, in one pass and so in order.
fn select_jobs(jobs: &[JobId], awaiters: &[JobId]) -> Statement<'static> {
    let select = |also: &str| format!("SELECT {STANDING} FROM pending WHERE id IN_BATCH {also} ORDER BY id FOR_UPDATE");
    if awaiters.is_empty() {
        return Batch::of(jobs).column("id", |id| *id).sql(select(""));
    }
    let waiting = JobState::Waiting as i64;
    Batch::of(jobs.iter().map(|id| (*id, 1_i64)).chain(awaiters.iter().map(|id| (*id, 0))))
        .column("id", |(id, _)| id)
        .column("is_named", |(_, is_named)| is_named)
        .sql(select(&format!("AND (state = {waiting} OR id IN (SELECT id FROM batch WHERE is_named = 1))")))
}

/// Reads the jobs that are straight behind those `followed`. The locks on their keys cover them.
async fn load_followers(
    link: &mut dyn Link,
    followed: &[JobId],
    jobs: &mut HashMap<JobId, Standing>,
    mut contents: Option<&mut HashMap<JobId, Arc<Job>>>,
) -> Result<()> {
    let sql = match contents {
        _ if followed.is_empty() => return Ok(()),
        Some(_) => format!(
            "SELECT {STANDING}, {} FROM pending LOOK_UP[jobs: jobs.id = pending.id] WHERE behind IN_BATCH",
            rows::job_columns(Bodies::Small)
        ),
        None => format!("SELECT {STANDING} FROM pending WHERE behind IN_BATCH"),
    };
    jobs.reserve(followed.len());
    let mut take = |row: Row| {
        let standing = rows::standing(&row)?;
        if let Some(contents) = &mut contents {
            contents.extend(rows::whole_job(&standing, &row)?.map(|job| (job.id, job)));
        }
        jobs.insert(standing.id, standing);
        Ok(())
    };
    link.each(Batch::of(followed).column("id", |id| *id).sql(sql), &mut take).await
}

async fn load_state<'a>(link: &mut dyn Link, needs: &Needs<'a>, now: Time, snapshot: &mut Snapshot<'a>) -> Result<()> {
    let keys: Vec<_> = needs.state.iter().filter(|(_, need)| **need != KeyNeed::Nothing).collect();
    // A value too long to be a number is read as empty, which is no number either.
    let statement = Batch::of(0..keys.len())
        .column("place", |place| place)
        .column("path", |place| state_path(keys[place].0.0, keys[place].0.1))
        .column("is_counter", |place| u32::from(*keys[place].1 == KeyNeed::Value))
        .sql(format!(
            "SELECT batch.place, state.version, state.expires_at, \
               CASE WHEN batch.is_counter = 1 AND octet_length(state.value) <= 64 THEN state.value END {FOUND_IN_STATE}"
        ));
    for row in link.fetch(statement).await? {
        let key = *keys[row.next_number::<usize>()?].0;
        let (version, expires_at) = (row.next::<Option<i64>>()?, rows::optional_time(&row)?);
        let value = rows::optional_bytes(&row)?.unwrap_or_default();
        if let Some(version) = version.filter(|_| expires_at.is_none_or(|expiry| expiry > now)) {
            snapshot.state.insert(key, Entry { value, version: Version(version), expires_at });
        }
    }
    Ok(())
}

pub(crate) fn select_marks(subjects: &[&Subject]) -> Statement<'static> {
    Batch::of(0..subjects.len())
        .column("place", |place| place)
        .column("path", |place| mark_path(subjects[place]))
        .sql(format!("SELECT batch.place, state.expires_at, state.value {FOUND_IN_STATE}"))
}

pub(crate) fn read_marks(found: Vec<Row>, subjects: &[&Subject], now: Time) -> Result<HashMap<Subject, Mark>> {
    let mut marks = HashMap::default();
    for row in found {
        let (subject, expires_at) = (subjects[row.next_number::<usize>()?], rows::optional_time(&row)?);
        if let Some(value) = row.next::<Option<&[u8]>>()?.filter(|_| expires_at.is_none_or(|expiry| expiry > now)) {
            marks.insert(subject.clone(), rows::from_json(value)?);
        }
    }
    Ok(marks)
}
