//! Keeps the catalog in step with the store's documents, and writes changes to them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{Mutex, watch};
use wharfie_model::{
    change::{self, Change, Effects, Refusal},
    connection::ConnectionDefinition,
    definition::{Document, Kind, QueueDefinition, Revision, SealedSecret, WorkerDefinition, WorkerVersion},
    id::QueueId,
    manifest::Manifest,
    name::Name,
    namespace::NamespaceDefinition,
    shared::Shared,
    token::TokenDefinition,
};
use wharfie_store::Store;

use crate::{
    Error, Result, access, audit,
    catalog::{Catalog, Connection, Namespace, Worker},
    connections,
};

type Observer = Box<dyn Fn(&Catalog) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Definitions {
    store: Store,
    catalog: Shared<watch::Sender<Arc<Catalog>>>,
    refreshing: Arc<Mutex<()>>,
    /// This node's edits take turns, so that only other nodes' can make one start over.
    editing: Arc<Mutex<()>>,
    observers: Arc<parking_lot::Mutex<Vec<Observer>>>,
}

/// A change to one namespace's definitions.
#[derive(Default)]
pub(crate) struct Edit {
    /// The namespace's own definition as it is to be, or nothing to delete it.
    pub tenant: Option<Option<NamespaceDefinition>>,
    /// Tokens as they are to be, or nothing to delete them.
    pub tokens: Vec<(Name, Option<TokenDefinition>)>,
    /// A worker as it is to be, or nothing to delete it.
    pub worker: Option<(Name, Option<Arc<Worker>>)>,
    pub queues: Vec<(Name, QueueDefinition)>,
    /// Secrets as they are to be, or nothing to delete them.
    pub secrets: Vec<(Name, Option<SealedSecret>)>,
    /// Connections as they are to be, or nothing to delete them.
    pub connections: Vec<(Name, Option<ConnectionDefinition>)>,
    pub require_drained: Vec<QueueId>,
    /// What the audit log calls the change to the worker, if that is no deploy or override.
    pub action: Option<&'static str>,
}

impl Edit {
    /// Refuses an edit that is beyond its actor's token or would leave the namespace's definitions at
    /// odds with each other, and has each queue that it drops keep its retention.
    pub fn complete(&mut self, namespace: &Name, before: &Namespace) -> Result<()> {
        access::check_edit(self, before)?;
        if let Some((_, Some(worker))) = &self.worker {
            self.connections.extend(connections::under_changed_worker(before, worker)?);
        }
        let (mut workers, mut queues) = before.parts();
        match self.worker.clone() {
            Some((name, Some(worker))) => _ = workers.insert(name, worker),
            Some((name, None)) => _ = workers.remove(&name),
            None => {}
        }
        queues.extend(self.queues.iter().cloned());
        let after = Namespace::new(namespace, workers, queues);
        for (name, queue) in before.queues.iter().filter(|(_, queue)| queue.is_declared()) {
            if let Some(dropped) = after.queues.get(name).filter(|queue| !queue.is_declared()) {
                self.queues.retain(|(other, _)| other != name);
                self.queues.push((
                    name.clone(),
                    QueueDefinition { last_retention: Some(queue.policy.retention), ..dropped.definition.clone() },
                ));
            }
        }
        after.check_death_notices()
    }

    fn into_change(self, namespace: &Name, catalog: &Catalog, effects: Effects) -> Result<change::Definitions> {
        let document =
            |kind, name: &Name, body| Document { kind, namespace: namespace.clone(), name: name.clone(), body };
        let (mut documents, mut removed_artifacts) = (Vec::new(), Vec::new());
        if let Some((name, worker)) = &self.worker {
            documents.push(document(
                Kind::Worker,
                name,
                worker.as_ref().map(|worker| encode(&worker.definition)).transpose()?,
            ));
            if worker.is_none() {
                removed_artifacts = catalog.files_only_of(namespace, name);
            }
        }
        if let Some(tenant) = &self.tenant {
            documents.push(document(Kind::Namespace, namespace, tenant.as_ref().map(encode).transpose()?));
        }
        for (name, token) in &self.tokens {
            documents.push(document(Kind::Token, name, token.as_ref().map(encode).transpose()?));
        }
        for (name, queue) in &self.queues {
            documents.push(document(Kind::Queue, name, Some(encode(queue)?)));
        }
        for (name, secret) in &self.secrets {
            documents.push(document(Kind::Secret, name, secret.as_ref().map(encode).transpose()?));
        }
        for (name, connection) in &self.connections {
            documents.push(document(Kind::Connection, name, connection.as_ref().map(encode).transpose()?));
        }
        Ok(change::Definitions {
            based_on: catalog.revision,
            documents,
            require_drained: self.require_drained,
            removed_artifacts,
            effects,
        })
    }
}

