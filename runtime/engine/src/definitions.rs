//! Keeps the catalog in step with the store's documents, and writes changes to them.

mod files;
mod reading;

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard, watch};
use wharfie_model::{
    change::{self, Change, Effects, Refusal},
    connection::ConnectionDefinition,
    definition::{Document, Kind, QueueDefinition, Revision, SealedSecret},
    id::QueueId,
    name::Name,
    namespace::{NamespaceDefinition, Status},
    shared::Shared,
    time::Time,
    token::TokenDefinition,
};
use wharfie_store::Store;

use crate::{
    Error, Result, access, audit,
    catalog::{Catalog, Namespace, Worker},
    connections, namespaces,
    shares::Turnstile,
};

type Observer = Box<dyn Fn(&Catalog) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Definitions {
    store: Store,
    catalog: Shared<watch::Sender<Arc<Catalog>>>,
    refreshing: Arc<Mutex<()>>,
    /// This node's edits take turns, so that only other nodes' can make one start over.
    editing: Arc<Mutex<()>>,
    /// Each namespace has one edit in line for that.
    editors: Turnstile,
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
    /// Dropped queues of which nothing is to be left.
    pub forgotten_queues: Vec<Name>,
    /// Files that were stored for a version that never came to be. They go unless another has them.
    pub abandoned_files: Vec<String>,
    /// What the audit log calls the change to the worker, if that is no deploy or override.
    pub action: Option<&'static str>,
}

impl Edit {
    /// Refuses an edit that is beyond its actor's token or would leave the namespace's definitions at
    /// odds with each other, and has each queue that it drops keep its retention.
    fn complete(&mut self, namespace: &Name, before: &Namespace) -> Result<()> {
        access::check_edit(self, before)?;
        if let Some((_, Some(worker))) = &self.worker {
            self.connections.extend(connections::under_changed_worker(before, worker)?);
        }
        let queues = self.queues.iter().map(|(name, queue)| (name.clone(), Some(queue.clone()))).collect();
        let after = before.with(namespace, before.tenant.clone(), self.worker.iter().cloned().collect(), queues);
        let undeclared = after.queues.iter().filter(|(_, queue)| !queue.is_declared());
        for (name, dropped) in undeclared {
            if let Some(queue) = before.queues.get(name).filter(|queue| queue.is_declared()) {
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
            let kept = worker.as_ref().map_or(&[][..], |worker| &worker.definition.versions);
            removed_artifacts = catalog.files_only_of(namespace, name);
            removed_artifacts.retain(|digest| !kept.iter().any(|version| version.has_file(digest)));
        }
        removed_artifacts.extend(self.abandoned_files.into_iter().filter(|it| catalog.holders_of(it).next().is_none()));
        documents.extend(self.forgotten_queues.iter().map(|name| document(Kind::Queue, name, None)));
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
            removed_queues: queue_ids(catalog, namespace, &self.forgotten_queues),
        })
    }
}

impl Definitions {
    pub async fn load(store: Store) -> Result<Self> {
        let namespaces = BTreeMap::from([(Name::default_namespace(), Arc::default())]);
        let catalog = Shared::new(watch::Sender::new(Arc::new(Catalog { namespaces, ..Catalog::default() })));
        let definitions = Self {
            store,
            catalog,
            refreshing: Arc::default(),
            editing: Arc::default(),
            editors: Turnstile::default(),
            observers: Arc::default(),
        };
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
        let mut failed_at = None;
        loop {
            match self.read_changes().await {
                // A later change may have removed a manifest between the reads of its document and of itself.
                Err(error) if files::may_be_missing_file(&error) => {
                    let revision = self.store.revision().await?;
                    if failed_at.replace(revision) == Some(revision) {
                        return Err(error);
                    }
                }
                read => return read,
            }
        }
    }

    async fn read_changes(&self) -> Result<Arc<Catalog>> {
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
        let has_missed_deletions = Revision::default() < known.revision && known.revision < revision.last_forgotten();
        let (revision, documents) =
            if has_missed_deletions { self.all_documents(&known).await? } else { (revision, documents) };

        let mut by_namespace = BTreeMap::<Name, Vec<Document>>::new();
        for document in documents {
            by_namespace.entry(document.namespace.clone()).or_default().push(document);
        }
        let (mut namespaces, mut leaving) = (known.namespaces.clone(), known.leaving.clone());
        for (name, documents) in by_namespace {
            let before = namespaces.remove(&name).or_else(|| leaving.remove(&name)).unwrap_or_default();
            let after = Arc::new(self.updated(&name, &before, documents).await?);
            match after.tenant.as_ref().map(|tenant| tenant.status) {
                Some(Status::Deleting) => _ = leaving.insert(name, after),
                None if !name.is_default() => {}
                _ => _ = namespaces.insert(name, after),
            }
        }
        let catalog = Arc::new(Catalog { revision, namespaces, leaving });
        self.store.set_rules(catalog.rulebook());
        self.store.set_tenancy(crate::quotas::tenancy(&catalog));
        self.observers.lock().iter().for_each(|observer| observer(&catalog));
        self.catalog.send_replace(catalog.clone());
        Ok(catalog)
    }

