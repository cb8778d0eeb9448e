//! Shows on the health board the task types that are polled and have no queue, so that a typo is found.

use std::{
    collections::BTreeMap,
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use parking_lot::Mutex;
use wharfie_engine::Engine;
use wharfie_model::name::Name;

use super::BRIDGE;

const MOST_SHOWN: usize = 100;
/// A type that has not been polled for this long is dropped.
const SHOWN_FOR: Duration = Duration::from_secs(300);

pub struct Undeclared {
    engine: Engine,
    last_polls: Mutex<BTreeMap<Name, Instant>>,
}

impl Undeclared {
    pub fn new(engine: Engine) -> Self {
        Self { engine, last_polls: Mutex::default() }
    }

    /// Notes a poll of `queue`, which failed for `cause`.
    pub fn note(&self, queue: Name, cause: String) {
        let mut last_polls = self.last_polls.lock();
        if last_polls.len() < MOST_SHOWN || last_polls.contains_key(&queue) {
            self.engine.bridges.health.report(
                BRIDGE,
                &queue,
                Some(format!("a Conductor worker polls it, but {cause}")),
            );
            last_polls.insert(queue, Instant::now());
        }
    }

    /// Drops each type once it has a queue or is no longer polled. It never returns.
    pub async fn follow(&self, namespace: &Name) {
        let mut changes = pin!(self.engine.bridges.definition_changes().chain(futures_util::stream::pending()));
        loop {
            // The clock also covers a poll that is noted just after its queue was declared.
            _ = tokio::time::timeout(Duration::from_secs(10), changes.next()).await;
            let shown = self.last_polls.lock().clone();
            for (queue, polled_at) in shown {
                if polled_at.elapsed() > SHOWN_FOR || self.engine.jobs.queue(namespace, &queue).await.is_ok() {
                    let mut last_polls = self.last_polls.lock();
                    last_polls.remove(&queue);
                    self.engine.bridges.health.forget(BRIDGE, &queue);
                }
            }
        }
    }
}
