//! A host that passes every call on to another, and notes the answers.

mod bodies;
mod outside;
mod reel;
mod steps;

use std::{collections::BTreeMap, mem, sync::Arc};

use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::value::RawValue;
use wharfie_model::{
    attempt::{LogLine, Progress},
    job::{Body, JobOptions, NewJob},
    state::{Entry, KeyPage},
    time::Time,
};
use wharfie_sandbox::{Ambient, Host, Outside, Refused, Steps, Task, Unavailable};

pub use self::reel::Allowance;
use self::reel::Reel;
use crate::{
    Origin, Recording, Summary,
    tape::{Ask, Given, Said, Tape},
};

/// Records one run. Nothing is encoded or masked unless the run fails, so one that succeeds costs little.
pub struct Recorder {
    host: Arc<dyn Host>,
    reel: Arc<Reel>,
    task: Task,
}

impl Recorder {
    /// A recorder of `task`'s run that keeps up to `limit` bytes of `host`'s answers.
    pub fn new(host: Arc<dyn Host>, task: Task, limit: usize, allowance: Allowance) -> Arc<Self> {
        Arc::new(Self { host, reel: Arc::new(Reel::new(limit, allowance)), task })
    }

    /// The recording of a run that has ended.
    pub async fn finish(&self, origin: Origin, summary: Summary, logs: &[LogLine]) -> Recording {
        // The guest's unread bodies belong to tasks that were aborted with it, and go when those next run.
        tokio::task::yield_now().await;
        let readers = mem::take(&mut self.reel.state.lock().readers);
        join_all(readers).await;
        let heard = mem::take(&mut self.reel.state.lock().heard);
        let config = self.host.outside().config(None).unwrap_or_default();
        let config: BTreeMap<String, &RawValue> = serde_json::from_str(&config).unwrap_or_default();
        let Task { job, checkpoint, attempt, max_attempts, .. } = &self.task;
        let given = Given {
            content_type: job.payload.content_type.to_string(),
            payload: job.payload.bytes.clone(),
            headers: job.headers.clone(),
            key: job.keys.key.as_deref().map(str::to_owned),
            tags: job.tags.clone(),
            checkpoint: checkpoint.clone(),
            attempt: *attempt,
            max_attempts: *max_attempts,
            may_have_steps: self.host.steps().is_some(),
            idempotency_key: self.host.idempotency_key(),
            config: config.into_iter().map(|(key, value)| (key, value.to_string())).collect(),
        };
        let logs = logs.iter().map(|line| (line.at.0, line.level, line.message.clone())).collect();
        Recording { origin, tape: Tape { given, heard, summary, logs } }
    }

    fn note(&self, ask: Ask, answer: Said) {
        self.reel.answer(self.reel.ask(ask, &[]), answer);
    }
}

fn said<T>(answer: &Result<T, Refused>, of: impl FnOnce(&T) -> Said) -> Said {
    answer.as_ref().map_or_else(|refused| Said::Refused(refused.clone()), of)
}

#[async_trait]
impl Host for Recorder {
    fn now(&self) -> Time {
        self.host.now()
    }

    fn idempotency_key(&self) -> String {
        self.host.idempotency_key()
    }

    fn report_progress(&self, progress: Progress) {
        self.host.report_progress(progress);
    }

    async fn read_state(&self, key: &str) -> Result<Option<Entry>, Unavailable> {
        let entry = self.host.read_state(key).await?;
        self.note(Ask::State(key.into()), Said::State(entry.as_ref().map(|entry| entry.value.clone())));
        Ok(entry)
    }

    async fn list_state(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<KeyPage, Unavailable> {
        let page = self.host.list_state(prefix, after, limit).await?;
        let ask = Ask::Keys { prefix: prefix.into(), after: after.map(str::to_owned), limit };
        self.note(ask, Said::Keys(page.keys.clone(), page.next.clone()));
        Ok(page)
    }

    fn prepare_job(&self, queue: &str, payload: Body, options: JobOptions) -> Result<NewJob, Refused> {
        let place = self.reel.ask(Ask::Enqueue(queue.into()), &payload.bytes);
        let prepared = self.host.prepare_job(queue, payload, options);
        self.reel.answer(place, said(&prepared, |new| Said::Job(new.job.id.0)));
        prepared
    }

    fn steps(&self) -> Option<&dyn Steps> {
        self.host.steps().and(Some(self))
    }

    fn ambient(&self) -> Option<Arc<dyn Ambient>> {
        Some(self.reel.clone())
    }

    fn outside(&self) -> &dyn Outside {
        self
    }
}
