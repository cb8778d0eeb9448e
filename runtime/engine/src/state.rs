//! Reading and writing a worker's state from outside its jobs.

use wharfie_model::{
    change::{Change, Effects},
    name::{Name, Scope},
    quoted,
    state::{self, Draft, Entry, KeyPage, Write},
};
use wharfie_store::Store;

use crate::{Error, Result, catalog::Namespace, definitions::Definitions};

/// Reads and writes workers' state.
#[derive(Clone)]
pub struct State {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
}

impl State {
    /// The scope of a worker's own state, or of that of one of its connections.
    pub async fn scope(&self, namespace: &Name, worker: &str, connection: Option<&str>) -> Result<Scope> {
        let look_up = |known: &Namespace| {
            let worker = known.worker(worker)?.manifest.name.clone();
            match connection {
                Some(name) => Ok(known.connection_of(&worker, name)?.scope()),
                None => Ok(Scope { namespace: namespace.clone(), worker, connection: None }),
            }
        };
        self.definitions.find(namespace, look_up).await
    }

    /// What is stored under `key`.
    pub async fn get(&self, scope: &Scope, key: &str) -> Result<Entry> {
        state::check_key(key)?;
        self.store.state(scope, key).await?.ok_or_else(|| {
            Error::NotFound(format!(
                "worker \"{}\" has no state key {}; it was never set, or is gone",
                scope.worker,
                quoted(key)
            ))
        })
    }

    /// Up to `limit` keys that start with `prefix` and sort after `after`.
    pub async fn list(&self, scope: &Scope, prefix: &str, after: Option<&str>, limit: usize) -> Result<KeyPage> {
        Ok(self.store.state_keys(scope, prefix, after, limit).await?)
    }

    /// Commits one write. Attempts that have read the key run again.
    pub async fn write(&self, scope: &Scope, key: &str, write: Write) -> Result<()> {
        let mut draft = Draft::default();
        draft.write(key, write)?;
        let effects = Effects { state: draft.into_change(scope).map(Box::new), ..Effects::default() };
        self.store.commit(Change::Apply(effects)).await??;
        Ok(())
    }
}
