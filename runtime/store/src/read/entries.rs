//! Reading state keys. An expired key is absent, whether or not it has been swept yet.

use wharfie_model::{
    name::Scope,
    state::{Entry, Version},
};

use crate::{
    Result, Store, StoreError,
    rows::{Bodies, optional_bytes, optional_time, state_path},
    snapshot::FOUND_IN_STATE,
    sql::Batch,
};

#[derive(Clone)]
pub(super) enum Found {
    Whole(Option<Entry>),
    /// Its value is of a size that the query left out.
    Large,
}

impl Store {
    /// What is stored under `key`. Once begun, the read goes on whether or not the future is polled.
    pub async fn state(&self, scope: &Scope, key: &str) -> Result<Option<Entry>> {
        let store = self.clone();
        let small_values = |paths: Vec<Vec<u8>>| async move { store.find_entries(&paths, Bodies::Small).await };
        if let Found::Whole(entry) = self.gatherers.entries.read(state_path(scope, key), small_values).await? {
            return Ok(entry);
        }
        let (store, paths) = (self.clone(), [state_path(scope, key)]);
        let large = tokio::spawn(async move { store.whole_entries(&paths).await });
        Ok(large.await.map_err(|_| StoreError::closed())??.pop().flatten())
    }

    /// What is stored under each of `keys`.
    pub async fn states(&self, keys: &[(&Scope, &str)]) -> Result<Vec<Option<Entry>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.whole_entries(&Vec::from_iter(keys.iter().map(|(scope, key)| state_path(scope, key)))).await
    }

    async fn whole_entries(&self, paths: &[Vec<u8>]) -> Result<Vec<Option<Entry>>> {
        let found = self.find_entries(paths, Bodies::All).await?;
        Ok(found.into_iter().map(|found| if let Found::Whole(entry) = found { entry } else { None }).collect())
    }

    async fn find_entries(&self, paths: &[Vec<u8>], values: Bodies) -> Result<Vec<Found>> {
        let value = values.select("state.value", "octet_length(state.value)");
        let sql = format!("SELECT batch.place, state.version, state.expires_at, {value} {FOUND_IN_STATE}");
        let batch = Batch::of(0..paths.len()).column("place", |place| place).column("path", |place| &paths[place][..]);
        let (rows, now) = (self.backend.fetch(batch.sql(sql)).await?, self.now());
        let mut found = vec![Found::Whole(None); paths.len()];
        for row in rows {
            let (place, version, expires_at) =
                (row.next_number::<usize>()?, Version(row.next()?), optional_time(&row)?);
            if expires_at.is_none_or(|expiry| expiry > now) {
                let whole = |value| Found::Whole(Some(Entry { version, expires_at, value }));
                found[place] = optional_bytes(&row)?.map_or(Found::Large, whole);
            }
        }
        Ok(found)
    }
}
