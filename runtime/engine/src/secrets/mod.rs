//! Secrets: setting, listing and deleting them, and giving their values to the rest of the engine.
//!
//! Stored secrets are sealed documents, so they reach every node with the catalog and no job reads
//! the store for one.

mod choice;
mod connections;
mod export;
mod folder;
mod key;
mod keyring;
mod links;
mod places;
mod recordings;
mod reseal;
mod rotation;
mod vault;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use tokio_util::sync::CancellationToken;
use wharfie_model::{
    name::Name,
    secret::{Secret, SecretValues},
    time::Time,
    token::Noun,
};
use wharfie_store::Store;

use self::{folder::Folder, key::SecretsKey, keyring::Keyring, vault::Vault};
pub use self::{
    keyring::{KeySource, SecretsKeys},
    rotation::{KeyRole, KeyRotation, KeyStatus},
};
use crate::{
    Error, Result, Worker, access,
    catalog::{Namespace, not_found},
    definitions::{Definitions, Edit},
};

/// Where a node's secrets come from.
#[derive(Default)]
pub struct SecretSources {
    /// The keys that encrypt those that are stored.
    pub keys: KeySource,
    /// The id of a key that is lost for good. The secrets that it sealed are deleted.
    pub lost_key: Option<String>,
    /// The values from the environment.
    pub environment: SecretValues,
    /// A folder with a file for each secret.
    pub folder: Option<PathBuf>,
}

/// Where a secret's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretSource {
    /// The database.
    Stored,
    /// This node's secrets folder.
    Folder,
    /// This node's environment.
    Environment,
}

/// All that may be told of a secret.
#[derive(Clone, Debug)]
pub struct SecretStatus {
    /// Its name.
    pub name: Name,
    /// The source whose value is in force.
    pub source: SecretSource,
    /// When it was last set, if it is stored.
    pub set_at: Option<Time>,
    /// The workers that need it, in their active versions or in those that they are rolling out.
    pub workers: Vec<Name>,
}

/// Keeps secrets.
#[derive(Clone)]
pub struct Secrets {
    store: Store,
    definitions: Definitions,
    vault: Arc<Vault>,
    link_horizon: Arc<links::Horizon>,
}

impl Secrets {
    pub(crate) async fn start(
        store: Store,
        definitions: Definitions,
        sources: SecretSources,
        stopping: CancellationToken,
    ) -> Result<Self> {
        let SecretSources { keys, lost_key, environment, folder } = sources;
        let vault = Arc::new(Vault::new(Keyring::open(keys)?, environment));
        let secrets = Self { store, definitions, vault, link_horizon: Arc::default() };
        if let Some(lost_key) = &lost_key {
            secrets.discard(lost_key).await?;
        }
        secrets.check_ready()?;
        secrets.adopt_key(lost_key.as_deref()).await?;
        let vault = secrets.vault.clone();
        secrets.definitions.observe(move |catalog| vault.follow_catalog(catalog)).await;
        if let Some(path) = folder {
            let folder = Folder::open(path, &secrets.vault).map_err(Error::Internal)?;
            tokio::spawn(stopping.run_until_cancelled_owned(folder.follow(secrets.vault.clone())));
        }
        Ok(secrets)
    }

    /// A namespace's values. It is cheap, and gives the same `Arc` until a value changes.
    pub fn values(&self, namespace: &Name) -> Arc<SecretValues> {
        self.vault.values(namespace)
    }

    /// Every secret, by name.
    pub async fn list(&self, namespace: &Name) -> Result<Vec<SecretStatus>> {
        let known = self.definitions.current(namespace).await?;
        let (mut needs, candidates) = (needs(&known), self.candidates(&known).await?);
        for candidate in &candidates {
            for secret in candidate.shared_secrets() {
                let (name, workers) = (&candidate.manifest.name, needs.entry(secret).or_default());
                if let Err(place) = workers.binary_search(name) {
                    workers.insert(place, name.clone());
                }
            }
        }
        let mut sources = BTreeMap::from_iter(known.secrets.keys().map(|name| (name.clone(), SecretSource::Stored)));
        sources.extend(self.vault.provided(namespace));
        sources.retain(|name, _| access::reaches(Noun::Secret, name));
        needs.values_mut().for_each(|workers| workers.retain(|name| known.worker(name).is_ok()));
        let statuses = sources.into_iter().map(|(name, source)| SecretStatus {
            set_at: known.secrets.get(&name).filter(|_| source == SecretSource::Stored).map(|sealed| sealed.set_at),
            workers: needs.remove(&name).unwrap_or_default(),
            name,
            source,
        });
        Ok(statuses.collect())
    }

