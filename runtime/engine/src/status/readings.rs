//! One look at all that metrics show. It takes four queries, however many queues there are.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::HashMap;
use wharfie_model::{
    id::QueueId, job::Counts, name::Name, namespace::NamespaceDefinition, quota::Held, status::Room, time::Time,
    usage::Traffic,
};
use wharfie_sandbox::machine;
use wharfie_store::{Commits, Node};

use super::{chosen, in_time};
use crate::{
    Engine, Health, Queue, Result,
    usage::{Owner, WorkerTotals},
};

/// What this node has counted since it started, and what the store holds.
pub struct Readings {
    /// When they were taken.
    pub at: Time,
    /// By name.
    pub namespaces: Vec<NamespaceReadings>,
    /// Absent if one namespace was asked for.
    pub node: Option<NodeReadings>,
}

/// One namespace's.
pub struct NamespaceReadings {
    /// Its name.
    pub name: Name,
    /// Its status and ceilings, unless it is `default`.
    pub tenant: Option<Arc<NamespaceDefinition>>,
    /// What counts against those.
    pub held: Option<Held>,
    /// Its queues, less those that were dropped and hold nothing.
    pub queues: Vec<QueueReadings>,
    /// The workers that have run here. The queues that no worker declares share the one with no name.
    pub workers: BTreeMap<Option<Name>, WorkerTotals>,
    /// The hooks that have refused or failed a request here.
    pub hooks: Vec<HookCounts>,
}

/// One queue's. What the store must tell is absent while it is away.
pub struct QueueReadings {
    /// The queue.
    pub queue: Arc<Queue>,
    /// The jobs that this node has added and ended.
    pub traffic: Traffic,
    /// Its jobs, by state.
    pub counts: Option<Counts>,
    /// How long its oldest ready job has been due; zero if it has none.
    pub oldest_ready: Option<Duration>,
}

/// What one hook has refused and failed at on this node.
pub struct HookCounts {
    /// Its worker.
    pub worker: Name,
    /// Its name.
    pub hook: Name,
    /// The requests that it refused.
    pub refused: u64,
    /// Those that failed.
    pub failed: u64,
}

/// The node's own.
pub struct NodeReadings {
    /// Every node, unless the database is away.
    pub nodes: Option<Vec<Node>>,
    /// Whether the database takes new work.
    pub has_room: bool,
    /// How its commits have gone.
    pub commits: Commits,
    /// The data folder's disk.
    pub disk: Option<Room>,
    /// The machine's memory, or its control group's.
    pub memory: Option<Room>,
    /// The bytes of memory that the process holds.
    pub resident: Option<u64>,
    /// The parts of its bridges.
    pub bridges: Vec<Health>,
}

struct Stored {
    counts: HashMap<QueueId, Counts>,
    oldest_ready: HashMap<QueueId, Time>,
    held: BTreeMap<Name, Held>,
    nodes: Vec<Node>,
}

impl Engine {
    /// The readings of one namespace, or with none of all and of the node.
    pub async fn readings(&self, only: Option<&Name>) -> Result<Readings> {
        let catalog = self.jobs.definitions.catalog();
        let namespaces = chosen(&catalog, only)?;
        let queues = Vec::from_iter(namespaces.iter().flat_map(|(_, known)| known.queues_by_id.keys().copied()));
        let read = async {
            Ok(Stored {
                counts: self.store.counts(&queues).await?,
                oldest_ready: self.store.oldest_ready(&queues).await?,
                held: self.held_by(&namespaces).await?,
                nodes: self.store.nodes().await?,
            })
        };
        let (stored, has_room) = tokio::join!(in_time(read), self.has_room());
        let (mut stored, mut hooks, at) = (stored.ok(), self.hooks.counts(), self.store.now());
        self.usage.gather();
        let namespaces = namespaces.into_iter().map(|(name, known)| {
            let mut totals = self.usage.totals(&Owner::of(name, known));
            // What was counted may outlast its worker by a moment.
            totals.workers.retain(|worker, _| worker.as_ref().is_none_or(|it| known.workers.contains_key(it)));
            let mut hooks = hooks.remove(name).unwrap_or_default();
            hooks.retain(|it| known.workers.get(&it.worker).is_some_and(|of| of.manifest.hooks.contains_key(&it.hook)));
            let queues = known.queues.values().filter_map(|queue| {
                let id = queue.id();
                let counts = stored.as_mut().and_then(|stored| stored.counts.remove(&id));
                let age = |stored: &Stored| stored.oldest_ready.get(&id).map_or(Duration::ZERO, |due| at.since(*due));
                let is_shown = queue.is_declared() || counts.iter().flatten().any(|(_, count)| *count > 0);
                let (traffic, oldest_ready) = (totals.queues.get(&id).copied(), stored.as_ref().map(age));
                is_shown.then(|| QueueReadings {
                    queue: queue.clone(),
                    traffic: traffic.unwrap_or_default(),
                    counts,
                    oldest_ready,
                })
            });
            NamespaceReadings {
                queues: queues.collect(),
                name: name.clone(),
                tenant: known.tenant.clone(),
                held: known
                    .tenant
                    .as_ref()
                    .and(stored.as_ref())
                    .map(|it| it.held.get(name).copied().unwrap_or_default()),
                workers: totals.workers,
                hooks,
            }
        });
        let namespaces = namespaces.collect();
        let node = only.is_none().then(|| NodeReadings {
            nodes: stored.map(|stored| stored.nodes),
            has_room,
            commits: self.store.commits(),
            disk: machine::disk(&self.monitor.data),
            memory: machine::free_memory(),
            resident: machine::resident(),
            bridges: self.bridges.health.all(),
        });
        Ok(Readings { at, namespaces, node })
    }
}
