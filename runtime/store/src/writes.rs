//! The statements that write what the ledger decided: one for each table, however large the batch.

use std::borrow::Cow;

use wharfie_model::{
    attempt::Attempt,
    id::JobId,
    job::{Job, JobState},
    ledger::Writes,
    life::{Finished, Standing},
    limits::HISTORY_ATTEMPTS,
    state::Entry,
    time::Time,
};

use crate::{
    backend::Context,
    blobs, details, flows,
    holdings::Recount,
    rows::{fits_in_finished, mark_path, state_path, to_json},
    sql::{Batch, Statement},
};

/// `removed` lists, sorted, the finished jobs whose rows in `pending` are already gone.
pub(crate) fn statements<'w>(
    writes: &'w Writes<'_>,
    removed: &[JobId],
    context: &Context,
    now: Time,
) -> Vec<Statement<'w>> {
    let Recount { before: mut statements, after: recounts, .. } = Recount::of(writes, context.node.lane);
    statements.reserve(16);
    statements.push(delete("finished", "id", &writes.revived));
    if !writes.added.is_empty() || !writes.replaced.is_empty() {
        statements.extend(added_jobs(writes));
    }
    statements.extend(moved_jobs(writes));
    if !writes.finished.is_empty() {
        statements.extend(finished_jobs(writes, removed));
    }
    statements.extend(attempts(writes, context, now));
    if !writes.recordings.is_empty() || !writes.swept_recordings.is_empty() {
        statements.extend(crate::recordings::statements(writes, now));
    }
    if !writes.flows.is_empty() {
        statements.extend(flows::statements(&writes.flows));
    }
    statements.extend(removed_jobs(&writes.removed));
    statements.extend(state(writes, now));
    if !writes.blobs.is_empty() || !writes.hints.is_empty() {
        statements.extend(blobs::statements(writes));
    }
    statements.extend(definitions(writes));
    statements.extend(recounts);
    // Last, since counts are the only rows that every commit of a lane locks.
    statements.push(
        Batch::of(writes.counts.iter().filter(|(_, change)| **change != 0))
            .column("queue", |((queue, _), _)| *queue)
            .column("state", |((_, state), _)| *state)
            .column("lane", |_| context.node.lane)
            .column("jobs", |(_, change)| *change)
            .insert("counts", "ON CONFLICT (queue, state, lane) DO UPDATE SET jobs = counts.jobs + excluded.jobs"),
    );
    if !writes.removed_queues.is_empty() {
        statements.push(Batch::of(writes.removed_queues).column("queue", |queue| *queue).sql(
            "DELETE FROM counts WHERE queue IN_BATCH \
             AND (SELECT sum(jobs) FROM counts AS own WHERE own.queue = counts.queue) = 0",
        ));
    }
    statements.retain(Statement::is_batch);
    statements
}

pub(crate) fn delete(table: &str, column: &'static str, jobs: &[JobId]) -> Statement<'static> {
    let sql = if jobs.is_empty() { String::new() } else { format!("DELETE FROM {table} WHERE {column} IN_BATCH") };
    Batch::of(jobs).column(column, |id| *id).sql(sql)
}

fn added_jobs<'w>(writes: &'w Writes<'_>) -> [Statement<'w>; 4] {
    let jobs = writes.added.iter().map(|(job, _)| &**job);
    let tags = Batch::of(jobs.clone().flat_map(|job| job.tags.iter().map(move |tag| (job, tag))))
        .column("queue", |(job, _)| job.queue)
        .column("tag", |(_, tag)| tag.as_str())
        .column("job", |(job, _)| job.id);
    let replacement = "ON CONFLICT (id) DO UPDATE \
                       SET content_type = excluded.content_type, headers = excluded.headers, payload = excluded.payload";
    [
        submissions(jobs.map(|job| (job.id, job))).insert_into("jobs"),
        place_in_line(writes.added.iter().map(|(_, standing)| standing)).insert_into("pending"),
        tags.insert_into("tags"),
        submissions(writes.replaced.iter().map(|(id, job)| (*id, *job))).insert("jobs", replacement),
    ]
}

fn submissions<'w, I: Iterator<Item = (JobId, &'w Job)> + Clone>(jobs: I) -> Batch<'w, I> {
    Batch::of(jobs)
        .column("id", |(id, _)| id)
        .column("queue", |(_, job)| job.queue)
        .column("connection", |(_, job)| job.connection.as_deref())
        .column("created_at", |(_, job)| job.created_at)
        .column("details", |(_, job)| details::of_job(job))
        .column("content_type", |(_, job)| details::content_type(&job.payload))
        .column("headers", |(_, job)| (!job.headers.is_empty()).then(|| to_json(&job.headers)))
        .column("payload", |(_, job)| &*job.payload.bytes)
}