    /// Stores a secret. This node's next job uses the new value.
    pub async fn set(&self, namespace: &Name, name: &Name, value: &Secret) -> Result<()> {
        if let Some(&source) = self.vault.provided(namespace).get(name) {
            return Err(provided_elsewhere(name, source, "change"));
        }
        let decide = |_| async move {
            let sealed = self.sealing_key(namespace)?.seal(namespace, name, value, self.store.now())?;
            Ok((Edit { secrets: vec![(name.clone(), Some(sealed))], ..Edit::default() }, ()))
        };
        self.definitions.edit(namespace, decide).await
    }

    fn sealing_key(&self, namespace: &Name) -> Result<SecretsKey> {
        // Nodes with different keys can all start on a database that has no secrets yet.
        let key = self.vault.keys.sealing().ok_or_else(no_key).and_then(|key| self.check_ready().map(|()| key));
        key.map_err(|error| told_to(namespace, error))
    }

    /// Deletes a stored secret. Without `force`, a worker that needs it is a reason to refuse.
    pub async fn delete(&self, namespace: &Name, name: &Name, force: bool) -> Result<()> {
        let decide = |known: Arc<Namespace>| async move {
            let provided = self.vault.provided(namespace).get(name).copied();
            if !known.secrets.contains_key(name) {
                return Err(match provided {
                    Some(source) => provided_elsewhere(name, source, "remove"),
                    None => {
                        let reached = known.secrets.keys().filter(|name| access::reaches(Noun::Secret, name));
                        not_found("secret", name, reached, "there is nothing to delete")
                    }
                });
            }
            if let Some(workers) = needs(&known).get(name).filter(|_| !force && provided.is_none()) {
                return Err(Error::Conflict(format!(
                    "secret \"{name}\" is needed by {}; deploy without it first, or force the deletion",
                    listed("worker", workers)
                )));
            }
            if !force && provided.is_none() {
                self.check_no_candidate_needs(&known, name).await?;
            }
            Ok((Edit { secrets: vec![(name.clone(), None)], ..Edit::default() }, ()))
        };
        self.definitions.edit(namespace, decide).await
    }

    /// The versions that are being rolled out, less those that the ceilings keep from running.
    async fn candidates(&self, known: &Namespace) -> Result<Vec<Worker>> {
        let mut candidates = Vec::new();
        for active in known.workers.values().filter(|it| it.definition.rollout.is_some()) {
            match self.definitions.read_candidate(active).await {
                Err(Error::Forbidden(_)) => {}
                read => candidates.push(read?),
            }
        }
        Ok(candidates)
    }

    async fn check_no_candidate_needs(&self, known: &Namespace, name: &Name) -> Result<()> {
        for candidate in self.candidates(known).await? {
            if candidate.shared_secrets().any(|needed| needed == name) {
                let worker = &candidate.manifest.name;
                return Err(Error::Conflict(format!(
                    "secret \"{name}\" is needed by the version that worker \"{worker}\" is rolling out; \
                     drop the rollout first, or force the deletion"
                )));
            }
        }
        Ok(())
    }

    /// Refuses a worker that needs secrets which are not set, and names them all.
    pub(crate) fn check_present(&self, worker: &Worker) -> Result<()> {
        self.check_set(worker, worker.secrets())
    }

