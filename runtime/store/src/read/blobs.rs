//! Reading blobs' records, and finding out which of their holders are still there.

use wharfie_model::blob::{BlobId, BlobRecord, Hint};

use crate::{
    Result, Store,
    blobs::{NEXT_HINT, RECORD, has_hints, hint_path, record},
    sql::{Row, Statement},
};

impl Store {
    /// A blob's record, in whatever phase and namespace.
    pub async fn blob(&self, id: BlobId) -> Result<Option<BlobRecord>> {
        let statement = Statement::new(format!("SELECT {RECORD} FROM blobs WHERE id = $1")).bind(&id.0[..]);
        self.backend.fetch(statement).await?.first().map(record).transpose()
    }

    /// Up to `most` blobs that the collector should look at, each with whether it has a hint.
    pub async fn due_blobs(&self, most: usize) -> Result<Vec<(BlobRecord, bool)>> {
        let sql = format!("SELECT {RECORD}, {NEXT_HINT} FROM blobs WHERE due_at <= $1 ORDER BY due_at LIMIT $2");
        let rows = self.backend.fetch(Statement::new(sql).bind(self.now()).bind(most)).await?;
        let read = |row: &Row| {
            let record = record(row)?;
            has_hints(record.blob.id, row).map(|has_hints| (record, has_hints))
        };
        rows.iter().map(read).collect()
    }

    /// Up to `most` of a blob's hints whose holders sort `after` this one, each with whether the holder
    /// is still there. One that is gone never comes back, since ids and versions are not used twice.
    pub async fn blob_hints(&self, id: BlobId, after: &[u8], most: usize) -> Result<Vec<(Hint, bool)>> {
        let sql = "SELECT hint.holder, hint.version, jobs.id IS NOT NULL OR \
                     coalesce(state.version = hint.version AND coalesce(state.expires_at > $3, true), false) \
                   FROM (SELECT substr(path, 17) AS holder, job, version FROM blob_hints \
                         WHERE path > $1 AND path < $2 ORDER BY path LIMIT $4) AS hint \
                   LOOK_UP[jobs: jobs.id = hint.job] LOOK_UP[state: state.path = hint.holder]";
        // No byte of UTF-8 is 0xFF, so that lies after every holder.
        let statement =
            Statement::new(sql).bind(hint_path(id, after)).bind(hint_path(id, &[0xFF])).bind(self.now()).bind(most);
        let read = |row: &Row| Ok((Hint { holder: row.next()?, version: row.next()? }, row.next()?));
        let mut hints = self.backend.fetch(statement).await?.iter().map(read).collect::<Result<Vec<_>>>()?;
        hints.sort_unstable_by(|(a, _), (b, _)| a.holder.cmp(&b.holder));
        Ok(hints)
    }
}
