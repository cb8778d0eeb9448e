//! What this node has counted since it started, for metrics. It is forgotten with its queue or worker.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;
use wharfie_model::{
    id::QueueId,
    name::Name,
    time::Time,
    usage::{Runs, Step, Sum, Traffic},
};

use super::{Entry, Owner};
use crate::catalog::Catalog;

/// A peak of memory is shown until the step after its own has passed, so that no scrape misses it.
const PEAK_STEP: Step = Step(Duration::from_mins(5));

/// One namespace's.
#[derive(Clone, Default)]
pub struct Totals {
    /// By queue.
    pub queues: HashMap<QueueId, Traffic>,
    /// By worker. The queues that no worker declares share the one with no name.
    pub workers: BTreeMap<Option<Name>, WorkerTotals>,
}

/// One worker's.
#[derive(Clone, Default)]
pub struct WorkerTotals {
    /// Its attempts.
    pub runs: Runs,
    /// The peaks of memory in the last two steps that had runs, by their start.
    peaks: BTreeMap<Time, u64>,
}

impl WorkerTotals {
    /// The most memory that an attempt had in the last five to ten minutes.
    pub fn recent_peak_memory(&self, now: Time) -> u64 {
        self.peaks.range(PEAK_STEP.start_of(now).before(PEAK_STEP.0)..).map(|(_, peak)| *peak).max().unwrap_or(0)
    }
}

#[derive(Default)]
pub(super) struct AllTotals(pub HashMap<Owner, Totals>);

impl AllTotals {
    pub fn add(&mut self, Entry { owner, worker, queue, traffic, runs }: &Entry<'_>, now: Time) {
        let totals = self.0.entry(owner.clone()).or_default();
        if let Some(queue) = queue {
            totals.queues.entry(queue.id()).or_default().add(traffic);
        }
        if **runs == Runs::default() {
            return;
        }
        let worker = totals.workers.entry(worker.cloned()).or_default();
        worker.runs.add(runs);
        let peak = worker.peaks.entry(PEAK_STEP.start_of(now)).or_default();
        *peak = runs.peak_memory.max(*peak);
        if worker.peaks.len() > 2 {
            worker.peaks.pop_first();
        }
    }

    pub fn keep_those_of(&mut self, catalog: &Catalog) {
        self.0.retain(|owner, Totals { queues, workers }| {
            let Some(known) = catalog.namespaces.get(&owner.namespace) else { return false };
            queues.retain(|id, _| known.queues_by_id.contains_key(id));
            workers.retain(|name, _| name.as_ref().is_none_or(|name| known.workers.contains_key(name)));
            Owner::of(&owner.namespace, known) == *owner
        });
    }
}
