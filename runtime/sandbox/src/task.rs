//! One run of the `task` export, from a job to an outcome and its buffered effects.

use std::{
    pin::pin,
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::sleep;
use wharfie_model::{
    BadInput,
    attempt::{LogLine, Outcome, Progress},
    job::{Body, Job, JobOptions, NewJob},
    limits::{CHECKPOINT_BYTES, ERROR_BYTES, check_size},
    manifest::Limits,
    name::Name,
    state::{Draft, Entry, KeyPage},
    time::Time,
};

use crate::{
    budget::Account,
    capability::exports::wharfie::worker::task::Outcome as Answer,
    ending::{Stop, cut, outcome_of},
    guest::Guest,
    program::Program,
    slots::Slot,
    ticker::Ticker,
    turns::Pace,
};

/// A run that leaves no more than this many bytes in memory is not charged for them.
const LIGHT_RUN: usize = 16 << 10;

/// What a guest is asked to do.
#[derive(Clone, Debug)]
pub struct Task {
    /// The job.
    pub job: Arc<Job>,
    /// The name of its queue.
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

/// All that a running guest needs from outside the sandbox. Nothing here writes.
#[async_trait]
pub trait Host: Send + Sync {
    /// The time to put on a log line.
    fn now(&self) -> Time;

    /// The guest's key for calls to outside services.
    fn idempotency_key(&self) -> String;

    /// Takes the guest's word on how far it has come. It may be called very often.
    fn report_progress(&self, progress: Progress);

    /// The stored entry of `key`, unless it has expired. Asked at most once a run for each key.
    async fn read_state(&self, key: &str) -> Result<Option<Entry>, Unavailable>;

    /// Up to `limit` stored keys (1 or more) that start with `prefix` and sort after `after`.
    async fn list_state(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<KeyPage, Unavailable>;

    /// Checks a job that the guest enqueues, and gives it an id.
    fn prepare_job(&self, queue: &str, payload: Body, options: JobOptions) -> Result<NewJob, EnqueueError>;
}

/// The store cannot answer, so the attempt goes back unspent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unavailable;

/// Why a guest may not enqueue a job. The guest sees the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EnqueueError {
    /// The manifest does not grant the queue.
    #[error("{0}")]
    Denied(String),
    /// The queue, the payload or an option breaks a rule.
    #[error(transparent)]
    Bad(#[from] BadInput),
}

/// What came of a run. It has effects only if its outcome commits them.
#[derive(Debug)]
pub struct TaskRun {
    /// None if the job goes back unspent: the store was unavailable, or memory was short.
    pub outcome: Option<Outcome>,
    /// The state that it read and wrote.
    pub state: Draft,
    /// The jobs that it enqueued.
    pub jobs: Vec<NewJob>,
    /// What it logged.
    pub logs: Vec<LogLine>,
}

pub(crate) async fn run(
    ticker: &Ticker,
    slot: &Slot,
    account: Account,
    program: &Program,
    task: Task,
    host: Arc<dyn Host>,
) -> TaskRun {
    let (began, timeout, eviction) = (Instant::now(), task.limits.timeout, account.eviction());
    let (queue, job) = (task.queue.clone(), task.job.clone());
    let mut store = Guest::store(program.task().engine(), task, host, account);

    let answer = {
        let mut call = pin!(async {
            let instance = program.task().instantiate_async(&mut store).await?;
            instance.wharfie_worker_task().call_run(&mut store, &queue, &job.payload.bytes).await
        });
        let mut pace = Pace::new(ticker, slot.share().turns());
        match pace.start(call.as_mut()).await {
            Poll::Ready(answer) => answer,
            // A guest yields at least once a slice, so these end it whether it spins or waits.
            Poll::Pending => tokio::select! {
                biased;
                () = eviction.notified() => Err(Stop::Unspent.into()),
                () = sleep(timeout.saturating_sub(began.elapsed())) => Err(Stop::TimedOut(timeout).into()),
                answer = pace.finish(call) => answer,
            },
        }
    };

    let Guest { state, children, log, meter, .. } = store.into_data();
    let logs = log.take_lines();
    let outcome = match answer {
        Ok(answer) => Some(checked(answer).unwrap_or_else(|fault| Outcome::Fatal(fault.to_string()))),
        Err(error) => outcome_of(&error, &logs),
    };
    let account = meter.into_account();
    let Some(Outcome::Done(Body { bytes: given, .. }) | Outcome::Again { checkpoint: given, .. }) = &outcome else {
        account.log_any_eviction(&queue);
        return TaskRun { outcome, state: Draft::default(), jobs: Vec::new(), logs };
    };
    let weight = job.weight() + given.len() + state.weight() + children.bytes;
    if weight > LIGHT_RUN {
        *slot.last_run.lock() = Some(account.settle(weight));
    }
    TaskRun { outcome, state, jobs: children.jobs, logs }
}

fn checked(answer: Answer) -> Result<Outcome, BadInput> {
    Ok(match answer {
        Answer::Done(result) => {
            let result = Body::from(result);
            result.check("the result")?;
            Outcome::Done(result)
        }
        Answer::Again(next) => {
            check_size("the checkpoint", next.checkpoint.len(), CHECKPOINT_BYTES)?;
            Outcome::Again { delay: Duration::from_millis(next.delay), checkpoint: next.checkpoint.into() }
        }
        Answer::Snooze(delay) => Outcome::Snooze(Duration::from_millis(delay)),
        Answer::Abandon(reason) => Outcome::Abandon(cut(reason, ERROR_BYTES)),
        Answer::Retry(error) => Outcome::Retry(cut(error, ERROR_BYTES)),
        Answer::Fatal(error) => Outcome::Fatal(cut(error, ERROR_BYTES)),
    })
}
