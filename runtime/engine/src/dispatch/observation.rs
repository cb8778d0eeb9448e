//! The one place where a run is observed, be it a task's, a source's or a reply hook's.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use wharfie_model::attempt::{Ending, Outcome};
use wharfie_sandbox::Slot;

use super::{host::AttemptHost, versions::Trial};
use crate::{catalog::Queue, usage::Spent};

/// Counts a run when it is dropped, so that one which is cancelled or cut off counts too.
pub(super) struct Observation<'a> {
    host: &'a AttemptHost,
    slot: &'a Slot,
    occasion: Occasion<'a>,
    began: Instant,
    /// Absent while it runs.
    duration: Option<Duration>,
    ending: Ending,
    has_replied: bool,
    bytes_out: usize,
}

/// What a run was for.
#[derive(Default)]
pub(super) struct Occasion<'a> {
    /// Absent for a reply hook and a rehearsal.
    pub queue: Option<&'a Arc<Queue>>,
    /// How long its job had been due. Absent for a rerun.
    pub wait: Option<Duration>,
    pub trial: Option<Trial>,
}

impl<'a> Observation<'a> {
    pub fn begin(host: &'a AttemptHost, slot: &'a Slot, occasion: Occasion<'a>) -> Self {
        let queue = occasion.queue.map(|queue| &**queue);
        if let Some(span) = host.dispatch.world.traces.run(&host.resident.worker, queue, &host.job) {
            _ = host.span.set(Box::new(span));
        }
        Self {
            host,
            slot,
            occasion,
            began: Instant::now(),
            duration: None,
            ending: Ending::Interrupted,
            has_replied: false,
            bytes_out: 0,
        }
    }

    /// Notes that the guest has ended, with no outcome if it was sent back.
    pub fn ran(&mut self, outcome: Option<&Outcome>) {
        self.duration = Some(self.began.elapsed());
        self.ending = outcome.map_or(Ending::Interrupted, |outcome| outcome.recorded_as().0);
        if let Some(Outcome::Done(result)) = outcome {
            self.bytes_out = result.bytes.len();
        }
    }

    /// Notes that the outcome did not stand as the guest gave it.
    pub fn turned_out(&mut self, ending: Ending) {
        self.ending = ending;
    }

    /// Notes that its answer goes to the caller, which makes it a job to be billed.
    pub fn replied(&mut self) {
        self.has_replied = true;
    }
}

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        if let Some(span) = self.host.span.get() {
            span.end(self.ending);
        }
        let cost = self.slot.take_cost();
        self.host.dispatch.world.usage.record(Spent {
            worker: &self.host.resident.worker,
            queue: self.occasion.queue,
            rollout: self.occasion.trial.map(|trial| trial.rollout),
            ending: self.ending,
            has_replied: self.has_replied,
            wait: self.occasion.wait,
            duration: self.duration.unwrap_or_else(|| self.began.elapsed()),
            cpu: cost.cpu,
            peak_memory: cost.peak_memory as u64,
            bytes_in: self.host.job.payload.bytes.len() as u64,
            bytes_out: self.bytes_out as u64,
        });
    }
}
