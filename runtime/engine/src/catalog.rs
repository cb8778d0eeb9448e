//! The workers, queues and secrets of one revision of the definitions, ready for look-up.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::discriminant,
    sync::Arc,
};

use foldhash::HashMap;
use wharfie_model::{
    connection::ConnectionDefinition,
    definition::{QueueDefinition, Revision, SealedSecret, WorkerDefinition, WorkerVersion},
    hindrance::{Consumer, Surroundings},
    id::QueueId,
    job::Job,
    manifest::Manifest,
    name::{Name, Scope, nearest},
    namespace::NamespaceDefinition,
    policy::{KeyRules, QueuePolicy, QueueRules, QueueSettings, Rulebook},
    quoted,
    secret::Template,
    time::Time,
    token::{Noun, TokenDefinition},
    upstream::Upstream,
    wait::Awaited,
};

use crate::{Error, Hold, Result, Roster, access, namespaces::Footprint};

/// Among more connections than this, a name that is unknown gets no spelling hint. Anyone can ask a hook for one.
const MOST_HINTED: usize = 200;

/// A worker, with its active version read.
#[derive(Debug)]
pub struct Worker {
    /// Its namespace.
    pub namespace: Name,
    /// Its versions.
    pub definition: WorkerDefinition,
    /// The active one.
    pub version: WorkerVersion,
    /// That version's manifest, which holds the worker's name. Its limits are within the namespace's ceilings.
    pub manifest: Manifest,
    /// Why it may not run.
    pub hold: Option<Hold>,
}

impl Worker {
    /// A worker as it is in a namespace with no ceilings.
    pub fn new(namespace: Name, definition: WorkerDefinition, version: WorkerVersion, manifest: Manifest) -> Self {
        Self { namespace, definition, version, manifest, hold: None }
    }

    /// Refuses a number that none of its versions has.
    pub(crate) fn check_has_version(&self, number: u32) -> Result<()> {
        if self.definition.version(number).is_some() {
            return Ok(());
        }
        let (name, versions) = (&self.manifest.name, &self.definition.versions);
        let [first, last] = [versions.first(), versions.last()].map(|version| version.map_or(0, |it| it.number));
        Err(Error::NotFound(format!(
            "worker \"{name}\" has no version {number}; pick one that it has, from {first} to {last}"
        )))
    }

    /// Every secret that it needs, with the operator's URLs in place of the manifest's.
    pub fn secrets(&self) -> BTreeSet<&Name> {
        let Manifest { upstreams, hooks, readable_secrets, .. } = &self.manifest;
        let templates = upstreams.iter().flat_map(|(name, upstream)| {
            let http = if let Upstream::Http(http) = upstream { Some(http) } else { None };
            let url = self.definition.upstream_urls.get(name).unwrap_or(upstream.url());
            http.into_iter().flat_map(|http| http.credentials()).chain([url])
        });
        let of_hooks = hooks.values().flat_map(|hook| hook.secrets());
        templates.flat_map(Template::secrets).chain(of_hooks).chain(readable_secrets).collect()
    }

    /// Those of its secrets that the namespace must have, since its connections do not each bring their own.
    pub fn shared_secrets(&self) -> impl Iterator<Item = &Name> {
        self.secrets().into_iter().filter(|name| !self.manifest.connections.secrets.contains(*name))
    }

    /// The config value that its guest sees. The operator's applies only while the manifest declares
    /// the key with the same type: otherwise it was meant for another version.
    pub fn config_value(&self, key: &str) -> Option<&serde_json::Value> {
        let declared = self.manifest.config.get(key)?;
        let chosen = self.definition.config.get(key).filter(|value| discriminant(*value) == discriminant(declared));
        Some(chosen.unwrap_or(declared))
    }

    /// The same for a job that may run as a `connection`, whose own value wins.
    pub fn config_value_as<'a>(
        &'a self,
        connection: Option<&'a Connection>,
        key: &str,
    ) -> Option<&'a serde_json::Value> {
        connection.and_then(|it| it.definition.config.get(key)).or_else(|| self.config_value(key))
    }

    /// All of the worker's own.
    pub fn config(&self) -> BTreeMap<&String, &serde_json::Value> {
        self.manifest.config.keys().filter_map(|key| Some((key, self.config_value(key)?))).collect()
    }
}

/// One configured use of a worker.
#[derive(Debug)]
pub struct Connection {
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
    /// What is stored of it.
    pub definition: ConnectionDefinition,
}

impl Connection {
    /// Where its state is.
    pub fn scope(&self) -> Scope {
        let (namespace, worker) = (self.namespace.clone(), self.definition.worker.clone());
        Scope { namespace, worker, connection: Some(self.name.clone()) }
    }

