//! The values of the secrets on this node, from every source.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use wharfie_model::{
    definition::SealedSecret,
    name::Name,
    secret::{ExposeSecret, Secret, SecretValues},
};

use super::{SecretSource, SecretsKey, keyring::Keyring};
use crate::catalog::{Catalog, SealedSecrets};

pub(super) struct Vault {
    pub keys: Keyring,
    environment: SecretValues,
    /// Held while `values` is worked out, so that readers wait for no decryption.
    inputs: Mutex<Inputs>,
    values: RwLock<HashMap<Name, Arc<SecretValues>>>,
    nothing: Arc<SecretValues>,
}

#[derive(Default)]
struct Inputs {
    stored: BTreeMap<Name, SealedSecrets>,
    folder: SecretValues,
}

impl Vault {
    pub fn new(keys: Keyring, environment: SecretValues) -> Self {
        Self { keys, environment, inputs: Mutex::default(), values: RwLock::default(), nothing: Arc::default() }
    }

    pub fn values(&self, namespace: &Name) -> Arc<SecretValues> {
        self.values.read().get(namespace).unwrap_or(&self.nothing).clone()
    }

    /// The value, if this node holds the key that sealed it in this place.
    pub fn open(&self, within: &str, name: &Name, sealed: &SealedSecret) -> Option<Secret> {
        self.keys.find(&sealed.key)?.open(within, name, sealed)
    }

    pub fn replace_keys(&self, keys: Vec<SecretsKey>) {
        let inputs = self.inputs.lock();
        self.keys.replace(keys);
        inputs.stored.keys().for_each(|namespace| self.publish(namespace, &inputs));
    }

    /// The secrets of `namespace` that the operator gives to this node directly.
    pub fn provided(&self, namespace: &Name) -> BTreeMap<Name, SecretSource> {
        let inputs = self.inputs.lock();
        self.provided_values(namespace, &inputs).map(|(name, _, source)| (name.clone(), source)).collect()
    }

    pub fn follow_catalog(&self, catalog: &Catalog) {
        let mut inputs = self.inputs.lock();
        inputs.stored.retain(|name, _| catalog.namespaces.contains_key(name));
        self.values.write().retain(|name, _| catalog.namespaces.contains_key(name));
        for (name, namespace) in &catalog.namespaces {
            if inputs.stored.get(name).is_none_or(|known| !Arc::ptr_eq(known, &namespace.secrets)) {
                inputs.stored.insert(name.clone(), namespace.secrets.clone());
                self.publish(name, &inputs);
            }
        }
    }

    pub fn follow_folder(&self, values: &SecretValues) {
        let mut inputs = self.inputs.lock();
        if !is_same(&inputs.folder, values) {
            inputs.folder = values.clone();
            self.publish(&Name::default_namespace(), &inputs);
        }
    }

    /// Later ones win.
    fn provided_values<'a>(
        &'a self,
        namespace: &Name,
        inputs: &'a Inputs,
    ) -> impl Iterator<Item = (&'a Name, &'a Secret, SecretSource)> {
        let is_default = *namespace == Name::default_namespace();
        let sources = [(&inputs.folder, SecretSource::Folder), (&self.environment, SecretSource::Environment)];
        let sources = sources.into_iter().filter(move |_| is_default);
        sources.flat_map(|(values, source)| values.iter().map(move |(name, value)| (name, value, source)))
    }

    fn publish(&self, namespace: &Name, inputs: &Inputs) {
        let mut values = SecretValues::new();
        for (name, sealed) in inputs.stored.get(namespace).into_iter().flat_map(|stored| stored.iter()) {
            match self.open(namespace, name, sealed) {
                Some(value) => _ = values.insert(name.clone(), value),
                None => tracing::error!(
                    %namespace, secret = %name, its_key = sealed.key, own_keys = self.keys.ids().join(","),
                    "this node cannot open a stored secret, and takes it for unset; \
                     if the keys differ give this node the other one, and if not set the secret again"
                ),
            }
        }
        values.extend(self.provided_values(namespace, inputs).map(|(name, value, _)| (name.clone(), value.clone())));
        if !is_same(&self.values(namespace), &values) {
            self.values.write().insert(namespace.clone(), Arc::new(values));
        }
    }
}

fn is_same(a: &SecretValues, b: &SecretValues) -> bool {
    a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| a.expose_secret() == b.expose_secret())
}
