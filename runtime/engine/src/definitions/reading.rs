//! Turns the documents that have changed into a namespace of the catalog.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::de::DeserializeOwned;
use wharfie_model::{
    definition::{Document, Kind, Revision, WorkerDefinition, WorkerVersion},
    manifest::Manifest,
    name::Name,
};

use super::Definitions;
use crate::{
    Error, Result,
    catalog::{Catalog, Connection, Namespace, Worker},
};

impl Definitions {
    /// Every document, and a deletion for each that `known` has and the store no longer tells of.
    pub(super) async fn all_documents(&self, known: &Catalog) -> Result<(Revision, Vec<Document>)> {
        let (revision, mut documents) = self.store.documents_since(Revision::default()).await?;
        let stored = BTreeSet::from_iter(documents.iter().map(|it| (it.kind, it.namespace.clone(), it.name.clone())));
        for (namespace, known) in known.namespaces.iter().chain(&known.leaving) {
            let connections = known.connections.values().chain(known.departed.values()).map(|it| &it.name);
            let names = (known.workers.keys().map(|name| (Kind::Worker, name)))
                .chain(known.queues.keys().map(|name| (Kind::Queue, name)))
                .chain(known.secrets.keys().map(|name| (Kind::Secret, name)))
                .chain(known.tokens.keys().map(|name| (Kind::Token, name)))
                .chain(connections.map(|name| (Kind::Connection, name)))
                .chain(known.tenant.as_ref().map(|_| (Kind::Namespace, namespace)));
            let gone =
                names.map(|(kind, name)| (kind, namespace.clone(), name.clone())).filter(|it| !stored.contains(it));
            documents.extend(gone.map(|(kind, namespace, name)| Document { kind, namespace, name, body: None }));
        }
        Ok((revision, documents))
    }

    pub(super) async fn updated(
        &self,
        namespace: &Name,
        before: &Namespace,
        documents: Vec<Document>,
    ) -> Result<Namespace> {
        let (mut workers, mut queues) = (BTreeMap::new(), BTreeMap::new());
        let (mut secrets, mut connections) = (before.secrets.clone(), before.connections.clone());
        let (mut departed, mut tenant, mut tokens) =
            (before.departed.clone(), before.tenant.clone(), before.tokens.clone());
        let is_tenant = !namespace.is_default();
        let footprint = if is_tenant { before.footprint.with(&documents) } else { Default::default() };
        let mut redefined = BTreeMap::new();
        for Document { kind, name, body, .. } in documents {
            match (kind, body) {
                (Kind::Worker, Some(body)) => _ = redefined.insert(name.clone(), decode(&name, &body)?),
                (Kind::Queue, body) => {
                    _ = queues.insert(name.clone(), body.map(|body| decode(&name, &body)).transpose()?)
                }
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
                (Kind::Worker, None) => _ = workers.insert(name, None),
            }
        }
        // Whatever follows a worker tells a change by its address, so new ceilings make new workers.
        if tenant != before.tenant {
            for (name, worker) in before.workers.iter().filter(|(name, _)| !workers.contains_key(*name)) {
                redefined.entry(name.clone()).or_insert_with(|| worker.definition.clone());
            }
        }
        for worker in self.read_workers(namespace, redefined, before).await? {
            workers.insert(worker.manifest.name.clone(), Some(Arc::new(worker.under(tenant.as_deref()))));
        }
        let rest = before.with(namespace, tenant, workers, queues);
        Ok(Namespace { tokens, secrets, connections, departed, footprint, ..rest })
    }

    /// Reads the active manifests in one go, but for those that the workers had `before`.
    async fn read_workers(
        &self,
        namespace: &Name,
        definitions: BTreeMap<Name, WorkerDefinition>,
        before: &Namespace,
    ) -> Result<Vec<Worker>> {
        let (mut workers, mut unread) = (Vec::new(), Vec::new());
        let worker = |definition, version, manifest| Worker::new(namespace.clone(), definition, version, manifest);
        for (name, definition) in definitions {
            let version: WorkerVersion =
                definition.active().cloned().ok_or_else(|| unreadable(&name, "it has no active version"))?;
            match before.workers.get(&name).filter(|known| known.version.manifest == version.manifest) {
                Some(known) => workers.push(worker(definition, version, known.manifest.clone())),
                None => unread.push((name, definition, version)),
            }
        }
        let digests = Vec::from_iter(unread.iter().map(|(_, _, version)| version.manifest.as_str()));
        let texts = self.store.artifacts(&digests).await?;
        for ((name, definition, version), text) in unread.into_iter().zip(texts) {
            let text = str::from_utf8(&text).map_err(|error| unreadable(&name, error))?;
            let manifest = Manifest::parse(text, Some(&name)).map_err(|error| unreadable(&name, error))?;
            workers.push(worker(definition, version, manifest));
        }
        Ok(workers)
    }

    /// The worker that `definition` makes under its namespace's ceilings. It may have another version
    /// active than the catalog's, which is refused if it asks for a folder that is now forbidden.
    pub async fn read_worker(&self, namespace: Name, name: &Name, definition: WorkerDefinition) -> Result<Worker> {
        let known = self.known(&namespace)?;
        let manifest = definition.active().map(|version| version.manifest.clone()).unwrap_or_default();
        let mut read = match self.read_workers(&namespace, BTreeMap::from([(name.clone(), definition)]), &known).await {
            Ok(read) => read,
            Err(error) => return Err(self.blame_deletion(&manifest, error).await),
        };
        let worker = read.pop().ok_or_else(|| unreadable(name, "its manifest is missing"))?;
        if let Some(tenant) = &known.tenant {
            worker.manifest.check_folders_under(&tenant.ceilings).map_err(Error::Forbidden)?;
        }
        Ok(worker.under(known.tenant.as_deref()))
    }
}

fn decode<T: DeserializeOwned>(name: &Name, body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| unreadable(name, error))
}

fn unreadable(name: &Name, cause: impl std::fmt::Display) -> Error {
    Error::Internal(format!(
        "cannot read the stored definition of \"{name}\"; if a newer release wrote it, upgrade this node: {cause}"
    ))
}