    /// Whether it was made after `job`, which is then the job of an earlier connection of its name.
    pub fn is_later_than(&self, job: &Job) -> bool {
        self.definition.created_at > job.created_at
    }

    /// What its parked jobs wait on.
    pub(crate) fn awaited(&self) -> Awaited {
        Awaited::Connection(self.definition.id, self.name.clone())
    }
}

/// A queue, with its consumer and the policy in force.
#[derive(Debug)]
pub struct Queue {
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
    /// Its id, and what the operator has set.
    pub definition: QueueDefinition,
    /// The worker that declares it.
    pub worker: Option<Arc<Worker>>,
    /// The overrides over the manifest over the defaults.
    pub policy: QueuePolicy,
    /// Why none of its jobs may start, a pause aside.
    pub hold: Option<Hold>,
}

impl Queue {
    pub(crate) fn new(
        namespace: Name,
        name: Name,
        definition: QueueDefinition,
        worker: Option<Arc<Worker>>,
        tenant: Option<&NamespaceDefinition>,
    ) -> Arc<Self> {
        let unset = QueueSettings::default();
        let declared = worker.as_ref().and_then(|worker| worker.manifest.queues.get(&name));
        let mut policy = QueuePolicy::of(definition.overrides.as_ref().unwrap_or(&unset), declared.unwrap_or(&unset));
        if let Some(retention) =
            definition.last_retention.filter(|_| worker.is_none() && definition.overrides.is_none())
        {
            policy.retention = retention;
        }
        let hold = tenant.and_then(Hold::on_all_of).or_else(|| worker.as_ref()?.hold.clone());
        Arc::new(Self { namespace, name, definition, worker, policy, hold })
    }

    /// What its jobs know it by.
    pub fn id(&self) -> QueueId {
        self.definition.id
    }

    /// The bridge that consumes it for its worker.
    pub fn bridge(&self) -> Option<&Name> {
        self.worker.as_ref()?.manifest.bridged_queues.get(&self.name)
    }

    /// The worker whose guest runs its jobs.
    pub fn guest(&self) -> Option<&Arc<Worker>> {
        self.worker.as_ref().filter(|_| self.bridge().is_none())
    }

    /// Whether it takes new jobs. A queue that a deploy dropped stays only for its finished ones.
    pub fn is_declared(&self) -> bool {
        self.worker.is_some() || self.definition.overrides.is_some()
    }

    /// What its definition alone says about why a job of its waits.
    pub(crate) fn surroundings(&self) -> Surroundings<'_> {
        let consumer = match (&self.worker, self.is_declared()) {
            (Some(worker), _) if let Some(cause) = worker.held_because() => Consumer::Absent(cause),
            _ if let Some(bridge) = self.bridge() => Consumer::Bridge(bridge.clone()),
            (Some(_), _) => Consumer::Worker,
            (None, true) => Consumer::Outside,
            (None, false) => {
                Consumer::Absent("its queue was dropped as it arrived; declare the queue again, or purge it".into())
            }
        };
        let (is_paused, is_suspended) = (self.definition.is_paused, self.hold == Some(Hold::Suspended));
        Surroundings { policy: &self.policy, is_paused, is_suspended, consumer, is_full: false }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    pub revision: Revision,
    pub namespaces: BTreeMap<Name, Arc<Namespace>>,
    /// Those that are being deleted. They exist only for what clears them away.
    pub leaving: BTreeMap<Name, Arc<Namespace>>,
}

impl Catalog {
    /// A namespace, even if it is being deleted.
    pub fn any(&self, name: &Name) -> Option<&Arc<Namespace>> {
        self.namespaces.get(name).or_else(|| self.leaving.get(name))
    }

    /// A namespace that is being deleted, and not a later one of its name.
    pub fn leaving(&self, name: &Name, created_at: Option<Time>) -> Option<&Arc<Namespace>> {
        self.leaving.get(name).filter(|known| known.created_at() == created_at)
    }

    /// The namespaces with a version that has this component or manifest.
    pub fn holders_of<'a>(&'a self, digest: &'a str) -> impl Iterator<Item = &'a Name> {
        let all = self.namespaces.iter().chain(&self.leaving);
        all.filter(move |(_, known)| known.versions().any(|version| version.has_file(digest))).map(|(name, _)| name)
    }

    /// The digests of the components and manifests that one worker has, and no other.
    pub fn files_only_of(&self, namespace: &Name, name: &Name) -> Vec<String> {
        let workers = self.namespaces.values().chain(self.leaving.values()).flat_map(|known| known.workers.values());
        let (own, others): (Vec<_>, Vec<_>) =
            workers.partition(|worker| worker.namespace == *namespace && worker.manifest.name == *name);
        let [own, others] = [own, others].map(|workers| {
            let versions = workers.into_iter().flat_map(|worker| &worker.definition.versions);
            versions.flat_map(|version| [&version.component, &version.manifest])
        });
        let mut files = BTreeSet::from_iter(own);
        others.for_each(|digest| _ = files.remove(digest));
        files.into_iter().cloned().collect()
    }

