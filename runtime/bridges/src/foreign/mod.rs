//! The loop that fetches another system's tasks, runs each as an ordinary job, and reports its end.
//!
//! A protocol supplies a [`Source`] for each server, and [`Plan`]s for each worker. A fetched task
//! commits as a relayed job together with a record, which stands until its result is delivered.

pub(crate) mod carried;
mod follow;
mod poll;
mod records;
pub(crate) mod section;
mod slots;

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use wharfie_engine::{Engine, RelayEnd, Worker};
use wharfie_model::{
    job::{Body, Headers},
    name::{Name, Scope},
    policy::{Backoff, Jitter, RetryPolicy},
    relay::{Checkpoint, Relay},
    time::{Period, Time},
};

use self::{records::Spent, slots::Slots};

/// The waits between tries of something that failed.
const AFTER_ERRORS: RetryPolicy = RetryPolicy {
    attempts: u32::MAX,
    delay: Period(Duration::from_millis(100)),
    backoff: Backoff::Exponential,
    max_delay: Period::seconds(15),
    jitter: true,
};
const PANICKED: &str = "Wharfie hit an internal fault, and is trying again; its log has the details";

/// One server that hands out tasks. Each error is a reason for people, and holds no secret.
pub(crate) trait Source: Send + Sync + 'static {
    /// Which tasks to ask for.
    type Kind: PartialEq + Send + Sync + 'static;
    /// What it takes to speak of a task later. It is stored.
    type Ticket: Serialize + DeserializeOwned + Send + Sync + 'static;

    /// Takes up to `most` tasks. The server may hold the request for `wait` while it has none.
    fn fetch(
        &self,
        kind: &Self::Kind,
        most: usize,
        wait: Duration,
    ) -> impl Future<Output = Result<Batch<Self::Ticket>, String>> + Send;

    /// Renews the lease on a task.
    fn extend(&self, ticket: &Self::Ticket) -> impl Future<Output = Result<(), Undelivered>> + Send;

    /// Tells of a task's end, and gives what the health board counts that as. If `is_repeat`, the server
    /// may have been told already.
    fn report(
        &self,
        ticket: &Self::Ticket,
        end: &RelayEnd,
        is_repeat: bool,
        now: Time,
    ) -> impl Future<Output = Result<&'static str, Undelivered>> + Send;

    /// What the health board calls a task.
    fn title(ticket: &Self::Ticket) -> String;
}

/// What one fetch gave.
pub(crate) struct Batch<T> {
    pub tasks: Vec<Fetched<T>>,
    /// Why some of the answer could not be used.
    pub trouble: Option<String>,
}

impl<T> FromIterator<Result<Fetched<T>, String>> for Batch<T> {
    fn from_iter<I: IntoIterator<Item = Result<Fetched<T>, String>>>(members: I) -> Self {
        let mut trouble = None;
        let tasks = members.into_iter().filter_map(|member| member.map_err(|cause| trouble = Some(cause)).ok());
        Self { tasks: tasks.collect(), trouble }
    }
}

pub(crate) struct Fetched<T> {
    pub ticket: T,
    /// How long the server waits for a sign of life.
    pub lease: Option<Duration>,
    /// What to run, or why the task can never be run.
    pub work: Result<Work, String>,
}

pub(crate) struct Work {
    pub payload: Body,
    pub headers: Headers,
    pub relay: Relay,
    pub checkpoint: Option<Checkpoint>,
}

/// Why a server did not take a message.
pub(crate) enum Undelivered {
    /// It may later.
    ForNow(String),
    /// It never will.
    ForGood(String),
}

/// What one worker asks for.
#[derive(PartialEq)]
pub(crate) struct Plan<K> {
    pub server: Name,
    /// Tells it from the worker's other plans. Each has a poller and slots of its own.
    pub group: String,
    /// Tasks at once on this node, over all bindings.
    pub concurrency: usize,
    /// The waits between fetches that find nothing.
    pub while_idle: RetryPolicy,
    pub bindings: Vec<Binding<K>>,
}

