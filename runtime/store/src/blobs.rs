//! Blobs' records and hints in a commit: what it locks and reads of them, and what it writes.

use wharfie_model::{
    blob::{Blob, BlobId, BlobRecord, Phase},
    ledger::{Holder, Needs, Snapshot, Writes},
    time::Time,
};

use crate::{
    Result, StoreError,
    rows::{self, state_path},
    sql::{Batch, Link, Row, Statement},
};

pub(crate) const RECORD: &str = "id, namespace, content_type, size, created_at, expires_at, phase, due_at, upload";
/// A column beside `id` that tells [`has_hints`] whether the blob has any.
pub(crate) const NEXT_HINT: &str = "(SELECT path FROM blob_hints WHERE path > id ORDER BY path LIMIT 1)";
/// With more ids than this in a batch, it may be less work to read all that exist.
const MANY_IDS: usize = 4_096;

fn blob_id(row: &Row) -> Result<BlobId> {
    row.next::<&[u8]>()?.try_into().map(BlobId).map_err(StoreError::malformed)
}

pub(crate) fn record(row: &Row) -> Result<BlobRecord> {
    let blob = Blob {
        id: blob_id(row)?,
        namespace: rows::name(row.next()?)?,
        content_type: row.next()?,
        size: row.next_number()?,
        created_at: Time(row.next()?),
        expires_at: Time(row.next()?),
    };
    let phase = *Phase::ALL.get(row.next_number::<usize>()?).ok_or_else(|| StoreError::malformed("unknown phase"))?;
    Ok(BlobRecord { blob, phase, due_at: Time(row.next()?), upload: row.next()? })
}

pub(crate) fn has_hints(id: BlobId, row: &Row) -> Result<bool> {
    Ok(row.next::<Option<&[u8]>>()?.is_some_and(|path| path.starts_with(&id.0)))
}

pub(crate) fn hint_path(id: BlobId, holder: &[u8]) -> Vec<u8> {
    [&id.0, holder].concat()
}

pub(crate) async fn load(link: &mut dyn Link, needs: &Needs<'_>, snapshot: &mut Snapshot<'_>) -> Result<()> {
    let mut ids = [&narrowed(link, &needs.named_blobs).await?[..], &needs.blobs].concat();
    ids.sort_unstable();
    ids.dedup();
    // Those that are only named are locked too, so that none is doomed beside a hint that is not yet seen.
    let sql = format!("SELECT {RECORD} FROM blobs WHERE id IN_BATCH ORDER BY id FOR_UPDATE");
    let mut take = |row: Row| record(&row).map(|record| _ = snapshot.blobs.insert(record.blob.id, record));
    link.each(Batch::of(&ids).column("id", |id| &id.0[..]).sql(sql), &mut take).await?;

    // A statement of its own, to see what was committed while the first waited for a lock.
    let visible = |id: &&BlobId| snapshot.blobs.get(*id).is_some_and(|record| record.phase == Phase::Visible);
    let changing = Batch::of(needs.blobs.iter().filter(visible)).column("id", |id| &id.0[..]);
    for row in link.fetch(changing.sql(format!("SELECT id, {NEXT_HINT} FROM batch"))).await? {
        let id = blob_id(&row)?;
        if has_hints(id, &row)? {
            snapshot.hinted_blobs.insert(id);
        }
    }
    snapshot.hinted_blobs.extend(needs.blobs.iter().filter(|id| needs.named_blobs.binary_search(id).is_ok()));
    Ok(())
}

/// Leaves out ids that name nothing, if there are fewer blobs than ids. So a payload that is full of
/// made-up ones costs the database no more than the blobs that it really has.
async fn narrowed(link: &mut dyn Link, named: &[BlobId]) -> Result<Vec<BlobId>> {
    if named.len() <= MANY_IDS {
        return Ok(named.to_vec());
    }
    let (mut existing, mut blobs) = (Vec::new(), 0);
    let mut take = |row: Row| {
        blobs += 1;
        existing.extend(Some(blob_id(&row)?).filter(|id| named.binary_search(id).is_ok()));
        Ok(())
    };
    link.each(Statement::new("SELECT id FROM blobs ORDER BY id LIMIT $1").bind(named.len()), &mut take).await?;
    Ok(if blobs < named.len() { existing } else { named.to_vec() })
}

pub(crate) fn statements<'w>(writes: &'w Writes<'_>) -> [Statement<'w>; 4] {
    let set = Batch::of(writes.blobs.values().flatten())
        .column("id", |record| &record.blob.id.0[..])
        .column("namespace", |record| &*record.blob.namespace)
        .column("content_type", |record| record.blob.content_type.as_str())
        .column("size", |record| record.blob.size.cast_signed())
        .column("created_at", |record| record.blob.created_at)
        .column("expires_at", |record| record.blob.expires_at)
        .column("phase", |record| record.phase as i64)
        .column("due_at", |record| record.due_at)
        .column("upload", |record| record.upload.as_deref());
    let erased =
        Batch::of(writes.blobs.iter().filter(|(_, record)| record.is_none())).column("id", |(id, _)| &id.0[..]);
    let dead = Batch::of(&writes.dead_hints)
        .column("path", |(id, hint)| hint_path(*id, &hint.holder))
        .column("version", |(_, hint)| hint.version);
    let (paths, jobs, versions): (Vec<_>, Vec<_>, Vec<_>) = writes
        .hints
        .iter()
        .map(|(id, holder)| match *holder {
            Holder::Job(job) => (hint_path(*id, job.to_string().as_bytes()), Some(job), 0),
            Holder::State((scope, key), version) => (hint_path(*id, &state_path(scope, key)), None, version),
        })
        .collect();
    let hints = Batch::of(0..paths.len()).with("path", paths).with("job", jobs).with("version", versions);
    [
        set.upsert_into("blobs", 1),
        erased.sql("DELETE FROM blobs WHERE id IN_BATCH"),
        // The key may have named the blob again since the hint was found dead. `IS TRUE` has PostgreSQL
        // hash the batch, where it would otherwise read all of it for each row.
        dead.sql(
            "DELETE FROM blob_hints WHERE path IN_BATCH AND ((path, version) IN (SELECT path, version FROM batch)) IS TRUE",
        ),
        hints.upsert_into("blob_hints", 1),
    ]
}