fn removed_jobs(jobs: &[JobId]) -> Vec<Statement<'static>> {
    let Some(highest) = jobs.iter().max() else { return Vec::new() };
    let tables = [
        ("pending", "id"),
        ("finished", "id"),
        ("jobs", "id"),
        ("attempts", "job"),
        ("checkpoints", "job"),
        ("recordings", "job"),
        ("tags", "job"),
    ];
    let floor = "UPDATE installation SET id_floor = (SELECT id FROM batch) WHERE id_floor < (SELECT id FROM batch)";
    let deletes = tables.into_iter().map(|(table, column)| delete(table, column, jobs));
    deletes.chain([Batch::of([highest]).column("id", |id| *id).sql(floor)]).collect()
}

/// The columns of `pending` that even a new job has.
fn place_in_line<'w, I: Iterator<Item = &'w Standing> + Clone>(jobs: I) -> Batch<'w, I> {
    Batch::of(jobs)
        .column("id", |job| job.id)
        .column("queue", |job| job.queue)
        .column("state", |job| job.state)
        .column("rank", |job| -i64::from(job.priority))
        .column("due_at", |job| job.due_at)
        .column("wake_at", Standing::wake_at)
        .column("behind", Standing::behind)
        .column("details", details::of_pending)
}

fn moved_jobs<'w>(writes: &'w Writes<'_>) -> [Statement<'w>; 2] {
    let pending = place_in_line(writes.moved.values())
        .column("awaits", |job| job.wait_subject().map(String::into_bytes))
        .column("version", |job| job.flow.as_ref().and_then(|flow| flow.version))
        .column("lease", |job| job.claim.map(|claim| claim.lease.0))
        .column("lease_until", |job| job.claim.map(|claim| claim.until));
    let checkpoints =
        Batch::of(&writes.checkpoints).column("job", |(id, _)| *id).column("bytes", |(_, bytes)| &**bytes);
    [pending.upsert_into("pending", 1), checkpoints.upsert_into("checkpoints", 1)]
}

fn finished_jobs<'w>(writes: &'w Writes<'_>, removed: &[JobId]) -> [Statement<'w>; 3] {
    let inline = |(_, last): &'w (Finished, Option<Attempt>)| last.as_ref().filter(|last| fits_in_finished(last));
    let finished = Batch::of(&writes.finished)
        .column("id", |(job, _)| job.id)
        .column("queue", |(job, _)| job.queue)
        .column("state", |(job, _)| job.state)
        .column("finished_at", |(job, _)| job.at)
        .column("ran_from", |job| inline(job).map(|last| last.started_at))
        .column("ran_until", |job| inline(job).map(|last| last.finished_at))
        .column("version", |job| inline(job).map_or_else(|| job.0.version_to_retry_on(), |last| last.version))
        .column("details", |(job, _)| details::of_finished(job))
        .column("result", |(job, _)| job.result.as_ref().map(|result| &*result.bytes));
    let jobs = writes.finished.iter().map(|(job, _)| job);
    let with_checkpoint = Batch::of(jobs.clone().filter(|job| drops_checkpoint(job)));
    [
        Batch::of(jobs.filter(|job| removed.binary_search(&job.id).is_err()))
            .column("id", |job| job.id)
            .sql("DELETE FROM pending WHERE id IN_BATCH"),
        with_checkpoint.column("job", |job| job.id).sql("DELETE FROM checkpoints WHERE job IN_BATCH"),
        finished.insert_into("finished"),
    ]
}

/// Whether a job may have a checkpoint that it no longer needs. One that may be retried keeps it.
pub(crate) fn drops_checkpoint(job: &Finished) -> bool {
    (job.round > 0 || job.attempts > 1) && job.state == JobState::Done
}

/// Whether the attempt that ended a job adds a row to `attempts`, or pushes one out.
pub(crate) fn changes_history((_, last): &(Finished, Option<Attempt>)) -> bool {
    last.as_ref().is_some_and(|last| !fits_in_finished(last) || last.number > HISTORY_ATTEMPTS)
}

