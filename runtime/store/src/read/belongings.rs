//! Finding what a namespace or a queue holds, in order to remove it.

use foldhash::HashSet;
use wharfie_model::{
    blob::{BlobId, Phase},
    definition,
    id::QueueId,
    mark::{self, Subject},
    name::Name,
    state::{StoredKey, Version},
};

use crate::{
    Result, Store,
    blobs::{RECORD, record},
    rows::{mark_path, name},
    sql::Statement,
};

impl Store {
    /// The names of up to `most` of a namespace's documents of one kind.
    pub async fn document_names(&self, kind: definition::Kind, namespace: &Name, most: usize) -> Result<Vec<Name>> {
        let sql = "SELECT name FROM documents WHERE kind = $1 AND namespace = $2 AND body IS NOT NULL LIMIT $3";
        let rows = self.backend.fetch(Statement::new(sql).bind(kind as i64).bind(&**namespace).bind(most)).await?;
        rows.iter().map(|row| name(row.next()?)).collect()
    }

    /// Up to `most` of a namespace's state keys, in any scope, that were written `before`.
    pub async fn namespace_state(&self, namespace: &Name, before: Version, most: usize) -> Result<Vec<StoredKey>> {
        // The character after the slash is the digit zero.
        let [start, end] = ['/', '0'].map(|last| format!("{namespace}{last}").into_bytes());
        self.state_between(start, end, before, most).await
    }

    /// Up to `most` of a queue's marks of one kind, as the keys that they are stored under.
    pub async fn marks_of(&self, queue: QueueId, kind: mark::Kind, most: usize) -> Result<Vec<StoredKey>> {
        let start = mark_path(&Subject { queue, kind, name: "".into() });
        // No byte of UTF-8 is 0xFF.
        let end = [&start[..], &[0xFF]].concat();
        self.state_between(start, end, Version(i64::MAX), most).await
    }

    /// Up to `most` of a namespace's blobs that are open or visible.
    pub async fn undoomed_blobs(&self, namespace: &Name, most: usize) -> Result<Vec<BlobId>> {
        let sql = format!("SELECT {RECORD} FROM blobs WHERE namespace = $1 AND phase < $2 LIMIT $3");
        let statement = Statement::new(sql).bind(&**namespace).bind(Phase::Doomed as i64).bind(most);
        self.backend.fetch(statement).await?.iter().map(|row| Ok(record(row)?.blob.id)).collect()
    }

    /// Whether a namespace has a blob, in any phase.
    pub async fn has_blobs(&self, namespace: &Name) -> Result<bool> {
        let statement = Statement::new("SELECT phase FROM blobs WHERE namespace = $1 LIMIT 1").bind(&**namespace);
        Ok(!self.backend.fetch(statement).await?.is_empty())
    }

    /// Every queue that has a job, whether or not it is defined.
    pub async fn queues_with_jobs(&self) -> Result<HashSet<QueueId>> {
        let statement = Statement::new("SELECT queue FROM counts GROUP BY queue HAVING sum(jobs) > 0");
        self.backend.fetch(statement).await?.iter().map(|row| Ok(QueueId(row.next()?))).collect()
    }
}
