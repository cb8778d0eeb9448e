//! The workers and queues of one revision of the definitions, ready for look-up.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use wharfie_model::{
    definition::{QueueDefinition, Revision, WorkerDefinition, WorkerVersion},
    id::QueueId,
    manifest::Manifest,
    name::{Name, nearest},
    policy::{QueuePolicy, QueueSettings},
    quoted,
};

use crate::{Error, Result};

/// A worker, with its active version read.
#[derive(Debug)]
pub struct Worker {
    /// Its namespace.
    pub namespace: Name,
    /// Its versions.
    pub definition: WorkerDefinition,
    /// The active one.
    pub version: WorkerVersion,
    /// That version's manifest, which holds the worker's name.
    pub manifest: Manifest,
}

/// A queue, with its consumer and the policy in force.
#[derive(Debug)]
pub struct Queue {
    /// Its name.
    pub name: Name,
    /// Its id, and what the operator has set.
    pub definition: QueueDefinition,
    /// The worker that consumes it.
    pub worker: Option<Arc<Worker>>,
    /// The overrides over the manifest over the defaults.
    pub policy: QueuePolicy,
}

impl Queue {
    pub(crate) fn new(name: Name, definition: QueueDefinition, worker: Option<Arc<Worker>>) -> Arc<Self> {
        let unset = QueueSettings::default();
        let declared = worker.as_ref().and_then(|worker| worker.manifest.queues.get(&name));
        let policy = QueuePolicy::of(definition.overrides.as_ref().unwrap_or(&unset), declared.unwrap_or(&unset));
        Arc::new(Self { name, definition, worker, policy })
    }

    /// What its jobs know it by.
    pub fn id(&self) -> QueueId {
        self.definition.id
    }

    /// Whether it takes new jobs. A queue that a deploy dropped stays only for its finished ones.
    pub fn is_declared(&self) -> bool {
        self.worker.is_some() || self.definition.overrides.is_some()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    pub revision: Revision,
    pub namespaces: BTreeMap<Name, Arc<Namespace>>,
}

impl Catalog {
    pub fn namespace(&self, name: &Name) -> Result<&Arc<Namespace>> {
        self.namespaces.get(name).ok_or_else(|| {
            Error::NotFound(format!("there is no namespace \"{name}\"; leave the namespace out to use \"default\""))
        })
    }
}

#[derive(Default)]
pub(crate) struct Namespace {
    pub workers: BTreeMap<Name, Arc<Worker>>,
    pub queues: BTreeMap<Name, Arc<Queue>>,
    pub queues_by_id: HashMap<QueueId, Arc<Queue>>,
}

impl Namespace {
    pub fn new(workers: BTreeMap<Name, Arc<Worker>>, queues: BTreeMap<Name, QueueDefinition>) -> Self {
        let consumed =
            workers.values().flat_map(|worker| worker.manifest.queues.keys().map(move |queue| (queue, worker)));
        let consumers: HashMap<&Name, &Arc<Worker>> = consumed.collect();
        let queues = queues.into_iter().map(|(name, definition)| {
            let worker = consumers.get(&name).map(|worker| Arc::clone(worker));
            (name.clone(), Queue::new(name, definition, worker))
        });
        let queues: BTreeMap<Name, Arc<Queue>> = queues.collect();
        let queues_by_id = queues.values().map(|queue| (queue.id(), queue.clone())).collect();
        Self { workers, queues, queues_by_id }
    }

    pub fn worker(&self, name: &str) -> Result<&Arc<Worker>> {
        self.workers.get(name).ok_or_else(|| not_found("worker", name, self.workers.keys(), "deploy it first"))
    }

    /// A queue, declared or dropped.
    pub fn queue(&self, name: &str) -> Result<&Arc<Queue>> {
        self.queues.get(name).ok_or_else(|| self.undeclared(name))
    }

    /// A queue that takes new jobs.
    pub fn declared_queue(&self, name: &str) -> Result<&Arc<Queue>> {
        self.queues.get(name).filter(|queue| queue.is_declared()).ok_or_else(|| self.undeclared(name))
    }

    fn undeclared(&self, name: &str) -> Error {
        let declared = self.queues.values().filter(|queue| queue.is_declared()).map(|queue| &queue.name);
        not_found(
            "queue",
            name,
            declared,
            "deploy a worker that consumes it, or declare it with a PUT of {} to its path",
        )
    }
}

/// Says that there is no such thing, with the nearest name that there is.
pub(crate) fn not_found<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a Name>, remedy: &str) -> Error {
    let hint = nearest(name, known.map(|name| &**name)).map(|near| format!("did you mean \"{near}\"? If not, "));
    Error::NotFound(format!("there is no {kind} {}; {}{remedy}", quoted(name), hint.unwrap_or_default()))
}
