//! Sealed recordings of failed attempts: their statements and their reads.

use bytes::Bytes;
use wharfie_model::{id::JobId, ledger::Writes, time::Time};

use crate::{
    Result, Store,
    sql::{Batch, Statement},
};

pub(crate) fn statements<'w>(writes: &'w Writes<'_>, now: Time) -> [Statement<'w>; 2] {
    let kept = Batch::of(writes.recordings.values())
        .column("job", |recording| recording.job)
        .column("expires_at", |recording| recording.expires_at)
        .column("bytes", |recording| &*recording.bytes);
    let swept = Batch::of(&writes.swept_recordings).column("job", |id| *id).column("cutoff", |_| now);
    [
        kept.upsert_into("recordings", 1),
        // A job may have been recorded again since it was picked.
        swept.sql("DELETE FROM recordings WHERE job IN_BATCH AND expires_at + 0 <= (SELECT max(cutoff) FROM batch)"),
    ]
}

impl Store {
    /// A job's sealed recording, unless it has expired.
    pub async fn recording(&self, job: JobId) -> Result<Option<Bytes>> {
        let statement = Statement::new("SELECT bytes FROM recordings WHERE job = $1 AND expires_at > $2");
        let rows = self.backend.fetch(statement.bind(job).bind(self.now())).await?;
        rows.first().map(|row| Ok(Bytes::copy_from_slice(row.next()?))).transpose()
    }

    /// Up to `most` jobs whose recordings have expired.
    pub async fn expired_recordings(&self, most: usize) -> Result<Vec<JobId>> {
        let sql = "SELECT job FROM recordings WHERE expires_at <= $1 ORDER BY expires_at LIMIT $2";
        let rows = self.backend.fetch(Statement::new(sql).bind(self.now()).bind(most)).await?;
        rows.iter().map(|row| Ok(JobId(row.next()?))).collect()
    }
}