/// Tasks of one kind, and the queue that they join.
#[derive(PartialEq)]
pub(crate) struct Binding<K> {
    /// What health reports call it.
    pub title: String,
    pub kind: K,
    pub queue: Name,
    /// The highest is served first, and those with none last.
    pub priority: Option<i32>,
}

/// Whose plan a task was fetched for. It is stored with the task.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Owner {
    namespace: Name,
    worker: Name,
    group: String,
}

/// One bridge's loop, on one node.
pub(crate) struct Foreign<S> {
    engine: Engine,
    bridge: &'static str,
    scope: Scope,
    servers: BTreeMap<Name, Arc<Server<S>>>,
    /// They outlive deploys, as tasks do.
    slots: Mutex<BTreeMap<Owner, Arc<Slots>>>,
    spent: Spent,
    tasks: TaskTracker,
}

struct Server<S> {
    name: Name,
    source: S,
    /// Whether the last result or lease that was sent to it failed.
    is_troubled: AtomicBool,
}

impl<S: Source> Foreign<S> {
    pub fn new(engine: Engine, bridge: &'static str, sources: impl IntoIterator<Item = (Name, S)>) -> Arc<Self> {
        let servers = sources.into_iter().map(|(name, source)| {
            (name.clone(), Arc::new(Server { name, source, is_troubled: AtomicBool::new(false) }))
        });
        Arc::new(Self {
            engine,
            bridge,
            scope: Scope::of_server(Name::default_namespace(), &format!("{bridge}.tasks")),
            servers: servers.collect(),
            slots: Mutex::default(),
            spent: Spent::default(),
            tasks: TaskTracker::new(),
        })
    }

    /// Works until the node stops and every result is delivered. `plans_of` says what a worker asks for.
    pub async fn run(self: &Arc<Self>, plans_of: impl Fn(&Worker) -> Vec<Plan<S::Kind>>) {
        let work = async {
            let stopping = self.engine.bridges.stopping();
            stopping
                .run_until_cancelled(async { tokio::join!(self.follow_deploys(plans_of), self.keep_adopting()) })
                .await;
            self.tasks.close();
            self.tasks.wait().await;
        };
        tokio::select! {
            () = work => self.remove_spent().await,
            () = self.keep_removing_spent() => {}
        }
    }

    /// Keeps one poller going for each plan. A poller ends when its sender is dropped.
    async fn follow_deploys(self: &Arc<Self>, plans_of: impl Fn(&Worker) -> Vec<Plan<S::Kind>>) {
        let mut pollers = BTreeMap::<Owner, watch::Sender<Arc<Plan<S::Kind>>>>::new();
        let mut changes = pin!(self.engine.bridges.definition_changes());
        while changes.next().await.is_some() {
            let mut before = std::mem::take(&mut pollers);
            for worker in self.engine.bridges.workers_of(self.bridge) {
                for plan in plans_of(&worker).into_iter().map(Arc::new) {
                    let (namespace, group) = (worker.namespace.clone(), plan.group.clone());
                    let key = Owner { namespace, worker: worker.manifest.name.clone(), group };
                    let poller = before.remove(&key).unwrap_or_else(|| {
                        let (sender, plans) = watch::channel(plan.clone());
                        self.tasks.spawn(poll::keep_polling(self.clone(), key.clone(), plans));
                        sender
                    });
                    // Even an unchanged plan is sent, since a queue may have been resumed.
                    poller.send_replace(plan);
                    pollers.insert(key, poller);
                }
            }
        }
    }

    fn slots_of(&self, owner: &Owner) -> Arc<Slots> {
        self.slots.lock().entry(owner.clone()).or_default().clone()
    }

    fn note_activity(&self, part: &str, kind: &'static str, count: usize, detail: String) {
        self.engine.bridges.health.record(self.bridge, part, kind, count, detail);
    }

    fn note_health(&self, part: &str, trouble: Option<String>) {
        self.engine.bridges.health.report(self.bridge, part, trouble);
    }
}

pub(crate) fn pause_after_errors(errors: u32) -> Duration {
    AFTER_ERRORS.delay_after(errors, Jitter(rand::random()))
}

fn no_such_server(server: &Name) -> String {
    format!("this node's settings have no server \"{server}\"; add it, and restart the node")
}
