//! Gets ready jobs run.
//!
//! Each consumed queue has a feeder, which claims jobs onto a belt. Runners on the sandbox's
//! threads take jobs off the belt, and each sees one attempt at a time through to its commit.

mod attempt;
mod belt;
mod consent;
mod feeder;
mod host;
mod journal;
mod observation;
mod outside;
mod pauses;
mod placeholders;
mod recording;
mod rehearsal;
mod reply;
mod resident;
mod runner;
mod source;
mod steps;
mod turns;
mod unpaced;
mod versions;

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use tokio::{
    sync::{SetOnce, watch},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use wharfie_model::{id::QueueId, name::Name, shared::Shared};
use wharfie_sandbox::{Program, Sandbox};
use wharfie_store::Store;

pub use self::reply::{Replies, Reply, ReplyFailure};
pub(crate) use self::resident::World;
pub use self::{
    rehearsal::Rehearsal,
    source::{Seen, SourceHandler, SourceRun, Sources},
};
use self::{
    resident::{Resident, Residents},
    turns::Turns,
};
use crate::{
    catalog::{Catalog, Queue, Worker},
    definitions::Definitions,
    folders,
    intake::Intake,
    programs::Programs,
};

/// How long attempts that were stopped get to hand their jobs back.
const HAND_BACK_TIME: Duration = Duration::from_secs(3);

pub(crate) struct Dispatch {
    store: Store,
    sandbox: Sandbox,
    definitions: Definitions,
    programs: Programs,
    pub intake: Intake,
    pub world: Shared<World>,
    /// The workers that run here, or nothing for all.
    only_workers: Option<Vec<Name>>,
    residents: Shared<Residents>,
    turns: Turns,
    source_handler: SetOnce<Arc<dyn SourceHandler>>,
    tasks: TaskTracker,
    /// Nothing more is claimed.
    stopping: CancellationToken,
    /// Running attempts are stopped.
    out_of_time: CancellationToken,
}

/// A queue with the worker that is to run its jobs.
#[derive(Clone)]
struct Assignment {
    queue: Arc<Queue>,
    resident: Arc<Resident>,
}

/// An assignment whose program is loaded.
struct Consumer {
    assignment: Assignment,
    program: Program,
    /// Whether the queue is one of a connector's own.
    is_for_source: bool,
    /// The last revision of the catalog that was found to ask for this assignment.
    confirmed_at: AtomicI64,
    others: versions::Others<Self>,
}

impl Dispatch {
    pub fn start(
        store: Store,
        sandbox: Sandbox,
        definitions: Definitions,
        programs: Programs,
        world: World,
        only_workers: Option<Vec<Name>>,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        let (turns, tasks, out_of_time) = (Turns::new(store.clone()), TaskTracker::new(), CancellationToken::new());
        let dispatch = Arc::new(Self {
            intake: Intake::new(store.clone()),
            store,
            sandbox,
            definitions,
            programs,
            world: Shared::new(world),
            only_workers,
            residents: Shared::default(),
            turns,
            source_handler: SetOnce::new(),
            tasks,
            stopping,
            out_of_time,
        });
        dispatch.tasks.spawn(dispatch.clone().assign_queues());
        dispatch
    }

    /// Whether the operator has left `worker` to this node.
    pub fn is_given(&self, worker: &Worker) -> bool {
        self.only_workers.as_ref().is_none_or(|only| only.contains(&worker.manifest.name))
    }

    /// Says why this node does not run `worker`, if it does not.
    pub fn check_runs(&self, worker: &Worker) -> Result<(), String> {
        if let Some(cause) = worker.held_because() {
            return Err(cause);
        }
        if !self.is_given(worker) {
            return Err("this node does not run the worker; send its requests to one that does".into());
        }
        folders::granted(&self.world.mounts, &worker.manifest).map(drop)
    }

    /// Whether `namespace` runs as many attempts on this node as its ceiling allows.
    pub fn is_at_ceiling(&self, namespace: &Name) -> bool {
        self.residents.is_at_ceiling(namespace)
    }

    /// Waits for running attempts, once claiming has stopped.
    pub async fn drain(&self, grace: Duration) {
        self.tasks.close();
        if timeout(grace, self.tasks.wait()).await.is_err() {
            tracing::info!("handing back the jobs that are still running");
            self.out_of_time.cancel();
            _ = timeout(HAND_BACK_TIME, self.tasks.wait()).await;
        }
    }

    /// Keeps one feeder going for each queue that this node consumes. A feeder ends when its
    /// sender is dropped.
    async fn assign_queues(self: Arc<Self>) {
        let mut catalogs = self.definitions.subscribe();
        let mut feeders = HashMap::<QueueId, watch::Sender<Assignment>>::default();
        loop {
            let catalog: Arc<Catalog> = catalogs.borrow_and_update().clone();
            let mut before = std::mem::take(&mut feeders);
            let mut components = HashSet::default();
            for queue in catalog.namespaces.values().flat_map(|namespace| namespace.queues.values()) {
                let Some(worker) = queue.guest().filter(|it| it.hold.is_none() && self.is_given(it)) else { continue };
                let is_untouched = before.get(&queue.id()).is_some_and(|it| Arc::ptr_eq(&it.borrow().queue, queue));
                if !is_untouched && let Err(cause) = folders::granted(&self.world.mounts, &worker.manifest) {
                    tracing::error!(namespace = %worker.namespace, worker = %worker.manifest.name, queue = %queue.name, "its jobs do not run here: {cause}");
                    continue;
                }
                let candidate = worker.definition.rollout.and_then(|it| worker.definition.version(it.version));
                components.extend(candidate.into_iter().chain([&worker.version]).map(|it| it.component.as_str()));
                if is_untouched {
                    feeders.extend(before.remove_entry(&queue.id()));
                    continue;
                }
                let assignment =
                    Assignment { queue: queue.clone(), resident: self.residents.of(worker, &self.definitions) };
                let feeder = before.remove(&queue.id()).unwrap_or_else(|| {
                    let (sender, receiver) = watch::channel(assignment.clone());
                    self.tasks.spawn(feeder::feed(self.clone(), receiver));
                    sender
                });
                feeder.send_if_modified(|current| {
                    let is_changed = !current.is_same_as(queue);
                    *current = assignment;
                    is_changed
                });
                feeders.insert(queue.id(), feeder);
            }
            drop(before);
            self.residents.follow(&self.definitions, &self.sandbox);
            self.programs.retain(|digest| components.contains(digest));
            if !matches!(self.stopping.run_until_cancelled(catalogs.changed()).await, Some(Ok(()))) {
                return;
            }
        }
    }
}

impl Consumer {
    fn new(assignment: Assignment, program: Program) -> Arc<Self> {
        let is_for_source = assignment.resident.worker.manifest.stage_of(&assignment.queue.name).is_some();
        Arc::new(Self {
            assignment,
            program,
            is_for_source,
            confirmed_at: AtomicI64::new(-1),
            others: Default::default(),
        })
    }

    /// Whether the catalog still asks for this. It knows of a deploy or a pause sooner than the
    /// feeder does, and no job may start against one that has been answered.
    fn is_current(&self, definitions: &Definitions) -> bool {
        let (revision, queue) = (definitions.revision().0, &self.assignment.queue);
        if self.confirmed_at.load(Relaxed) != revision {
            let known = definitions.known(&queue.namespace);
            if !known.is_ok_and(|known| {
                known.queues_by_id.get(&queue.id()).is_some_and(|now| self.assignment.is_same_as(now))
            }) {
                return false;
            }
            self.confirmed_at.store(revision, Relaxed);
        }
        true
    }
}

impl Assignment {
    /// Whether `queue`, from another revision of the catalog, asks for the same as this does.
    fn is_same_as(&self, queue: &Queue) -> bool {
        self.queue.definition == queue.definition
            && queue.worker.as_ref().is_some_and(|worker| Arc::ptr_eq(worker, &self.resident.worker))
    }
}
