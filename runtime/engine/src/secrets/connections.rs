//! Connections' own secrets, which are sealed inside their definitions.

use std::sync::Arc;

use wharfie_model::{
    definition::SealedSecret,
    name::Name,
    secret::{Secret, SecretValues},
};

use super::Secrets;
use crate::{Connection, Result, Worker};

impl Secrets {
    /// A connection's own values. They are decrypted at each call.
    pub fn own_values(&self, Connection { namespace, name, definition }: &Connection) -> SecretValues {
        let owner = owner(namespace, definition.id);
        let values = definition.secrets.iter().filter_map(|(secret, sealed)| {
            let value = self.vault.open(&owner, secret, sealed);
            if value.is_none() {
                tracing::error!(%namespace, connection = %name, %secret, "this node cannot open a connection's secret");
            }
            Some((secret.clone(), value?))
        });
        values.collect()
    }

    /// What `worker` is run with as `connection`: that one's own values, and the namespace's for the
    /// secrets that the two share.
    pub fn values_of(&self, worker: &Worker, connection: &Connection) -> Arc<SecretValues> {
        let (mut values, of_namespace) = (self.own_values(connection), self.values(&worker.namespace));
        let shared = worker.shared_secrets().filter(|name| !connection.definition.secrets.contains_key(*name));
        values.extend(shared.filter_map(|name| Some((name.clone(), of_namespace.get(name)?.clone()))));
        Arc::new(values)
    }

    /// Seals a value that only the connection with this `id` can have.
    pub(crate) fn seal_for(&self, namespace: &Name, id: i64, name: &Name, value: &Secret) -> Result<SealedSecret> {
        self.sealing_key(namespace)?.seal(&owner(namespace, id), name, value, self.store.now())
    }
}

/// No namespace's name holds an `@`.
pub(super) fn owner(namespace: &Name, id: i64) -> String {
    format!("{namespace}@{id}")
}
