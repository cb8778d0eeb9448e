//! Sealed recordings of failed attempts: their statements and their reads.

use bytes::Bytes;
use wharfie_model::{
    id::{JobId, QueueId},
    ledger::Writes,
    recording::SealedRecording,
    time::Time,
};

use crate::{
    Result, Store,
    sql::{Batch, Statement},
};

pub(crate) fn statements<'w>(writes: &'w Writes<'_>, now: Time) -> [Statement<'w>; 3] {
    let [kept, resealed] = [false, true].map(|is_resealed| {
        Batch::of(writes.recordings.values().filter(move |recording| recording.replaces.is_some() == is_resealed))
            .column("job", |recording| recording.job)
            .column("expires_at", |recording| recording.expires_at)
            .column("sealed_by", |recording| &*recording.key)
            .column("bytes", |recording| &*recording.bytes)
    });
    let swept = Batch::of(&writes.swept_recordings).column("job", |id| *id).column("cutoff", |_| now);
    [
        kept.upsert_into("recordings", 1),
        // In either case a job may have been recorded again since it was picked.
        resealed.column("replaces", |recording| recording.replaces.as_deref()).sql(
            "UPDATE recordings SET sealed_by = batch.sealed_by, bytes = batch.bytes FROM batch \
             WHERE recordings.job = batch.job AND recordings.expires_at = batch.expires_at \
             AND recordings.sealed_by = batch.replaces",
        ),
        swept.sql("DELETE FROM recordings WHERE job IN_BATCH AND expires_at + 0 <= (SELECT max(cutoff) FROM batch)"),
    ]
}

impl Store {
    /// A job's sealed recording, unless it has expired.
    pub async fn recording(&self, job: JobId) -> Result<Option<SealedRecording>> {
        let sql = "SELECT recordings.expires_at, sealed_by, bytes, jobs.queue FROM recordings JOIN jobs ON jobs.id = job \
                   WHERE job = $1 AND recordings.expires_at > $2";
        let rows = self.backend.fetch(Statement::new(sql).bind(job).bind(self.now())).await?;
        let recording = rows.first().map(|row| {
            let (expires_at, key, bytes) = (Time(row.next()?), row.next()?, Bytes::copy_from_slice(row.next()?));
            Ok(SealedRecording { job, queue: QueueId(row.next()?), expires_at, key, bytes, replaces: None })
        });
        recording.transpose()
    }

    /// How many recordings each key has sealed.
    pub async fn recordings_by_key(&self) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT sealed_by, count(*) FROM recordings WHERE expires_at > $1 GROUP BY sealed_by";
        let rows = self.backend.fetch(Statement::new(sql).bind(self.now())).await?;
        rows.iter().map(|row| Ok((row.next()?, row.next_number()?))).collect()
    }

    /// Up to `most` of the jobs, from `after` on, whose recordings `key` has sealed.
    pub async fn recordings_sealed_by(&self, key: &str, after: JobId, most: usize) -> Result<Vec<JobId>> {
        let sql = "SELECT job FROM recordings WHERE job > $1 AND sealed_by = $2 ORDER BY job LIMIT $3";
        let rows = self.backend.fetch(Statement::new(sql).bind(after).bind(key).bind(most)).await?;
        rows.iter().map(|row| Ok(JobId(row.next()?))).collect()
    }

    /// Up to `most` jobs whose recordings have expired.
    pub async fn expired_recordings(&self, most: usize) -> Result<Vec<JobId>> {
        let sql = "SELECT job FROM recordings WHERE expires_at <= $1 ORDER BY expires_at LIMIT $2";
        let rows = self.backend.fetch(Statement::new(sql).bind(self.now()).bind(most)).await?;
        rows.iter().map(|row| Ok(JobId(row.next()?))).collect()
    }
}
