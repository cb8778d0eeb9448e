//! RabbitMQ: subscriptions that turn messages into jobs, and queues whose jobs are published.
//!
//! Each has a connection of its own, so that a broker that blocks publishers holds up no subscription.

mod broker;
mod frames;
mod message;
mod publisher;
mod section;
mod socket;
mod subscription;
mod window;

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use async_trait::async_trait;
use futures_util::StreamExt;
use tokio::task::JoinHandle;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use wharfie_engine::{Engine, Worker};
use wharfie_model::{change::Effects, id::QueueId, name::Name};

pub use self::broker::Broker;
use self::{
    broker::Brokers,
    publisher::Publisher,
    section::{Planner, Source},
    subscription::Subscription,
};
use crate::{Bridge, Footing, consume::consume_declared, part::Parts};

const BRIDGE: &str = "amqp";

/// Runs the subscriptions and publishers that manifests declare, on the brokers that the operator names.
pub struct Amqp {
    engine: Engine,
    brokers: Brokers,
    planner: Arc<Planner>,
    parts: Parts,
}

/// A subscription's task, which winds down when its guard is dropped.
struct Subscribed {
    source: Source,
    /// Its queue's id, which is new if the worker was deleted and deployed again, and whether that is paused.
    feeds: (QueueId, bool),
    task: JoinHandle<()>,
    _guard: DropGuard,
}

impl Amqp {
    /// Also lets manifests have a `[bridges.amqp]` section.
    pub fn new(Footing { engine, .. }: &Footing, brokers: BTreeMap<Name, Broker>) -> Self {
        let planner = Arc::new(Planner { bridges: engine.bridges.clone(), brokers: brokers.keys().cloned().collect() });
        let judge = planner.clone();
        engine.bridges.register(BRIDGE, Box::new(move |worker| judge.check(worker)));
        let judge = planner.clone();
        engine.bridges.open_to_tenants(BRIDGE, Box::new(move |worker| judge.claims(worker)));
        let parts = Parts::new(BRIDGE, engine.bridges.health.clone());
        Self { engine: engine.clone(), brokers: Brokers::new(brokers), planner, parts }
    }

    /// Keeps a task going for each subscription, and replaces it when its section or its queue changes.
    async fn follow_deploys(&self, tasks: &TaskTracker) {
        let mut subscribed = BTreeMap::<String, Subscribed>::new();
        let mut changes = pin!(self.engine.bridges.definition_changes());
        while changes.next().await.is_some() {
            let mut before = std::mem::take(&mut subscribed);
            for worker in self.engine.bridges.workers_of(BRIDGE) {
                for source in self.planner.plan(&worker).sources {
                    // Only a later deploy can have taken the queue away, and that brings another round.
                    let Ok(queue) = self.engine.jobs.queue(&worker.namespace, &source.queue).await else { continue };
                    let title = format!("{}: from {}", worker.title(), source.name);
                    let feeds = (queue.id(), queue.definition.is_paused);
                    let next = match before.remove(&title) {
                        Some(same) if same.source == source && same.feeds == feeds => same,
                        earlier => {
                            let until = CancellationToken::new();
                            let subscription = Subscription {
                                bridges: self.engine.bridges.clone(),
                                brokers: self.brokers.clone(),
                                part: self.parts.named(title.clone()),
                                source: source.clone(),
                                queue,
                                until: until.clone(),
                            };
                            let task = tasks.spawn(subscription.run_after(earlier.map(Subscribed::end)));
                            Subscribed { source, feeds, task, _guard: until.drop_guard() }
                        }
                    };
                    subscribed.insert(title, next);
                }
            }
        }
    }

    async fn subscribe(&self) {
        let tasks = TaskTracker::new();
        self.engine.bridges.stopping().run_until_cancelled(self.follow_deploys(&tasks)).await;
        tasks.close();
        tasks.wait().await;
    }

    async fn publish(&self) {
        let handler_for = |worker: &Arc<Worker>, queue: &Name| {
            let target = self.planner.plan(worker).targets.remove(queue)?;
            let part = self.parts.named(format!("{}: publishing {queue}", worker.title()));
            let publisher = Arc::new(Publisher::start(self.brokers.clone(), target, part));
            Some(move |loan: wharfie_engine::Loan| {
                let publisher = publisher.clone();
                async move { (publisher.publish(&loan.job.job).await, Effects::default()) }
            })
        };
        consume_declared(&self.engine, BRIDGE, handler_for).await;
    }
}

impl Subscribed {
    fn end(self) -> JoinHandle<()> {
        self.task
    }
}

#[async_trait]
impl Bridge for Amqp {
    async fn run(self: Arc<Self>) {
        tokio::join!(self.subscribe(), self.publish());
    }
}