    /// Commits the edit that `decide` makes of the current definitions. If another node changes
    /// them first, `decide` is asked again.
    pub async fn edit<T, F>(&self, namespace: &Name, decide: impl Fn(Arc<Namespace>) -> F) -> Result<T>
    where
        F: Future<Output = Result<(Edit, T)>>,
    {
        self.edit_found(namespace, |catalog| catalog.namespace(namespace).cloned(), decide).await
    }

    /// Like [`Self::edit`], for a namespace that may be leaving. One that does not exist is given as an empty one.
    pub async fn edit_any<T, F>(&self, namespace: &Name, decide: impl Fn(Arc<Namespace>) -> F) -> Result<T>
    where
        F: Future<Output = Result<(Edit, T)>>,
    {
        let find = |catalog: &Catalog| Ok(catalog.any(namespace).cloned().unwrap_or_default());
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
        let _turn = self.turn_to_edit(namespace).await;
        loop {
            let catalog = self.refresh().await?;
            let before = &find(&catalog)?;
            let (mut edit, answer) = decide(before.clone()).await?;
            self.vet(namespace, before, &mut edit).await?;
            let entries = audit::of_edit(&self.store, namespace, before, &edit);
            let change = edit.into_change(namespace, &catalog, entries.effects()?)?;
            // Nodes learn of a revision only by its documents.
            if change.documents.is_empty() {
                return Ok(answer);
            }
            before.check_footprint(&change.documents)?;
            // A task of its own, so that a caller who hangs up cannot keep the change out of the server's log.
            let (this, before) = (self.clone(), before.clone());
            let committing = tokio::spawn(async move {
                let is_made = this.commit(change, &before).await?;
                if is_made {
                    entries.committed(&this.store);
                }
                Ok::<_, Error>(is_made)
            });
            if committing.await.map_err(Error::internal)?? {
                return Ok(answer);
            }
        }
    }

    /// Completes an edit, or refuses it.
    pub async fn vet(&self, namespace: &Name, before: &Namespace, edit: &mut Edit) -> Result<()> {
        edit.complete(namespace, before)?;
        namespaces::make_room(&self.store, before, edit).await
    }

    /// Deletes documents of a namespace that is leaving, with no regard for what is left. Gives false if
    /// the namespace is gone already.
    pub async fn forget(&self, namespace: &Name, created_at: Option<Time>, kind: Kind, names: &[Name]) -> Result<bool> {
        let _turn = self.turn_to_edit(namespace).await;
        let of_kind = |wanted: Kind| if kind == wanted { names } else { &[] };
        loop {
            let catalog = self.refresh().await?;
            let Some(before) = catalog.leaving(namespace, created_at) else { return Ok(false) };
            let deletion =
                |name: &Name| Document { kind, namespace: namespace.clone(), name: name.clone(), body: None };
            let files = of_kind(Kind::Worker).iter().flat_map(|name| catalog.files_only_of(namespace, name));
            let change = change::Definitions {
                based_on: catalog.revision,
                documents: names.iter().map(deletion).collect(),
                require_drained: Vec::new(),
                removed_artifacts: files.collect(),
                effects: Effects::default(),
                removed_queues: queue_ids(&catalog, namespace, of_kind(Kind::Queue)),
            };
            if self.commit(change, before).await? {
                return Ok(true);
            }
        }
    }

    async fn turn_to_edit(&self, namespace: &Name) -> (OwnedMutexGuard<()>, MutexGuard<'_, ()>) {
        (self.editors.turn(namespace).await, self.editing.lock().await)
    }

    /// Gives false if another node has changed the definitions first.
    async fn commit(&self, change: change::Definitions, before: &Namespace) -> Result<bool> {
        match self.store.commit(Change::Define(Box::new(change))).await? {
            Ok(_) => {
                // The change is made either way, and the chore that follows definitions tries again.
                if let Err(error) = self.refresh().await {
                    tracing::warn!("cannot read back a change to definitions: {error}");
                }
                Ok(true)
            }
            Err(Refusal::StaleDefinitions) => Ok(false),
            Err(Refusal::NotDrained(queue, unfinished)) => {
                Err(not_drained(&before.queues_by_id[&queue].name, unfinished))
            }
            Err(other) => Err(other.into()),
        }
    }
}

fn queue_ids(catalog: &Catalog, namespace: &Name, names: &[Name]) -> Vec<QueueId> {
    names.iter().filter_map(|name| Some(catalog.any(namespace)?.queues.get(name)?.id())).collect()
}

pub(crate) fn not_drained(queue: &Name, unfinished: u64) -> Error {
    Error::Unfinished(format!(
        "this would leave queue \"{queue}\" with no consumer, and it has {unfinished} unfinished job(s); \
         let them end or cancel them first"
    ))
}

fn encode(definition: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(definition).map_err(Error::internal)
}
