//! Tenants' namespaces: making them, and changing their ceilings.

use std::sync::Arc;

use wharfie_model::{
    name::Name,
    namespace::{Ceilings, NamespaceDefinition, Status},
};
use wharfie_store::Store;

use crate::{
    Error, Result,
    catalog::Namespace,
    definitions::{Definitions, Edit},
};

/// Makes, changes and reads namespaces.
#[derive(Clone)]
pub struct Namespaces {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
}

/// A namespace and what it holds.
pub struct NamespaceStatus {
    /// Its name.
    pub name: Name,
    /// Its status and ceilings. `default` has none.
    pub tenant: Option<Arc<NamespaceDefinition>>,
    /// How many workers it has.
    pub workers: usize,
}

impl Namespaces {
    /// The name of every namespace, in order.
    pub async fn names(&self) -> Result<Vec<Name>> {
        Ok(self.definitions.refresh().await?.namespaces.keys().cloned().collect())
    }

    /// One namespace.
    pub async fn get(&self, name: &Name) -> Result<NamespaceStatus> {
        let known = self.definitions.current(name).await?;
        Ok(NamespaceStatus { name: name.clone(), tenant: known.tenant.clone(), workers: known.workers.len() })
    }

    /// Makes a namespace, or replaces its ceilings. Says whether it is new.
    pub async fn put(&self, name: &Name, ceilings: Ceilings) -> Result<bool> {
        if *name == Name::default_namespace() {
            return Err(Error::Conflict("namespace \"default\" is the operator's own; name another".into()));
        }
        let decide = |known: Arc<Namespace>| {
            let (created_at, status) =
                known.tenant.as_ref().map_or((self.store.now(), Status::Active), |it| (it.created_at, it.status));
            let tenant = Some(Some(NamespaceDefinition { created_at, status, ceilings: ceilings.clone() }));
            std::future::ready(Ok((Edit { tenant, ..Edit::default() }, known.tenant.is_none())))
        };
        self.definitions.edit_any(name, decide).await
    }
}