    pub fn rulebook(&self) -> Rulebook {
        let rules = self
            .namespaces
            .values()
            .flat_map(|known| known.queues.values().map(|queue| (queue.id(), known.rules(queue))));
        rules.collect()
    }

    pub fn namespace(&self, name: &Name) -> Result<&Arc<Namespace>> {
        self.namespaces.get(name).ok_or_else(|| no_namespace(name))
    }
}

/// A namespace's stored secrets. It is the same `Arc` until one of them changes.
pub(crate) type SealedSecrets = Arc<BTreeMap<Name, SealedSecret>>;

#[derive(Default)]
pub(crate) struct Namespace {
    /// Its status and ceilings. `default` has none.
    pub tenant: Option<Arc<NamespaceDefinition>>,
    /// It is the same `Arc` until one of them changes.
    pub tokens: Arc<BTreeMap<Name, Arc<TokenDefinition>>>,
    pub workers: BTreeMap<Name, Arc<Worker>>,
    pub queues: BTreeMap<Name, Arc<Queue>>,
    pub queues_by_id: HashMap<QueueId, Arc<Queue>>,
    pub secrets: SealedSecrets,
    pub connections: Roster,
    /// The deleted connections whose jobs and state are yet to be cleared away.
    pub departed: BTreeMap<Name, Arc<Connection>>,
    pub footprint: Footprint,
}

impl Namespace {
    /// Its workers and queues under `tenant`, with these put in or, where absent, taken out. Only the
    /// queues that this touches are made anew, so whatever follows a queue can tell a change by its address.
    pub fn with(
        &self,
        namespace: &Name,
        tenant: Option<Arc<NamespaceDefinition>>,
        workers: BTreeMap<Name, Option<Arc<Worker>>>,
        mut queues: BTreeMap<Name, Option<QueueDefinition>>,
    ) -> Self {
        let consumed =
            workers.values().flatten().flat_map(|it| it.manifest.queues.keys().map(move |queue| (queue, it)));
        let consumers: HashMap<&Name, &Arc<Worker>> = consumed.collect();
        let released =
            workers.keys().filter_map(|name| self.workers.get(name)).flat_map(|it| it.manifest.queues.keys());
        let under_new_ceilings = (tenant != self.tenant).then(|| self.queues.keys()).into_iter().flatten();
        let touched = consumers.keys().copied().chain(released).chain(under_new_ceilings);
        for queue in touched.filter_map(|name| self.queues.get(name)) {
            queues.entry(queue.name.clone()).or_insert_with(|| Some(queue.definition.clone()));
        }

        let (queues_by_id, all_workers) = (self.queues_by_id.clone(), self.workers.clone());
        let mut after =
            Self { tenant, workers: all_workers, queues: self.queues.clone(), queues_by_id, ..Self::default() };
        for (name, definition) in queues {
            let before = after.queues.remove(&name).and_then(|queue| after.queues_by_id.remove(&queue.id()));
            let Some(definition) = definition else { continue };
            let staying = before.and_then(|it| it.worker.clone()).filter(|it| !workers.contains_key(&it.manifest.name));
            let worker = consumers.get(&name).map(|worker| Arc::clone(worker)).or(staying);
            let queue = Queue::new(namespace.clone(), name.clone(), definition, worker, after.tenant.as_deref());
            after.queues_by_id.insert(queue.id(), queue.clone());
            after.queues.insert(name, queue);
        }
        for (name, worker) in workers {
            match worker {
                Some(worker) => after.workers.insert(name, worker),
                None => after.workers.remove(&name),
            };
        }
        after
    }

    /// What tells a tenant's from an earlier one of its name.
    pub fn created_at(&self) -> Option<Time> {
        self.tenant.as_ref().map(|tenant| tenant.created_at)
    }

    /// Every version of every worker.
    pub fn versions(&self) -> impl Iterator<Item = &WorkerVersion> {
        self.workers.values().flat_map(|worker| &worker.definition.versions)
    }

    /// A worker. Like the other look-ups by name, this gives and hints at only what the actor's token reaches.
    pub fn worker(&self, name: &str) -> Result<&Arc<Worker>> {
        access::check_reaches(Noun::Worker, name)?;
        let names = || self.reached_workers().map(|worker| &worker.manifest.name);
        let worker = self.workers.get(name).ok_or_else(|| not_found("worker", name, names(), "deploy it first"))?;
        access::check_reaches_worker(worker).map(|()| worker)
    }

