//! Listing workers' state. An expired key is absent, whether or not it has been swept yet.

use wharfie_model::{
    name::{Name, Scope},
    state::{KeyPage, StoredKey, Version},
};

use crate::{Result, Store, StoreError, rows::state_path, sql::Statement};

impl Store {
    /// Up to `limit` keys that start with `prefix` and sort after `after`. The host's own are listed
    /// only by a prefix of theirs.
    pub async fn state_keys(&self, scope: &Scope, prefix: &str, after: Option<&str>, limit: usize) -> Result<KeyPage> {
        let first = state_path(scope, prefix);
        // No byte of UTF-8 is 0xFF, so this lies after every key with the prefix.
        let end = [&first[..], &[0xFF]].concat();
        let first = if prefix.is_empty() { state_path(scope, "\u{1}") } else { first };
        let start = after.map(|after| [state_path(scope, after), vec![0]].concat()).unwrap_or_default().max(first);
        let sql = "SELECT path FROM state WHERE path >= $1 AND path < $2 AND coalesce(expires_at > $3, true) \
                   ORDER BY path LIMIT $4";
        let rows =
            self.backend.fetch(Statement::new(sql).bind(start).bind(end).bind(self.now()).bind(limit + 1)).await?;
        let scope_length = state_path(scope, "").len();
        let keys = rows
            .iter()
            .take(limit)
            .map(|row| String::from_utf8(row.next::<&[u8]>()?[scope_length..].to_vec()).map_err(StoreError::malformed));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        Ok(KeyPage { next: keys.last().filter(|_| rows.len() > limit).cloned(), keys })
    }

    /// Up to `most` of a worker's keys, of any connection, that were written `before`, for
    /// [`wharfie_model::change::Change::DropState`].
    pub async fn all_state(
        &self,
        namespace: &Name,
        worker: &Name,
        before: Version,
        most: usize,
    ) -> Result<Vec<StoredKey>> {
        // The character after the slash is the digit zero.
        let [start, end] = ['/', '0'].map(|last| format!("{namespace}/{worker}{last}").into_bytes());
        self.state_between(start, end, before, most).await
    }

    /// The same, of the keys in `scope` that start with `prefix`.
    pub async fn state_under(
        &self,
        scope: &Scope,
        prefix: &str,
        before: Version,
        most: usize,
    ) -> Result<Vec<StoredKey>> {
        let start = state_path(scope, prefix);
        let end = [&start[..], &[0xFF]].concat();
        self.state_between(start, end, before, most).await
    }

    pub(super) async fn state_between(
        &self,
        start: Vec<u8>,
        end: Vec<u8>,
        before: Version,
        most: usize,
    ) -> Result<Vec<StoredKey>> {
        let sql = "SELECT path FROM state WHERE path >= $1 AND path < $2 AND version < $3 ORDER BY path LIMIT $4";
        let rows = self.backend.fetch(Statement::new(sql).bind(start).bind(end).bind(before.0).bind(most)).await?;
        rows.iter().map(|row| Ok(StoredKey(row.next()?))).collect()
    }

    /// Up to `most` keys that have expired, for [`wharfie_model::change::Change::SweepState`].
    pub async fn expired_state(&self, most: usize) -> Result<Vec<StoredKey>> {
        let sql = "SELECT path FROM state WHERE expires_at <= $1 ORDER BY expires_at LIMIT $2";
        let rows = self.backend.fetch(Statement::new(sql).bind(self.now()).bind(most)).await?;
        rows.iter().map(|row| Ok(StoredKey(row.next()?))).collect()
    }
}