fn attempts<'w>(writes: &'w Writes<'_>, context: &Context, now: Time) -> [Statement<'w>; 2] {
    let last = writes.finished.iter().filter_map(|(job, last)| Some((job.id, job.queue, last.as_ref()?)));
    let earlier = writes.attempts.iter().map(|(job, queue, attempt)| (*job, *queue, attempt));
    let attempts: Vec<_> = earlier.clone().chain(last.clone().filter(|(_, _, last)| !fits_in_finished(last))).collect();
    let added = Batch::of(attempts.iter().copied())
        .column("id", |_| context.mint.next(now))
        .column("job", |(job, _, _)| job)
        .column("queue", |(_, queue, _)| queue)
        .column("number", |(_, _, attempt)| attempt.number)
        .column("error", |(_, _, attempt)| attempt.error.as_deref().map(str::as_bytes))
        .column("record", |(_, _, attempt)| to_json(attempt));
    let dropped = Batch::of(earlier.chain(last).filter(|(_, _, attempt)| attempt.number > HISTORY_ATTEMPTS))
        .column("job", |(job, _, _)| job)
        .column("number", |(_, _, attempt)| attempt.number - HISTORY_ATTEMPTS)
        .sql("DELETE FROM attempts WHERE job IN_BATCH AND (job, number) IN (SELECT job, number FROM batch)");
    [added.insert_into("attempts"), dropped]
}

fn state<'w>(writes: &'w Writes<'_>, now: Time) -> [Statement<'w>; 4] {
    let entries = writes.state.iter().filter_map(|((scope, key), entry)| {
        let Entry { value, version, expires_at } = entry.as_ref()?;
        Some((state_path(scope, key), version.0, *expires_at, Cow::Borrowed(&**value)))
    });
    let marks = writes.marks.iter().filter_map(|(subject, mark)| {
        let (mark, expires_at) = mark.as_ref()?;
        Some((mark_path(subject), 0, *expires_at, Cow::Owned(to_json(mark))))
    });
    let (paths, versions, expiries, values): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = entries.chain(marks).collect();
    let set = Batch::of(0..paths.len())
        .with("path", paths)
        .with("version", versions)
        .with("expires_at", expiries)
        .with("value", values);

    let entries =
        writes.state.iter().filter(|(_, entry)| entry.is_none()).map(|((scope, key), _)| state_path(scope, key));
    let marks = writes.marks.iter().filter(|(_, mark)| mark.is_none()).map(|(subject, _)| mark_path(subject));
    let paths: Vec<_> = entries.chain(marks).collect();
    let deleted = Batch::of(0..paths.len()).with("path", paths);
    let dropped =
        Batch::of(&writes.dropped_state).column("path", |(key, _)| &*key.0).column("cutoff", |(_, before)| before.0);
    let swept = Batch::of(&writes.swept_state).column("path", |key| &*key.0).column("cutoff", |_| now);
    [
        set.upsert_into("state", 1),
        deleted.sql("DELETE FROM state WHERE path IN_BATCH"),
        // A key may have been set again since it was picked.
        dropped.sql("DELETE FROM state WHERE path IN_BATCH AND version < (SELECT min(cutoff) FROM batch)"),
        swept.sql("DELETE FROM state WHERE path IN_BATCH AND expires_at + 0 <= (SELECT max(cutoff) FROM batch)"),
    ]
}

fn definitions<'w>(writes: &'w Writes<'_>) -> [Statement<'w>; 5] {
    let (revision, documents) = writes.definitions.unwrap_or_default();
    let documents = Batch::of(documents)
        .column("kind", |document| document.kind as i64)
        .column("namespace", |document| &*document.namespace)
        .column("name", |document| &*document.name)
        .column("revision", |_| revision.0)
        .column("body", |document| document.body.as_deref());
    let artifacts = Batch::of(&writes.artifacts)
        .column("digest", |part| part.digest.as_str())
        .column("part", |part| part.index)
        .column("bytes", |part| &*part.bytes);
    let revision = Batch::of(writes.definitions).column("revision", |(revision, _)| revision.0);
    [
        artifacts.insert("artifacts", "ON CONFLICT DO NOTHING"),
        Batch::of(writes.removed_artifacts)
            .column("digest", String::as_str)
            .sql("DELETE FROM artifacts WHERE digest IN_BATCH"),
        documents.upsert_into("documents", 3),
        Batch::of(writes.definitions)
            .column("revision", |(revision, _)| revision.last_forgotten().0)
            .sql("DELETE FROM documents WHERE revision IN_BATCH AND body IS NULL"),
        revision.sql("UPDATE installation SET revision = (SELECT revision FROM batch)"),
    ]
}
