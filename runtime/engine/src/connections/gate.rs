//! Whether a connection's job may start.

use std::sync::Arc;

use wharfie_model::{name::Name, wait::Wait};

use crate::{Connection, Result, definitions::Definitions};

/// What a job finds of its connection.
pub(crate) enum Gate {
    Open(Arc<Connection>),
    /// The wait holds only if the definitions are unchanged when it commits. So it comes before the
    /// commit that opens the connection, and the release which follows that one finds it.
    Closed(Box<Wait>),
    Gone,
}

/// Goes by what this node has heard.
pub(super) fn look(definitions: &Definitions, namespace: &Name, name: &str) -> Gate {
    let catalog = definitions.catalog();
    match catalog.namespaces.get(namespace).and_then(|known| known.connections.get(name)) {
        Some(connection) if connection.definition.is_open() => Gate::Open(connection.clone()),
        Some(connection) => {
            Gate::Closed(Box::new(Wait { on: connection.awaited(), until: None, based_on: Some(catalog.revision) }))
        }
        None => Gate::Gone,
    }
}

/// Asks the store before it takes a connection for gone: another node may have made it a moment ago.
pub(crate) async fn gate(definitions: &Definitions, namespace: &Name, worker: &Name, name: &str) -> Result<Gate> {
    let look = || match look(definitions, namespace, name) {
        Gate::Open(connection) if connection.definition.worker != *worker => Gate::Gone,
        gate => gate,
    };
    match look() {
        Gate::Gone => Box::pin(definitions.refresh()).await.map(|_| look()),
        gate => Ok(gate),
    }
}
