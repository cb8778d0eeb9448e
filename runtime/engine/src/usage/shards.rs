//! Where runs are counted as they end: apart for each thread, so that none waits for another.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use wharfie_model::{
    attempt::Ending,
    id::QueueId,
    job::JobState,
    time::Time,
    usage::{Runs, Traffic},
};

use crate::{Queue, Worker};

const SHARDS: usize = 64;

/// What one run of a guest took.
pub struct Spent<'a> {
    /// The worker, at the version that ran.
    pub worker: &'a Arc<Worker>,
    /// The job's queue. A reply has none.
    pub queue: Option<&'a Arc<Queue>>,
    /// When the worker's rollout began, if it has one.
    pub rollout: Option<Time>,
    /// How it ended.
    pub ending: Ending,
    /// Whether it answered a request, with all its effects committed.
    pub has_replied: bool,
    /// How long its job had been due, unless that has been counted with an earlier run.
    pub wait: Option<Duration>,
    /// How long it ran.
    pub duration: Duration,
    /// Its time on the processor.
    pub cpu: Duration,
    /// The most memory that it had, in bytes.
    pub peak_memory: u64,
    /// The bytes that it was given.
    pub bytes_in: u64,
    /// The bytes that it gave.
    pub bytes_out: u64,
}

/// The runs of one version on one queue.
pub(super) struct Tally {
    /// Holding this keeps its address, which is part of the tally's key, from being used again.
    pub worker: Arc<Worker>,
    pub queue: Option<Arc<Queue>>,
    pub rollout: Option<Time>,
    pub runs: Runs,
    /// Replies are jobs that no commit sees.
    pub replies: Traffic,
}

type Key = (usize, Option<QueueId>, Option<Time>);

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<HashMap<Key, Tally>>);

pub(super) struct Shards(Box<[Shard; SHARDS]>);

impl Default for Shards {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| Shard::default())))
    }
}

impl Shards {
    pub fn record(&self, spent: Spent<'_>) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);

        let Spent { worker, queue, rollout, ending, .. } = spent;
        let mut shard = self.0[SHARD.with(|index| *index)].0.lock();
        let key = (Arc::as_ptr(worker).addr(), queue.map(|queue| queue.id()), rollout);
        let Tally { runs, replies, .. } = shard.entry(key).or_insert_with(|| {
            let (runs, replies) = Default::default();
            Tally { worker: worker.clone(), queue: queue.cloned(), rollout, runs, replies }
        });
        runs.note(ending, spent.duration);
        if let Some(wait) = spent.wait {
            runs.waits.note(wait);
        }
        runs.cpu += spent.cpu;
        runs.peak_memory = runs.peak_memory.max(spent.peak_memory);
        runs.bytes_in += spent.bytes_in;
        runs.bytes_out += spent.bytes_out;
        if spent.has_replied && ending == Ending::Done {
            replies.note_end(JobState::Done);
        }
    }

    /// All that has been counted since the last call.
    pub fn take(&self) -> impl Iterator<Item = Tally> {
        self.0.iter().flat_map(|shard| std::mem::take(&mut *shard.0.lock()).into_values())
    }
}
