//! Fetching one worker's tasks: by priority, for free slots only, and less often while there are none.

use std::{cmp::Reverse, future::pending, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use rand::seq::SliceRandom;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use wharfie_engine::{Queue, Worker};
use wharfie_model::policy::Jitter;

use super::{Batch, Foreign, Owner, PANICKED, Plan, Source, no_such_server, pause_after_errors, slots::Slots};

/// A fetch is never dropped, since its tasks would be lost, so a shutdown or a deploy waits this long.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

struct Poller<S: Source> {
    foreign: Arc<Foreign<S>>,
    owner: Owner,
    plan: Arc<Plan<S::Kind>>,
    slots: Arc<Slots>,
    /// One for each of the plan's bindings.
    lanes: Vec<Lane>,
}

struct Lane {
    /// Its name on the health board.
    part: String,
    due_at: Instant,
    /// Fetches in a row that found nothing, and that failed.
    idle: u32,
    errors: u32,
}

/// Polls until the node stops or the sender of `plans` is dropped.
pub(super) async fn keep_polling<S: Source>(
    foreign: Arc<Foreign<S>>,
    owner: Owner,
    mut plans: watch::Receiver<Arc<Plan<S::Kind>>>,
) {
    let stopping = foreign.engine.bridges.stopping();
    let mut poller = Poller::new(&foreign, &owner, plans.borrow().clone());
    while !stopping.is_cancelled() && plans.has_changed().is_ok() {
        let plan = plans.borrow_and_update().clone();
        if !Arc::ptr_eq(&plan, &poller.plan) && plan != poller.plan {
            poller = Poller::new(&foreign, &owner, plan);
        }
        let next = AssertUnwindSafe(poller.round()).catch_unwind().await.unwrap_or_else(|_| poller.after_panic());
        let is_time = async {
            match next {
                Some(time) if time <= Instant::now() => {}
                Some(time) => sleep_until(time).await,
                None => pending().await,
            }
            poller.slots.until_free(poller.plan.concurrency).await;
        };
        tokio::select! {
            () = is_time => {}
            _ = plans.changed() => {}
            () = stopping.cancelled() => {}
        }
    }
}

impl<S: Source> Poller<S> {
    fn new(foreign: &Arc<Foreign<S>>, owner: &Owner, plan: Arc<Plan<S::Kind>>) -> Self {
        let worker = Worker::title_of(&owner.namespace, &owner.worker);
        let lane = |title| Lane { part: format!("{worker}: {title}"), due_at: Instant::now(), idle: 0, errors: 0 };
        let lanes = plan.bindings.iter().map(|binding| lane(&binding.title)).collect();
        Self { foreign: foreign.clone(), owner: owner.clone(), slots: foreign.slots_of(owner), plan, lanes }
    }

    /// Fetches for each lane that is due. Says when the next round is, unless only a deploy can bring one.
    async fn round(&mut self) -> Option<Instant> {
        let (foreign, plan) = (self.foreign.clone(), self.plan.clone());
        let mut order = Vec::from_iter(0..plan.bindings.len());
        order.shuffle(&mut rand::rng());
        order.sort_by_key(|index| Reverse(plan.bindings[*index].priority));
        let mut next = None::<Instant>;
        for index in order {
            let queue = foreign.engine.queue_that_runs_here(&self.owner.namespace, &plan.bindings[index].queue);
            let Some(queue) = queue else {
                foreign.engine.bridges.health.forget(foreign.bridge, &self.lanes[index].part);
                continue;
            };
            if self.lanes[index].due_at <= Instant::now() {
                let free = self.slots.free(plan.concurrency);
                // A lane that filled every slot may have more, and comes before those behind it again.
                if free == 0
                    || foreign.engine.bridges.stopping().is_cancelled()
                    || self.fetch(index, queue, free).await >= free
                {
                    return Some(Instant::now());
                }
            }
            next = next.into_iter().chain([self.lanes[index].due_at]).min();
        }
        next
    }

    /// Sends the tasks that it gets on their way, and counts them.
    async fn fetch(&mut self, index: usize, queue: Arc<Queue>, most: usize) -> usize {
        let (foreign, plan, lane) = (&self.foreign, &self.plan, &mut self.lanes[index]);
        let idle_pause = plan.while_idle.delay_after(lane.idle.saturating_add(1), Jitter(0.0));
        // With several lanes, a wait for one would hold up the others.
        let wait = if plan.bindings.len() == 1 { idle_pause.min(LONGEST_WAIT) } else { Duration::ZERO };
        let (started_at, server) = (Instant::now(), foreign.servers.get(&plan.server));
        let fetched = match server {
            Some(server) => server.source.fetch(&plan.bindings[index].kind, most, wait).await,
            None => Err(no_such_server(&plan.server)),
        };
        let Batch { tasks, trouble } =
            fetched.unwrap_or_else(|cause| Batch { tasks: Vec::new(), trouble: Some(cause) });
        let count = tasks.len();
        if let Some(server) = server.filter(|_| count > 0) {
            (lane.idle, lane.errors) = (0, 0);
            let tasks = tasks.into_iter().map(|task| (task, self.slots.take())).collect();
            foreign.note_activity(&lane.part, "fetched", count, format!("{count} for queue {}", queue.name));
            foreign.tasks.spawn(foreign.clone().carry(server.clone(), self.owner.clone(), queue, tasks));
        } else if trouble.is_some() {
            lane.errors = lane.errors.saturating_add(1);
            lane.due_at = Instant::now() + pause_after_errors(lane.errors).max(plan.while_idle.delay.0);
        } else {
            (lane.idle, lane.errors) = (lane.idle.saturating_add(1), 0);
            lane.due_at = started_at + idle_pause;
        }
        foreign.note_health(&lane.part, trouble);
        count
    }

    fn after_panic(&mut self) -> Option<Instant> {
        for lane in &mut self.lanes {
            lane.errors = lane.errors.saturating_add(1);
            lane.due_at = Instant::now() + pause_after_errors(lane.errors);
            self.foreign.note_health(&lane.part, Some(PANICKED.into()));
        }
        self.lanes.iter().map(|lane| lane.due_at).min()
    }
}

impl<S: Source> Drop for Poller<S> {
    fn drop(&mut self) {
        self.lanes.iter().for_each(|lane| self.foreign.engine.bridges.health.forget(self.foreign.bridge, &lane.part));
    }
}