    /// The workers that the actor's token reaches, by name.
    pub fn reached_workers(&self) -> impl Iterator<Item = &Arc<Worker>> {
        self.workers.values().filter(|worker| access::reaches_worker(worker))
    }

    /// The same of queues, declared or dropped.
    pub fn reached_queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.queues.values().filter(|queue| access::reaches(Noun::Queue, &queue.name))
    }

    /// The same of connections.
    pub fn reached_connections(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.connections.values().filter(|connection| access::is_in_reach(self, &connection.definition))
    }

    /// The queue with this id, if the actor's token reaches it.
    pub fn reached_queue(&self, id: QueueId) -> Option<&Arc<Queue>> {
        self.queues_by_id.get(&id).filter(|queue| access::reaches(Noun::Queue, &queue.name))
    }

    pub fn connection(&self, name: &str) -> Result<&Arc<Connection>> {
        self.connections.get(name).filter(|it| access::is_in_reach(self, &it.definition)).ok_or_else(|| {
            let candidates = (self.connections.count() <= MOST_HINTED).then(|| self.reached_connections());
            not_found("connection", name, candidates.into_iter().flatten().map(|it| &it.name), "create it first")
        })
    }

    /// A connection that must be one of `worker`'s.
    pub fn connection_of(&self, worker: &Name, name: &str) -> Result<&Arc<Connection>> {
        let connection = self.connection(name)?;
        if connection.definition.worker == *worker {
            return Ok(connection);
        }
        Err(Error::NotFound(format!(
            "connection \"{name}\" belongs to worker \"{}\", not \"{worker}\"; name one of that worker's connections",
            connection.definition.worker
        )))
    }

    pub fn connections_of<'a>(&'a self, worker: &'a Name) -> impl Iterator<Item = &'a Arc<Connection>> {
        self.connections.values().filter(move |connection| connection.definition.worker == *worker)
    }

    /// A queue, declared or dropped.
    pub fn queue(&self, name: &str) -> Result<&Arc<Queue>> {
        access::check_reaches(Noun::Queue, name)?;
        self.queues.get(name).ok_or_else(|| self.undeclared(name))
    }

    /// A queue that takes new jobs.
    pub fn declared_queue(&self, name: &str) -> Result<&Arc<Queue>> {
        access::check_reaches(Noun::Queue, name)?;
        self.queues.get(name).filter(|queue| queue.is_declared()).ok_or_else(|| self.undeclared(name))
    }

    fn rules(&self, queue: &Queue) -> QueueRules {
        let policy = &queue.policy;
        let told = policy.on_dead.as_ref().and_then(|name| self.queues.get(name));
        QueueRules {
            name: queue.name.clone(),
            keys: KeyRules { rate: policy.key_rate, is_held_by_failure: policy.hold_key },
            on_dead: told.map(|told| told.id()),
            has_shared_limit: policy.shared_limit().is_some(),
        }
    }

    /// Refuses definitions in which news of a death would go nowhere, or round and round.
    pub fn check_death_notices(&self) -> Result<()> {
        for queue in self.queues.values().filter(|queue| queue.is_declared()) {
            let Some(told) = &queue.policy.on_dead else { continue };
            let refuse = |cause: &str| {
                Error::Conflict(format!("queue \"{}\" tells queue \"{told}\" of its dead jobs, {cause}", queue.name))
            };
            if !self.queues.get(told).is_some_and(|told| told.is_declared()) {
                return Err(refuse("which would not be declared; declare that one, or change `on_dead`"));
            }
            let chain = std::iter::successors(Some(told), |name| self.queues.get(*name)?.policy.on_dead.as_ref());
            if chain.take(self.queues.len()).any(|name| *name == queue.name) {
                return Err(refuse("and would hear of theirs in turn; leave `on_dead` off one of them"));
            }
        }
        Ok(())
    }

    fn undeclared(&self, name: &str) -> Error {
        let declared = self.reached_queues().filter(|queue| queue.is_declared()).map(|queue| &queue.name);
        not_found(
            "queue",
            name,
            declared,
            "deploy a worker that consumes it, or declare it with a PUT of {} to its path",
        )
    }
}

pub(crate) fn no_namespace(name: &Name) -> Error {
    Error::NotFound(format!("there is no namespace \"{name}\"; check its name, or have the operator create it"))
}

/// Says that there is no such thing, with the nearest name that there is.
pub(crate) fn not_found<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a Name>, remedy: &str) -> Error {
    let hint = nearest(name, known.map(|name| &**name)).map(|near| format!("did you mean \"{near}\"? If not, "));
    Error::NotFound(format!("there is no {kind} {}; {}{remedy}", quoted(name), hint.unwrap_or_default()))
}
