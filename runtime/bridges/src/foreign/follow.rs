//! A task from its fetch to its delivery: storing it, keeping its lease, and reporting its end.

use std::{
    convert::Infallible,
    future::pending,
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::{
    FutureExt, StreamExt,
    future::{join, join_all},
    stream::FuturesUnordered,
};
use tokio::time::sleep;
use wharfie_engine::{Error, Queue, RelayEnd, Worker};
use wharfie_model::{
    id::JobId,
    job::{JobOptions, NewJob},
    name::Name,
    relay::Relayed,
};

use super::{
    Fetched, Foreign, Owner, PANICKED, Server, Source, Undelivered, Work, pause_after_errors, records::Record,
    slots::Slot,
};

/// A lease is renewed this many times in its length, so that one lost renewal does not lose it.
const RENEWALS_PER_LEASE: u32 = 3;
/// An adopted task's lease is of unknown age. This wait spares renewing that of one that has ended.
const FIRST_RENEWAL_IF_ADOPTED: Duration = Duration::from_millis(200);
/// The bounds on a task's wait between two tries for room under a quota.
const SHORTEST_WAIT_FOR_ROOM: Duration = Duration::from_millis(100);
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_secs(1);

/// A task that this node answers for.
pub(super) struct Held<S: Source> {
    pub server: Arc<Server<S>>,
    pub job: JobId,
    pub record: Record<S::Ticket>,
    pub slot: Slot,
    /// Whether another node, or an earlier start, may have done some of the rest.
    pub is_adopted: bool,
}

impl<S: Source> Foreign<S> {
    /// Stores a batch in one commit, and sees each of its tasks through.
    pub(super) async fn carry(
        self: Arc<Self>,
        server: Arc<Server<S>>,
        owner: Owner,
        queue: Arc<Queue>,
        tasks: Vec<(Fetched<S::Ticket>, Slot)>,
    ) {
        let (mut jobs, mut held, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for (Fetched { ticket, lease, work }, slot) in tasks {
            match work.and_then(|work| self.job_of(&queue, work)) {
                Ok(new) => {
                    let record = Record { server: server.name.clone(), owner: owner.clone(), lease, ticket };
                    held.push(Held { server: server.clone(), job: new.job.id, record, slot, is_adopted: false });
                    jobs.push(new);
                }
                Err(reason) => refused.push((ticket, slot, Relayed::Fatal(reason))),
            }
        }
        let ends = Vec::from_iter(held.iter().map(|task| self.engine.bridges.relay_end(task.job, false)));
        let mut unstored = Vec::new();
        match self.store(&jobs, &held, false).await {
            Ok(()) => drop(jobs),
            Err(error @ (Error::OverQuota(..) | Error::Forbidden(_))) => {
                let detail = format!("{}: {error}", Worker::title_of(&owner.namespace, &owner.worker));
                self.note_activity(&results_part(&server.name), "waited for room", held.len(), detail);
                unstored = jobs;
            }
            Err(error) => {
                refused.extend(held.drain(..).map(|task| (task.record.ticket, task.slot, not_stored(&error))))
            }
        }
        let (this, server, owner, queue, mut unstored) = (&self, &server, &owner, &*queue, unstored.into_iter());
        let refusals = refused.into_iter().map(|(ticket, slot, outcome)| async move {
            this.deliver(server, owner, &ticket, &outcome.into(), false).await;
            drop(slot);
        });
        let following =
            FuturesUnordered::from_iter(held.into_iter().zip(ends).map(|(task, end)| match unstored.next() {
                None => this.follow(task, end).left_future(),
                Some(job) => Box::pin(this.follow_once_stored(queue, task, job, end)).right_future(),
            }));
        join(following.count(), join_all(refusals)).await;
    }

    /// Keeps a task that a quota has no room for, since a failure would spend one of its tries. It
    /// keeps its slot too, so no other is fetched in its place.
    async fn follow_once_stored(&self, queue: &Queue, task: Held<S>, job: NewJob, end: impl Future<Output = RelayEnd>) {
        let stored = tokio::select! {
            biased;
            stored = self.store_once_there_is_room(queue, &task, job) => stored,
            never = self.keep_lease(&task) => match never {},
        };
        match stored {
            Ok(()) => self.follow(task, end).await,
            Err(outcome) => {
                self.deliver(&task.server, &task.record.owner, &task.record.ticket, &outcome.into(), false).await
            }
        }
    }

    /// Gives what to tell the task's server, if it is not to run here after all.
    async fn store_once_there_is_room(&self, queue: &Queue, task: &Held<S>, job: NewJob) -> Result<(), Relayed> {
        let bridges = &self.engine.bridges;
        while !bridges.stopping().is_cancelled()
            && self.engine.queue_that_runs_here(&queue.namespace, &queue.name).is_some_and(|now| now.id() == queue.id())
        {
            let wait = match self.store(std::slice::from_ref(&job), std::slice::from_ref(task), true).await {
                Ok(()) => return Ok(()),
                Err(Error::OverQuota(_, wait)) => wait.clamp(SHORTEST_WAIT_FOR_ROOM, LONGEST_WAIT_FOR_ROOM),
                Err(Error::Forbidden(_)) => LONGEST_WAIT_FOR_ROOM,
                Err(error) => return Err(not_stored(&error)),
            };
            sleep(wait).await;
        }
        Err(Relayed::Later { at: bridges.now(), checkpoint: job.checkpoint.map(|checkpoint| *checkpoint) })
    }

    fn job_of(&self, queue: &Queue, Work { payload, headers, relay, checkpoint }: Work) -> Result<NewJob, String> {
        let new = self.engine.bridges.new_job(queue, payload, JobOptions { headers, ..JobOptions::default() });
        Ok(new.map_err(|fault| format!("Wharfie cannot take the task: {fault}"))?.relayed(relay, checkpoint))
    }

    /// Keeps a task until `end`, delivers that, and lets go of the record.
    pub(super) async fn follow(&self, mut task: Held<S>, end: impl Future<Output = RelayEnd>) {
        let mut tried = AssertUnwindSafe(self.see_through(&mut task, end)).catch_unwind().await;
        let mut panics = 0_u32;
        while tried.is_err() {
            self.note_delivery(&task.server, Some(PANICKED.into()));
            (task.is_adopted, panics) = (true, panics.saturating_add(1));
            sleep(pause_after_errors(panics)).await;
            let end = self.engine.bridges.relay_end(task.job, true);
            tried = Box::pin(AssertUnwindSafe(self.see_through(&mut task, end)).catch_unwind()).await;
        }
        self.spent.add(task.job);
    }

    async fn see_through(&self, task: &mut Held<S>, end: impl Future<Output = RelayEnd>) {
        let end = tokio::select! {
            biased;
            end = end => end,
            never = self.keep_lease(task) => match never {},
        };
        task.slot.end_work();
        self.deliver(&task.server, &task.record.owner, &task.record.ticket, &end, task.is_adopted).await;
    }

    async fn keep_lease(&self, task: &Held<S>) -> Infallible {
        let Some(every) = task.record.lease.map(|lease| lease / RENEWALS_PER_LEASE) else { return pending().await };
        let (mut pause, mut errors) = (if task.is_adopted { FIRST_RENEWAL_IF_ADOPTED } else { every }, 0_u32);
        let mut was_lost = false;
        loop {
            sleep(pause).await;
            // A task that the server no longer knows runs on, since its effects are the handler's to decide.
            let trouble = match Box::pin(task.server.source.extend(&task.record.ticket)).await {
                Ok(()) => None,
                Err(Undelivered::ForGood(cause)) => {
                    if !std::mem::replace(&mut was_lost, true) {
                        self.note_task(
                            &task.server,
                            "lease lost",
                            format!("{}: {cause}", S::title(&task.record.ticket)),
                        );
                    }
                    None
                }
                Err(Undelivered::ForNow(cause)) => Some(format!("cannot extend a task's lease: {cause}")),
            };
            errors = if trouble.is_some() { errors.saturating_add(1) } else { 0 };
            pause = if errors > 0 { pause_after_errors(errors).min(every) } else { every };
            self.note_delivery(&task.server, trouble);
        }
    }

    /// Returns once the server has taken the result, or has refused it for good.
    async fn deliver(&self, server: &Server<S>, owner: &Owner, ticket: &S::Ticket, end: &RelayEnd, is_repeat: bool) {
        let mut errors = 0_u32;
        let (kind, detail) = loop {
            match server.source.report(ticket, end, is_repeat || errors > 0, self.engine.bridges.now()).await {
                Ok(kind) => break (kind, S::title(ticket)),
                Err(Undelivered::ForGood(cause)) => {
                    let (namespace, bridge) = (&owner.namespace, self.bridge);
                    tracing::warn!(%namespace, bridge, cause, "dropping a task's result, which its server refuses");
                    break ("refused", format!("{}: {cause}", S::title(ticket)));
                }
                Err(Undelivered::ForNow(cause)) => {
                    self.note_delivery(server, Some(format!("cannot deliver a task's result: {cause}")));
                }
            }
            errors = errors.saturating_add(1);
            sleep(pause_after_errors(errors)).await;
        };
        self.note_delivery(server, None);
        self.note_task(server, kind, detail);
    }

    fn note_task(&self, server: &Server<S>, kind: &'static str, detail: String) {
        self.note_activity(&results_part(&server.name), kind, 1, detail);
    }

    fn note_delivery(&self, server: &Server<S>, trouble: Option<String>) {
        if server.is_troubled.swap(trouble.is_some(), Relaxed) || trouble.is_some() {
            self.note_results(&server.name, trouble);
        }
    }

    pub(super) fn note_results(&self, server: &Name, trouble: Option<String>) {
        self.note_health(&results_part(server), trouble);
    }
}

fn not_stored(error: &Error) -> Relayed {
    Relayed::Failed(format!("Wharfie could not store the task: {error}"))
}

fn results_part(server: &Name) -> String {
    format!("results for {server}")
}