impl Definitions {
    pub async fn load(store: Store) -> Result<Self> {
        let namespaces = BTreeMap::from([(Name::default_namespace(), Arc::default())]);
        let catalog = Shared::new(watch::Sender::new(Arc::new(Catalog { namespaces, ..Catalog::default() })));
        let definitions =
            Self { store, catalog, refreshing: Arc::default(), editing: Arc::default(), observers: Arc::default() };
        definitions.refresh().await?;
        Ok(definitions)
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    /// Shows `observer` the present catalog, and each later one before anyone else sees it.
    /// That way no worker is ever known ahead of its secrets.
    pub async fn observe(&self, observer: impl Fn(&Catalog) + Send + Sync + 'static) {
        let _one_at_a_time = self.refreshing.lock().await;
        observer(&self.catalog.borrow());
        self.observers.lock().push(Box::new(observer));
    }

    /// The catalog as this node last heard of it.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    pub fn revision(&self) -> Revision {
        self.catalog.borrow().revision
    }

    /// A namespace as this node last heard of it.
    pub fn known(&self, namespace: &Name) -> Result<Arc<Namespace>> {
        self.catalog.borrow().namespace(namespace).cloned()
    }

    /// A namespace as the store has it now.
    pub async fn current(&self, namespace: &Name) -> Result<Arc<Namespace>> {
        self.refresh().await?.namespace(namespace).cloned()
    }

    /// Looks something up, and asks the store only if it is not found: another node may have
    /// defined it a moment ago.
    pub async fn find<T>(&self, namespace: &Name, look_up: impl Fn(&Namespace) -> Result<T>) -> Result<T> {
        match self.known(namespace).and_then(|known| look_up(&known)) {
            Ok(found) => Ok(found),
            Err(_) => look_up(&*Box::pin(self.current(namespace)).await?),
        }
    }

    /// Reads the documents that have changed.
    pub async fn refresh(&self) -> Result<Arc<Catalog>> {
        let known = self.catalog.borrow().clone();
        let (revision, documents) = self.store.documents_since(known.revision).await?;
        if revision == known.revision {
            return Ok(known);
        }
        let _one_at_a_time = self.refreshing.lock().await;
        // The documents cover everything up to `revision`, so they also fit a catalog in between.
        let known = self.catalog.borrow().clone();
        if revision <= known.revision {
            return Ok(known);
        }
        let mut by_namespace = BTreeMap::<Name, Vec<Document>>::new();
        for document in documents {
            by_namespace.entry(document.namespace.clone()).or_default().push(document);
        }
        let mut namespaces = known.namespaces.clone();
        for (name, documents) in by_namespace {
            let namespace = namespaces.entry(name.clone()).or_default();
            *namespace = Arc::new(self.updated(&name, namespace, documents).await?);
        }
        let catalog = Arc::new(Catalog { revision, namespaces });
        self.store.set_rules(catalog.rulebook());
        self.store.set_tenancy(crate::quotas::tenancy(&catalog));
        self.observers.lock().iter().for_each(|observer| observer(&catalog));
        self.catalog.send_replace(catalog.clone());
        Ok(catalog)
    }

    async fn updated(&self, namespace: &Name, before: &Namespace, documents: Vec<Document>) -> Result<Namespace> {
        let (mut workers, mut queues) = before.parts();
        let (mut secrets, mut connections) = (before.secrets.clone(), before.connections.clone());
        let (mut departed, mut tenant, mut tokens) =
            (before.departed.clone(), before.tenant.clone(), before.tokens.clone());
        for Document { kind, name, body, .. } in documents {
            match (kind, body) {
                (Kind::Worker, Some(body)) => {
                    let worker = self.read_worker(namespace.clone(), &name, decode(&name, &body)?).await?;
                    workers.insert(name, Arc::new(worker));
                }
                (Kind::Queue, Some(body)) => _ = queues.insert(name.clone(), decode(&name, &body)?),
                (Kind::Secret, Some(body)) => {
                    _ = Arc::make_mut(&mut secrets).insert(name.clone(), decode(&name, &body)?)
                }
                (Kind::Secret, None) => _ = Arc::make_mut(&mut secrets).remove(&name),
                (Kind::Connection, Some(body)) => {
                    let (namespace, definition) = (namespace.clone(), decode(&name, &body)?);
                    let connection = Arc::new(Connection { namespace, name: name.clone(), definition });
                    if connection.definition.is_deleted {
                        connections.remove(&name);
                        departed.insert(name, connection);
                    } else {
                        departed.remove(&name);
                        connections.insert(connection);
                    }
                }
                (Kind::Connection, None) => {
                    departed.remove(&name);
                    connections.remove(&name);
                }
                (Kind::Namespace, body) => tenant = body.map(|body| decode(&name, &body)).transpose()?,
                (Kind::Token, Some(body)) => _ = Arc::make_mut(&mut tokens).insert(name.clone(), decode(&name, &body)?),
                (Kind::Token, None) => _ = Arc::make_mut(&mut tokens).remove(&name),
                (Kind::Worker, None) => _ = workers.remove(&name),
                (Kind::Queue, None) => _ = queues.remove(&name),
            }
        }
        Ok(Namespace { tenant, tokens, secrets, connections, departed, ..Namespace::new(namespace, workers, queues) })
    }

