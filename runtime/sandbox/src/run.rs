//! One run of an instance, whichever export it enters by: its limits, and what it leaves.

use std::{
    future::poll_fn,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::{sync::Notify, time::sleep};
use wharfie_model::{
    attempt::{LogLine, Outcome},
    blob::Blob,
    failure::Failure,
    job::{Body, Job, NewJob},
    manifest::Limits,
    name::Name,
    state::Draft,
};

use crate::{
    ambient::{Ambient, time_is_up},
    capability::calls::Calls,
    ending::{Stop, outcome_of},
    guest::Guest,
    reuse::Reusable,
    slots::Slot,
    ticker::Ticker,
};

/// A run that leaves no more than this many bytes in memory is not charged for them.
const LIGHT_RUN: usize = 16 << 10;

/// What a guest is asked to do.
#[derive(Clone, Debug)]
pub struct Task {
    /// The job.
    pub job: Arc<Job>,
    /// The name of its queue, or of its reply hook.
    pub queue: Name,
    /// What the last `again` left.
    pub checkpoint: Option<Bytes>,
    /// Which try this is, from 1.
    pub attempt: u32,
    /// The try after whose failure the job is dead.
    pub max_attempts: u32,
    /// What the attempt may use.
    pub limits: Limits,
}

/// What came of a run. It has effects only if its outcome commits them.
#[derive(Debug, Default)]
pub struct TaskRun {
    /// None if the job goes back unspent: the host said so, or memory was short.
    pub outcome: Option<Outcome>,
    /// The state that it read and wrote.
    pub state: Draft,
    /// The jobs that it enqueued.
    pub jobs: Vec<NewJob>,
    /// The blobs that it wrote.
    pub blobs: Vec<Blob>,
    /// What it logged.
    pub logs: Vec<LogLine>,
    /// Its instance, if that may run another job.
    pub instance: Option<Reusable>,
    /// What it said of its failure.
    pub failure: Option<Box<Failure>>,
}

/// What may end a run from outside.
pub(crate) struct Bounds {
    began: Instant,
    timeout: Duration,
    halt: Arc<Notify>,
    ambient: Option<Arc<dyn Ambient>>,
}

impl Bounds {
    pub fn of(guest: &Guest) -> Self {
        let (timeout, ambient) = (guest.task.limits.timeout, guest.host.ambient());
        Self { began: Instant::now(), timeout, halt: guest.meter.halt(), ambient }
    }

    /// Polls a call into the guest until it ends or must be stopped.
    pub async fn drive<T>(
        self,
        ticker: &Ticker,
        mut call: Pin<&mut impl Future<Output = wasmtime::Result<T>>>,
    ) -> wasmtime::Result<T> {
        let mut poll = |cx: &mut Context<'_>| ticker.keep_going(|| call.as_mut().poll(cx));
        // One poll is all that most need, and they are spared the timer.
        if let Poll::Ready(answer) = poll_fn(|cx| Poll::Ready(poll(cx))).await {
            return answer;
        }
        let mut is_fresh = true;
        // It has arranged its own wake-up, and a second poll at once would be a second slice.
        let rest = poll_fn(|cx| if mem::take(&mut is_fresh) { Poll::Pending } else { poll(cx) });
        // A guest yields at least once a slice, so these end it whether it spins or waits.
        tokio::select! {
            biased;
            () = self.halt.notified() => Err(Stop::Unspent.into()),
            () = sleep(self.timeout.saturating_sub(self.began.elapsed())) => Err(Stop::TimedOut(self.timeout).into()),
            () = time_is_up(self.ambient.as_deref()) => Err(Stop::TimedOut(self.timeout).into()),
            answer = rest => answer,
        }
    }
}

/// Ends the instance, and gathers what it leaves.
pub(crate) fn conclude(store: wasmtime::Store<Guest>, answer: wasmtime::Result<Outcome>, slot: &Slot) -> TaskRun {
    gather(store.into_data(), answer, slot)
}

/// Gathers what a run leaves.
pub(crate) fn gather(guest: Guest, answer: wasmtime::Result<Outcome>, slot: &Slot) -> TaskRun {
    let open_call = guest.http.calls().and_then(Calls::end);
    let Guest { task, state, children, blobs, page, log, meter, failure, .. } = guest;
    let logs = log.take_lines();
    let outcome = answer.map_or_else(|error| outcome_of(&error, &logs, open_call), Some);
    slot.note_memory(meter.guest_bytes());
    let account = meter.into_account();
    let Some(Outcome::Done(Body { bytes: given, .. }) | Outcome::Again { checkpoint: given, .. }) = &outcome else {
        account.log_any_eviction(slot.namespace(), &task.queue);
        return TaskRun { outcome, logs, failure, ..TaskRun::default() };
    };
    let weight =
        task.job.weight() + given.len() + state.weight() + children.bytes + page.map_or(0, |page| page.weight());
    if weight > LIGHT_RUN {
        *slot.last_run.lock() = Some(account.settle(weight));
    }
    TaskRun { outcome, state, jobs: children.jobs, blobs, logs, ..TaskRun::default() }
}
