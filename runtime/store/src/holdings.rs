//! Keeps the count of what each tenant holds, in the commit that changes it.
//!
//! New jobs and results are counted from what is in hand. Any other row that a commit may change is
//! taken off the count before the writes and put back after them, with one statement for each table.
//! So the count is right whatever the writes turn out to do. `default` has no part in any of this.

use std::collections::{BTreeMap, BTreeSet};

use wharfie_model::{
    definition::Kind,
    id::{JobId, QueueId},
    job::Job,
    ledger::Writes,
    life::Finished,
    name::Name,
    quota::ENTRY_BYTES,
};

use crate::{
    details,
    rows::{state_path, to_json},
    sql::{Batch, Statement},
};

/// The namespace and the origin of a row of `holdings`.
type Owner<'w> = (&'w str, i64);

/// A table, and the columns whose bytes count.
struct Table(&'static str, &'static [&'static str]);

const JOBS: Table = Table("jobs", &["details", "content_type", "headers", "payload"]);
const FINISHED: Table = Table("finished", &["details", "result"]);
const ATTEMPTS: Table = Table("attempts", &["error", "record"]);
const CHECKPOINTS: Table = Table("checkpoints", &["bytes"]);
const RECORDINGS: Table = Table("recordings", &["bytes"]);
const STEPS: Table = Table("steps", &["record", "content_type", "value"]);
const CHILDREN: Table = Table("children", &["error", "content_type", "value"]);
const SIGNALS: Table = Table("signals", &["name", "content_type", "value"]);
const STATE: Table = Table("state", &["path", "value"]);

const ADD: &str = "ON CONFLICT (namespace, origin, lane) DO UPDATE \
                   SET backlog = holdings.backlog + excluded.backlog, bytes = holdings.bytes + excluded.bytes";

impl Table {
    fn size(&self) -> String {
        let lengths = self.1.iter().map(|column| format!(" + coalesce(octet_length(kept.{column}), 0)"));
        format!("{ENTRY_BYTES}{}", String::from_iter(lengths))
    }
}

/// What [`JOBS`] will say of a job.
fn job_size(job: &Job) -> usize {
    let headers = if job.headers.is_empty() { 0 } else { to_json(&job.headers).len() };
    let extras =
        details::of_job(job).map_or(0, |it| it.len()) + details::content_type(&job.payload).map_or(0, str::len);
    ENTRY_BYTES as usize + extras + headers + job.payload.bytes.len()
}

/// What [`FINISHED`] will say of one.
fn result_size(job: &Finished) -> usize {
    let result = job.result.as_ref().map_or(0, |result| result.bytes.len());
    ENTRY_BYTES as usize + details::of_finished(job).map_or(0, |it| it.len()) + result
}

/// The statements that go before a commit's writes, and those that go after them.
pub(crate) struct Recount<'w> {
    pub before: Vec<Statement<'w>>,
    pub after: Vec<Statement<'w>>,
    lane: i64,
}

impl<'w> Recount<'w> {
    pub fn of(writes: &'w Writes<'_>, lane: i64) -> Self {
        let mut recount = Self { before: Vec::new(), after: Vec::new(), lane };
        if !writes.counted.is_empty() {
            recount.jobs(writes);
            recount.flows(writes);
        }
        recount.state(writes);
        recount.blobs(writes);
        recount.removed_queues(writes);
        let documents = writes.definitions.iter().flat_map(|(_, documents)| *documents);
        let deleted =
            Batch::of(documents.filter(|document| document.kind == Kind::Namespace && document.body.is_none()));
        let deleted = deleted.column("namespace", |document| &*document.namespace);
        // State that a slow node has written since the clearing stays counted until it is removed.
        recount.after.push(deleted.sql(
            "DELETE FROM holdings WHERE namespace IN_BATCH AND (origin <> 0 OR \
             (SELECT sum(bytes) FROM holdings AS own WHERE own.namespace = holdings.namespace AND own.origin = 0) = 0)",
        ));
        recount
    }

    fn jobs(&mut self, writes: &'w Writes<'_>) {
        let removed = || writes.removed.iter().copied();
        let sequels = writes.flows.sequels.iter().map(|(id, _)| *id);
        let jobs = BTreeSet::from_iter(removed().chain(writes.replaced.keys().copied()).chain(sequels));
        let results = removed().chain(writes.revived.iter().copied()).chain(writes.flows.moved.keys().copied());
        let results = BTreeSet::from_iter(results);

        let mut changes = BTreeMap::<Owner<'w>, (i64, usize)>::new();
        for ((queue, _), change) in writes.counts.iter().filter(|((_, state), _)| !state.is_finished()) {
            if let Some(owner) = of_queue(writes, *queue) {
                changes.entry(owner).or_default().0 += change;
            }
        }
        for (job, _) in writes.added.iter().filter(|(job, _)| !jobs.contains(&job.id)) {
            if let Some(owner) = of_queue(writes, job.queue) {
                changes.entry(owner).or_default().1 += job_size(job);
            }
        }
        for (job, _) in writes.finished.iter().filter(|(job, _)| !results.contains(&job.id)) {
            if let Some(owner) = of_queue(writes, job.queue) {
                changes.entry(owner).or_default().1 += result_size(job);
            }
        }
        let changes = Batch::of(changes.iter().filter(|(_, change)| **change != (0, 0)))
            .column("namespace", |((namespace, _), _)| *namespace)
            .column("origin", |((_, origin), _)| *origin)
            .column("lane", |_| self.lane)
            .column("backlog", |(_, (backlog, _))| *backlog)
            .column("bytes", |(_, (_, bytes))| *bytes)
            .insert("holdings", ADD);
        self.after.push(changes);

        let ended = |has_rows: fn(&(Finished, Option<_>)) -> bool| {
            writes.finished.iter().filter(move |job| has_rows(job)).map(|(job, _)| job.id)
        };
        let attempts = ended(crate::writes::changes_history).chain(writes.attempts.iter().map(|(job, ..)| *job));
        let checkpoints =
            ended(|(job, _)| crate::writes::drops_checkpoint(job)).chain(writes.checkpoints.keys().copied());
        let recordings = writes.recordings.keys().chain(&writes.swept_recordings).copied();
        self.whole(writes, &JOBS, "id", &jobs);
        self.whole(writes, &FINISHED, "id", &results);
        self.whole(writes, &ATTEMPTS, "job", &attempts.chain(removed()).collect());
        self.whole(writes, &CHECKPOINTS, "job", &checkpoints.chain(removed()).collect());
        self.whole(writes, &RECORDINGS, "job", &recordings.chain(removed()).collect());
    }

    /// A flow may have many rows, so all of them are read only if all may change.
    fn flows(&mut self, writes: &'w Writes<'_>) {
        let flows = &writes.flows;
        let whole: BTreeSet<JobId> =
            [&flows.removed, &flows.started_over, &flows.deserting].into_iter().flatten().copied().collect();
        for table in [&STEPS, &CHILDREN, &SIGNALS] {
            self.whole(writes, table, "job", &whole);
        }
        let mut single = |table: &Table, key: &[&'static str], rows: &mut dyn Iterator<Item = (JobId, [u32; 2])>| {
            let rows = rows.filter(|(job, _)| !whole.contains(job));
            let rows = Vec::from_iter(rows.filter_map(|(job, rest)| Some((of_job(writes, job)?, job, rest))));
            let mut batch = Batch::of(&rows).column("job", |(_, job, _)| *job);
            for (index, column) in key.iter().copied().enumerate() {
                batch = batch.column(column, |(.., rest)| rest[index]);
            }
            self.measure(table.0, || table.size(), batch, rows.iter().map(|(owner, ..)| *owner));
        };
        single(&STEPS, &["number"], &mut flows.steps.keys().map(|&(job, number)| (job, [number, 0])));
        single(
            &CHILDREN,
            &["step", "place"],
            &mut flows.children.keys().map(|&(job, step, place)| (job, [step, place])),
        );
        single(&SIGNALS, &["number"], &mut flows.signals.keys().map(|&(job, number)| (job, [number, 0])));
    }

    fn whole(&mut self, writes: &'w Writes<'_>, table: &Table, column: &'static str, jobs: &BTreeSet<JobId>) {
        let rows = Vec::from_iter(jobs.iter().filter_map(|job| Some((of_job(writes, *job)?, *job))));
        let batch = Batch::of(&rows).column(column, |(_, job)| *job);
        self.measure(table.0, || table.size(), batch, rows.iter().map(|(owner, _)| *owner));
    }

    fn state(&mut self, writes: &'w Writes<'_>) {
        let written = writes.state.keys().filter(|(scope, _)| !scope.namespace.is_default() && !scope.is_reserved());
        let written = written.map(|(scope, key)| (state_path(scope, key), &*scope.namespace));
        let unread = writes.swept_state.iter().chain(writes.dropped_state.iter().map(|(key, _)| key));
        let unread = unread.filter_map(|key| tenant_in(&key.0).map(|tenant| (key.0.clone(), tenant)));
        let rows: BTreeMap<Vec<u8>, &str> = written.chain(unread).collect();
        let batch = Batch::of(&rows).column("path", |(path, _)| path.clone());
        self.measure(STATE.0, || STATE.size(), batch, rows.values().map(|tenant| (*tenant, 0)));
    }

    fn blobs(&mut self, writes: &'w Writes<'_>) {
        let batch = Batch::of(&writes.counted_blobs).column("id", |(id, _)| &id.0[..]);
        let owners = writes.counted_blobs.values().map(|tenant| (&**tenant, 0));
        self.measure("blobs", || format!("{ENTRY_BYTES} + kept.size"), batch, owners);
    }

    /// Moves what was counted under these queues' ids to their tenants, if those still exist.
    fn removed_queues(&mut self, writes: &'w Writes<'_>) {
        let owners = writes.removed_queues.iter().filter_map(|queue| Some((*queue, of_queue(writes, *queue)?)));
        let owners = Batch::of(owners.filter(|(_, (tenant, _))| !tenant.is_empty()))
            .column("id", |(queue, _)| queue)
            .column("owner", |(_, (tenant, _))| tenant)
            .column("owner_origin", |(_, (_, origin))| origin);
        self.after.push(owners.sql(format!(
            "INSERT INTO holdings (namespace, origin, lane, backlog, bytes) \
             SELECT owner, owner_origin, {}, sum(backlog), sum(bytes) FROM batch, holdings AS kept \
             WHERE kept.namespace = '' AND kept.origin = batch.id GROUP BY owner, owner_origin {ADD}",
            self.lane
        )));
        let queues = Batch::of(writes.removed_queues).column("id", |queue| *queue);
        self.after.push(queues.sql("DELETE FROM holdings WHERE namespace = '' AND origin IN_BATCH"));
    }

    /// Recounts the rows of `table` that match a row of `keys` in each of its columns.
    fn measure<I: Iterator + Clone>(
        &mut self,
        table: &str,
        size: impl FnOnce() -> String,
        keys: Batch<'w, I>,
        owners: impl Iterator<Item = Owner<'w>> + Clone,
    ) {
        let keys = keys.with("owner", owners.clone().map(|(tenant, _)| tenant));
        let rows = keys.with("owner_origin", owners.map(|(_, origin)| origin)).sql("");
        let [key @ .., _, _] = &rows.columns[..] else { return };
        let matches = Vec::from_iter(key.iter().map(|column| format!("kept.{column} = batch.{column}"))).join(" AND ");
        let (lane, size) = (self.lane, size());
        let sql = |sign: &str| {
            format!(
                "INSERT INTO holdings (namespace, origin, lane, backlog, bytes) \
                 SELECT owner, owner_origin, {lane}, 0, \
                   {sign}coalesce(sum((SELECT sum({size}) FROM {table} AS kept WHERE {matches})), 0) \
                 FROM batch WHERE true GROUP BY owner, owner_origin {ADD}"
            )
        };
        self.before.push(Statement { sql: sql("-").into(), ..rows.clone() });
        self.after.push(Statement { sql: sql("").into(), ..rows });
    }
}

fn of_queue<'w>(writes: &'w Writes<'_>, queue: QueueId) -> Option<Owner<'w>> {
    match writes.tenancy.queues.get(&queue) {
        Some(namespace) => writes.tenancy.tenants.get(namespace).map(|tenant| (&**namespace, tenant.created_at.0)),
        None => Some(("", queue.0)),
    }
}

fn of_job<'w>(writes: &'w Writes<'_>, job: JobId) -> Option<Owner<'w>> {
    of_queue(writes, *writes.counted.get(&job)?)
}

/// The tenant whose worker has the state key at `path`. Marks and the host's scopes start a part with a dot.
fn tenant_in(path: &[u8]) -> Option<&str> {
    let mut parts = path.splitn(4, |byte| *byte == b'/');
    let scope = [parts.next()?, parts.next()?, parts.next()?];
    let is_counted = !scope.iter().any(|part| part.starts_with(b"."));
    str::from_utf8(scope[0]).ok().filter(|namespace| is_counted && *namespace != Name::DEFAULT)
}
