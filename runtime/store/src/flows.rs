//! Steps, children and signals in a commit: what it reads of them, and what it writes. The lock on a
//! job's own row covers all of its rows here.

use wharfie_model::{
    id::JobId,
    job::{Body, JSON, JobState},
    ledger::{FlowWrites, Needs, Snapshot},
};

use crate::{
    Result, details,
    rows::{optional_bytes, to_json},
    sql::{Batch, Link, Row, Statement},
    writes::delete,
};

/// Reads the columns `content_type` and `value`.
pub(crate) fn body(row: &Row) -> Result<Option<Body>> {
    let content_type = row.next::<Option<&str>>()?;
    Ok(optional_bytes(row)?.map(|bytes| Body::new(content_type.unwrap_or(JSON), bytes)))
}

fn bytes(body: Option<&Body>) -> Option<&[u8]> {
    body.map(|body| &*body.bytes)
}

pub(crate) async fn load(link: &mut dyn Link, needs: &Needs<'_>, snapshot: &mut Snapshot<'_>) -> Result<()> {
    let listening = needs.early_signals(snapshot);
    if !listening.is_empty() {
        let statement = Batch::of(&listening).column("job", |(job, _)| *job).column("name", |(_, name)| *name).sql(
            "SELECT batch.job, signals.number, signals.content_type, signals.value FROM batch \
             LOOK_UP[signals: signals.job = batch.job AND signals.number = \
               (SELECT min(number) FROM signals AS kept WHERE kept.job = batch.job AND kept.name = batch.name)]",
        );
        for row in link.fetch(statement).await? {
            let job = JobId(row.next()?);
            if !row.skip_if_absent(3)? {
                let number = row.next_number()?;
                snapshot.signals.extend(body(&row)?.map(|payload| (job, (number, payload))));
            }
        }
    }
    let sequels = needs.sequels(snapshot);
    if !sequels.is_empty() {
        let sql = "SELECT id, payload FROM jobs WHERE id IN_BATCH";
        for row in link.fetch(Batch::of(&sequels).column("id", |id| *id).sql(sql)).await? {
            snapshot.sequels.insert(JobId(row.next()?), optional_bytes(&row)?.unwrap_or_default());
        }
    }
    Ok(())
}

pub(crate) fn statements(writes: &FlowWrites) -> Vec<Statement<'_>> {
    let steps = Batch::of(&writes.steps)
        .column("job", |((job, _), _)| *job)
        .column("number", |((_, number), _)| *number)
        .column("record", |(_, step)| to_json(step))
        .column("content_type", |(_, step)| step.value.as_ref().and_then(details::content_type))
        .column("value", |(_, step)| bytes(step.value.as_ref()));
    let children = Batch::of(&writes.children)
        .column("job", |((job, ..), _)| *job)
        .column("step", |((_, step, _), _)| *step)
        .column("place", |((.., place), _)| *place)
        .column("child", |(_, child)| child.job)
        .column("state", |(_, child)| child.state)
        .column("error", |(_, child)| child.error.as_deref().map(str::as_bytes))
        .column("content_type", |(_, child)| child.result.as_ref().and_then(details::content_type))
        .column("value", |(_, child)| bytes(child.result.as_ref()));
    let kept = Batch::of(writes.signals.iter().filter_map(|(key, signal)| Some((key, signal.as_ref()?))))
        .column("job", |((job, _), _)| *job)
        .column("number", |((_, number), _)| *number)
        .column("name", |(_, signal)| &*signal.name)
        .column("content_type", |(_, signal)| details::content_type(&signal.payload))
        .column("value", |(_, signal)| &*signal.payload.bytes);
    let taken = Batch::of(writes.signals.iter().filter(|(_, signal)| signal.is_none()))
        .column("job", |((job, _), _)| *job)
        .column("number", |((_, number), _)| *number);
    let sequels = Batch::of(&writes.sequels).column("id", |(id, _)| *id).column("payload", |(_, payload)| &**payload);
    let moved = Batch::of(writes.moved.values())
        .column("id", |job| job.id)
        .column("version", |job| job.version_to_retry_on())
        .column("details", details::of_finished);
    let deserting = || Batch::of(&writes.deserting).column("job", |job| *job);
    let reason = &b"the job that awaited it was cancelled"[..];
    vec![
        delete("steps", "job", &writes.started_over),
        delete("children", "job", &writes.started_over),
        steps.upsert_into("steps", 2),
        children.upsert_into("children", 3),
        kept.upsert_into("signals", 2),
        taken.sql("DELETE FROM signals WHERE job IN_BATCH AND (job, number) IN (SELECT job, number FROM batch)"),
        sequels.sql("UPDATE jobs SET payload = (SELECT payload FROM batch WHERE batch.id = jobs.id) WHERE id IN_BATCH"),
        moved.sql(
            "UPDATE finished SET (version, details) = (SELECT version, details FROM batch WHERE batch.id = finished.id) \
             WHERE id IN_BATCH",
        ),
        delete("strays", "job", &writes.former_strays),
        deserting().sql(
            "INSERT INTO strays SELECT child FROM children WHERE job IN_BATCH AND state IS NULL ON CONFLICT DO NOTHING",
        ),
        deserting().column("state", |_| JobState::Cancelled).column("error", |_| reason).sql(
            "UPDATE children SET (state, error) = (SELECT state, error FROM batch LIMIT 1) \
             WHERE job IN_BATCH AND state IS NULL",
        ),
        delete("steps", "job", &writes.removed),
        delete("children", "job", &writes.removed),
        delete("signals", "job", &writes.removed),
    ]
}
