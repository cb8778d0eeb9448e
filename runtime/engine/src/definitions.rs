//! Keeps the catalog in step with the store's documents, and writes changes to them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{Mutex, watch};
use wharfie_model::{
    change::{self, Change, Refusal},
    definition::{Document, Kind, WorkerDefinition, WorkerVersion},
    id::QueueId,
    manifest::Manifest,
    name::Name,
};
use wharfie_store::Store;

use crate::{
    Error, Result,
    catalog::{Catalog, Namespace, Worker},
};

#[derive(Clone)]
pub(crate) struct Definitions {
    store: Store,
    catalog: watch::Sender<Arc<Catalog>>,
    refreshing: Arc<Mutex<()>>,
    /// This node's edits take turns, so that only other nodes' can make one start over.
    editing: Arc<Mutex<()>>,
}

/// A change to one namespace's definitions.
#[derive(Default)]
pub(crate) struct Edit {
    documents: Vec<(Kind, Name, Vec<u8>)>,
    pub require_drained: Vec<QueueId>,
}

impl Edit {
    pub fn put(&mut self, kind: Kind, name: &Name, definition: &impl Serialize) -> Result<()> {
        let body = serde_json::to_vec(definition).map_err(|error| Error::Internal(error.to_string()))?;
        self.documents.push((kind, name.clone(), body));
        Ok(())
    }
}

impl Definitions {
    pub async fn load(store: Store) -> Result<Self> {
        let namespaces = BTreeMap::from([(Name::default_namespace(), Arc::default())]);
        let catalog = watch::Sender::new(Arc::new(Catalog { namespaces, ..Catalog::default() }));
        let definitions = Self { store, catalog, refreshing: Arc::default(), editing: Arc::default() };
        definitions.refresh().await?;
        Ok(definitions)
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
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
            let namespace = namespaces.entry(name).or_default();
            *namespace = Arc::new(self.updated(namespace, documents).await?);
        }
        let catalog = Arc::new(Catalog { revision, namespaces });
        self.catalog.send_replace(catalog.clone());
        Ok(catalog)
    }

    async fn updated(&self, before: &Namespace, documents: Vec<Document>) -> Result<Namespace> {
        let mut workers = before.workers.clone();
        let mut queues: BTreeMap<_, _> =
            before.queues.iter().map(|(name, queue)| (name.clone(), queue.definition.clone())).collect();
        for Document { kind, namespace, name, body } in documents {
            match (kind, body) {
                (Kind::Worker, Some(body)) => {
                    let worker = self.read_worker(namespace, &name, decode(&name, &body)?).await?;
                    workers.insert(name, worker);
                }
                (Kind::Queue, Some(body)) => _ = queues.insert(name.clone(), decode(&name, &body)?),
                (Kind::Worker, None) => _ = workers.remove(&name),
                (Kind::Queue, None) => _ = queues.remove(&name),
            }
        }
        Ok(Namespace::new(workers, queues))
    }

    /// Reads the manifest of a definition's active version.
    pub async fn read_worker(&self, namespace: Name, name: &Name, definition: WorkerDefinition) -> Result<Arc<Worker>> {
        let version: WorkerVersion =
            definition.active().cloned().ok_or_else(|| unreadable(name, "it has no active version"))?;
        let text = self.store.artifact(&version.manifest).await?;
        let text = str::from_utf8(&text).map_err(|error| unreadable(name, error))?;
        let manifest = Manifest::parse(text, Some(name)).map_err(|error| unreadable(name, error))?;
        Ok(Arc::new(Worker { namespace, definition, version, manifest }))
    }

    /// Commits the edit that `decide` makes of the current definitions. If another node changes
    /// them first, `decide` is asked again.
    pub async fn edit<T, F>(&self, namespace: &Name, decide: impl Fn(Arc<Namespace>) -> F) -> Result<T>
    where
        F: Future<Output = Result<(Edit, T)>>,
    {
        let _one_at_a_time = self.editing.lock().await;
        loop {
            let catalog = self.refresh().await?;
            let before = catalog.namespace(namespace)?;
            let (Edit { documents, require_drained }, answer) = decide(before.clone()).await?;
            let documents = documents.into_iter().map(|(kind, name, body)| Document {
                kind,
                namespace: namespace.clone(),
                name,
                body: Some(body),
            });
            let change =
                change::Definitions { based_on: catalog.revision, documents: documents.collect(), require_drained };
            match self.store.commit(Change::Define(Box::new(change))).await? {
                Ok(()) => {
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
    Error::Conflict(format!(
        "this version drops queue \"{queue}\", which has {unfinished} unfinished job(s); \
         keep [queues.{queue}] in the manifest until they have ended"
    ))
}

fn decode<T: DeserializeOwned>(name: &Name, body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| unreadable(name, error))
}

fn unreadable(name: &Name, cause: impl std::fmt::Display) -> Error {
    Error::Internal(format!(
        "cannot read the stored definition of \"{name}\"; if a newer release wrote it, upgrade this node: {cause}"
    ))
}