    /// Like [`Self::check_present`], for some of what `worker` needs.
    pub(crate) fn check_set<'a>(&self, worker: &Worker, needed: impl IntoIterator<Item = &'a Name>) -> Result<()> {
        let (namespace, values) = (&worker.namespace, self.values(&worker.namespace));
        let is_missing =
            |name: &&Name| !values.contains_key(*name) && !worker.manifest.connections.secrets.contains(*name);
        let missing = Vec::from_iter(needed.into_iter().filter(is_missing).cloned());
        if missing.is_empty() {
            return Ok(());
        }
        self.check_ready().map_err(|error| told_to(namespace, error))?;
        let flag = (*namespace != Name::default_namespace()).then(|| format!(" --namespace {namespace}"));
        let flag = flag.unwrap_or_default();
        Err(Error::Conflict(format!(
            "worker \"{}\" needs {}, which {} not set; first run:{}",
            worker.manifest.name,
            listed("secret", &missing),
            if missing.len() == 1 { "is" } else { "are" },
            String::from_iter(missing.iter().map(|name| format!("\n  wharfie secrets set {name}{flag}")))
        )))
    }

    /// Fails once another node has stored a secret that this one cannot open.
    pub(crate) fn check_ready(&self) -> Result<()> {
        let lacked = self.keys_in_catalog().into_keys().find(|id| self.vault.keys.find(id).is_none());
        lacked.map_or(Ok(()), |id| Err(self.lacks(&id)))
    }

    /// How many secrets, of namespaces and of connections, each key has sealed.
    fn keys_in_catalog(&self) -> BTreeMap<String, u64> {
        let (catalog, mut counts) = (self.definitions.catalog(), BTreeMap::<&String, u64>::new());
        for (id, count) in catalog.namespaces.values().flat_map(|known| known.sealing_keys()) {
            *counts.entry(id).or_default() += count as u64;
        }
        counts.into_iter().map(|(id, count)| (id.clone(), count)).collect()
    }

    fn lacks(&self, id: &str) -> Error {
        let own = self.vault.keys.ids().join(", ");
        let has = if own.is_empty() { "has no key".into() } else { format!("has another key (id {own})") };
        Error::Conflict(format!(
            "the stored secrets are encrypted with the key whose id is {id}, and this node {has}; give it that \
             key in WHARFIE_SECRETS_KEY or --secrets-key-file, or on SQLite restore the file secrets-key in the data \
             folder. If the key is lost for good, start once with `--lost-secrets-key {id}`, which deletes those \
             secrets, and set them again"
        ))
    }

    async fn discard(&self, lost_key: &str) -> Result<()> {
        if self.vault.keys.find(lost_key).is_some() {
            return Err(Error::Conflict(format!("key {lost_key} is this node's own; leave --lost-secrets-key out")));
        }
        let sealed_with_it = |known: &Namespace| {
            let lost = known.secrets.iter().filter(|(_, sealed)| sealed.key == lost_key);
            Vec::from_iter(lost.map(|(name, _)| name.clone()))
        };
        let decide = |known: Arc<Namespace>| async move {
            let names = sealed_with_it(&known);
            let connections = known.connections.values().filter_map(|connection| {
                let mut definition = connection.definition.clone();
                definition.secrets.retain(|_, sealed| sealed.key != lost_key);
                // It would otherwise go on with the namespace's secrets in place of its own.
                definition.is_enabled = false;
                (definition.secrets != connection.definition.secrets)
                    .then(|| (connection.name.clone(), Some(definition)))
            });
            let (secrets, connections) =
                (names.iter().map(|name| (name.clone(), None)).collect(), Vec::from_iter(connections));
            let disabled = connections.len();
            Ok((Edit { secrets, connections, ..Edit::default() }, (names, disabled)))
        };
        let catalog = self.definitions.refresh().await?;
        for namespace in catalog.namespaces.keys() {
            let (names, disabled) = self.definitions.edit(namespace, decide).await?;
            if !names.is_empty() {
                tracing::warn!(%namespace, "the key is lost, so {} had to go; set each again", listed("secret", &names));
            }
            if disabled > 0 {
                tracing::warn!(%namespace, "the key is lost, so {disabled} connection(s) lost their secrets and are disabled");
            }
        }
        Ok(())
    }
}

fn no_key() -> Error {
    Error::Conflict(
        "this server has no key to encrypt secrets with; make one with `openssl rand -hex 32`, \
         and give it to every node in WHARFIE_SECRETS_KEY or --secrets-key-file"
            .into(),
    )
}

/// A fault in this node's keys is the operator's business, and may be a sign of another namespace's secrets.
fn told_to(namespace: &Name, fault: Error) -> Error {
    if namespace.is_default() {
        return fault;
    }
    tracing::warn!(%namespace, "cannot use secrets: {fault}");
    Error::Conflict("this node cannot use secrets at present; ask the operator to look at its log".into())
}

/// For each secret, the workers that need it.
fn needs(known: &Namespace) -> BTreeMap<&Name, Vec<Name>> {
    let mut needs = BTreeMap::<_, Vec<_>>::new();
    for (name, worker) in &known.workers {
        for secret in worker.shared_secrets() {
            needs.entry(secret).or_default().push(name.clone());
        }
    }
    needs
}

fn provided_elsewhere(name: &Name, source: SecretSource, action: &str) -> Error {
    let place = match source {
        SecretSource::Environment => format!("variable WHARFIE_SECRET_{name}"),
        _ => "--secrets-dir".into(),
    };
    Error::Conflict(format!(
        "secret \"{name}\" comes from the server's {place}, which wins over a stored value; {action} it there"
    ))
}

/// Like `secrets "A", "B"`.
fn listed(noun: &str, names: &[Name]) -> String {
    let plural = if names.len() == 1 { "" } else { "s" };
    format!("{noun}{plural} {}", Vec::from_iter(names.iter().map(|name| format!("\"{name}\""))).join(", "))
}
