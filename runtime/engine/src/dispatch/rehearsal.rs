//! Calls to a connection's source that commit nothing.

use std::{collections::BTreeMap, ops::Bound, pin::pin, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use wharfie_model::{
    attempt::{Outcome, Progress},
    content::{SourceAnswer, SourceCall},
    id::{JobId, QueueId},
    job::{Body, JobOptions, NewJob},
    limits::show_bytes,
    state::{self, Entry, KeyPage, Version, Write},
};
use wharfie_sandbox::{Host, Outside, Refused, Task, Unavailable};

use super::{
    host::AttemptHost,
    observation::{Observation, Occasion},
    source::Sources,
};
use crate::{Error, Result, catalog::Connection};

/// Bytes of state that one rehearsal keeps in memory.
const SCRATCH_BYTES: usize = 128 << 20;
/// About what a key takes beside its text.
const ENTRY_OVERHEAD: usize = 96;

/// A series of calls as a connection. The guest starts with no state, as if the connection were new,
/// and sees its own writes. Its jobs and blobs are dropped.
pub struct Rehearsal {
    sources: Sources,
    connection: Arc<Connection>,
    scratch: Arc<Mutex<Scratch>>,
}

#[derive(Default)]
struct Scratch {
    entries: BTreeMap<String, Entry>,
    bytes: usize,
}

impl Sources {
    /// Begins a rehearsal.
    pub fn rehearse(&self, connection: Arc<Connection>) -> Rehearsal {
        Rehearsal { sources: self.clone(), connection, scratch: Arc::default() }
    }
}

impl Rehearsal {
    /// Calls the guest. If it fails, the inner error is the outcome that a task would have had.
    pub async fn call(&self, call: SourceCall) -> Result<Result<SourceAnswer, Outcome>> {
        let (dispatch, worker) = (self.sources.0.clone(), self.sources.worker(&self.connection)?);
        dispatch.check_runs(&worker).map_err(Error::Unavailable)?;
        let program = dispatch.programs.get(&worker.version.component).await?;
        let resident = dispatch.residents.of(&worker, &dispatch.definitions);
        let now = dispatch.store.now();
        let options = JobOptions { connection: Some(self.connection.name.clone()), ..JobOptions::default() };
        let job = NewJob::new(JobId(dispatch.store.mint(now)), QueueId(0), Body::json("{}"), options, None, now)?.job;
        let (queue, limits) = (worker.manifest.name.clone(), worker.manifest.limits);
        let task = Task { job: job.clone(), queue, checkpoint: None, attempt: 1, max_attempts: 1, limits };
        let real = AttemptHost::new(dispatch.clone(), resident.clone(), Some(self.connection.clone()), job, None);
        let host = Arc::new(StandIn { real, scratch: self.scratch.clone() });

        let run = async move {
            let slot = dispatch.sandbox.slot(&resident.share).await;
            let mut observation = Observation::begin(&host.real, &slot, Occasion::default());
            let run = pin!(dispatch.sandbox.run_source(&slot, &program, task, call, host.clone()));
            let (mut ran, answer) = dispatch.sandbox.pace(&resident.share).run(run).await;
            observation.ran(ran.outcome.as_ref());
            let writes = host.real.settle(&mut ran).state.map(|state| state.writes).unwrap_or_default();
            host.scratch.lock().apply(writes)?;
            let stopped = || Error::Unavailable("the store failed, or the node was short of memory; try again".into());
            answer.map(Ok).or(ran.outcome.map(Err)).ok_or_else(stopped)
        };
        let running = AbortOnDropHandle::new(self.sources.0.sandbox.runtime().spawn(Box::pin(run)));
        running.await.map_err(Error::internal)?
    }
}

impl Scratch {
    fn apply(&mut self, writes: Vec<(String, Write)>) -> Result<()> {
        for (key, write) in writes {
            let before = self.entries.remove(&key).map(|entry| entry.value);
            self.bytes -= before.as_ref().map_or(0, |value| ENTRY_OVERHEAD + key.len() + value.len());
            let value = match write {
                Write::Set { value, .. } => value,
                Write::Add(amount) => state::added(&key, before.as_deref(), amount)?,
                Write::Delete => continue,
            };
            self.bytes += ENTRY_OVERHEAD + key.len() + value.len();
            self.entries.insert(key, Entry { value, version: Version(0), expires_at: None });
        }
        if self.bytes <= SCRATCH_BYTES {
            return Ok(());
        }
        Err(Error::Conflict(format!(
            "the connector wrote more than {} of state, which is kept in memory while nothing commits; \
             give it a backfill that needs none",
            show_bytes(SCRATCH_BYTES)
        )))
    }
}

/// The real host, with scratch state in place of the connection's.
struct StandIn {
    real: Arc<AttemptHost>,
    scratch: Arc<Mutex<Scratch>>,
}

#[async_trait]
impl Host for StandIn {
    fn now(&self) -> wharfie_model::time::Time {
        self.real.now()
    }

    fn idempotency_key(&self) -> String {
        self.real.idempotency_key()
    }

    fn report_progress(&self, _: Progress) {}

    async fn read_state(&self, key: &str) -> Result<Option<Entry>, Unavailable> {
        Ok(self.scratch.lock().entries.get(key).cloned())
    }

    async fn list_state(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<KeyPage, Unavailable> {
        let start = after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
        let scratch = self.scratch.lock();
        let all = scratch.entries.range::<str, _>((start, Bound::Unbounded)).map(|(key, _)| key);
        let mut matching = all.take_while(|key| key.starts_with(prefix)).fuse();
        let keys = Vec::from_iter(matching.by_ref().take(limit).cloned());
        Ok(KeyPage { next: matching.next().and(keys.last().cloned()), keys })
    }

    fn prepare_job(&self, queue: &str, payload: Body, options: JobOptions) -> Result<NewJob, Refused> {
        self.real.prepare_job(queue, payload, options)
    }

    fn outside(&self) -> &dyn Outside {
        self.real.outside()
    }
}
