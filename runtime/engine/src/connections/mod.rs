//! Connections: making, changing and removing the configured uses of workers.

use std::{collections::BTreeMap, sync::Arc};

use wharfie_model::name::Name;

use crate::{Result, catalog::Connection, definitions::Definitions};

/// The connections of every namespace.
#[derive(Clone)]
pub struct Connections {
    pub(crate) definitions: Definitions,
}

impl Connections {
    /// One connection.
    pub async fn get(&self, namespace: &Name, name: &str) -> Result<Arc<Connection>> {
        self.definitions.find(namespace, |known| known.connection(name).cloned()).await
    }

    /// A namespace's connections, as this node last heard of them.
    pub fn known(&self, namespace: &Name) -> Arc<BTreeMap<Name, Arc<Connection>>> {
        self.definitions.known(namespace).map(|known| known.connections.clone()).unwrap_or_default()
    }
}