    /// Reads the manifest of a definition's active version.
    pub async fn read_worker(&self, namespace: Name, name: &Name, definition: WorkerDefinition) -> Result<Worker> {
        let version: WorkerVersion =
            definition.active().cloned().ok_or_else(|| unreadable(name, "it has no active version"))?;
        let text = self.store.artifact(&version.manifest).await?;
        let text = str::from_utf8(&text).map_err(|error| unreadable(name, error))?;
        let manifest = Manifest::parse(text, Some(name)).map_err(|error| unreadable(name, error))?;
        Ok(Worker { namespace, definition, version, manifest })
    }

    /// Commits the edit that `decide` makes of the current definitions. If another node changes
    /// them first, `decide` is asked again.
    pub async fn edit<T, F>(&self, namespace: &Name, decide: impl Fn(Arc<Namespace>) -> F) -> Result<T>
    where
        F: Future<Output = Result<(Edit, T)>>,
    {
        self.edit_found(namespace, |catalog| catalog.namespace(namespace).cloned(), decide).await
    }

    /// Like [`Self::edit`], where a namespace that does not exist is given as an empty one.
    pub async fn edit_any<T, F>(&self, namespace: &Name, decide: impl Fn(Arc<Namespace>) -> F) -> Result<T>
    where
        F: Future<Output = Result<(Edit, T)>>,
    {
        let find = |catalog: &Catalog| Ok(catalog.namespaces.get(namespace).cloned().unwrap_or_default());
        self.edit_found(namespace, find, decide).await
    }

    async fn edit_found<T, F>(
        &self,
        namespace: &Name,
        find: impl Fn(&Catalog) -> Result<Arc<Namespace>>,
        decide: impl Fn(Arc<Namespace>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<(Edit, T)>>,
    {
        let _one_at_a_time = self.editing.lock().await;
        loop {
            let catalog = self.refresh().await?;
            let before = &find(&catalog)?;
            let (mut edit, answer) = decide(before.clone()).await?;
            edit.complete(namespace, before)?;
            let entries = audit::of_edit(&self.store, namespace, before, &edit);
            let change = edit.into_change(namespace, &catalog, entries.effects()?)?;
            // Nodes learn of a revision only by its documents.
            if change.documents.is_empty() {
                return Ok(answer);
            }
            match self.store.commit(Change::Define(Box::new(change))).await? {
                Ok(_) => {
                    entries.committed(&self.store);
                    // The change is made either way, and the chore that follows definitions tries again.
                    if let Err(error) = self.refresh().await {
                        tracing::warn!("cannot read back a change to definitions: {error}");
                    }
                    return Ok(answer);
                }
                Err(Refusal::StaleDefinitions) => {}
                Err(Refusal::NotDrained(queue, unfinished)) => {
                    return Err(not_drained(&before.queues_by_id[&queue].name, unfinished));
                }
                Err(other) => return Err(other.into()),
            }
        }
    }
}

pub(crate) fn not_drained(queue: &Name, unfinished: u64) -> Error {
    Error::Unfinished(format!(
        "this would leave queue \"{queue}\" with no consumer, and it has {unfinished} unfinished job(s); \
         let them end or cancel them first"
    ))
}

fn encode(definition: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(definition).map_err(|error| Error::Internal(error.to_string()))
}

fn decode<T: DeserializeOwned>(name: &Name, body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| unreadable(name, error))
}

fn unreadable(name: &Name, cause: impl std::fmt::Display) -> Error {
    Error::Internal(format!(
        "cannot read the stored definition of \"{name}\"; if a newer release wrote it, upgrade this node: {cause}"
    ))
}
