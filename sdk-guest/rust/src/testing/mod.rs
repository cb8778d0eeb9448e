//! Runs handlers under plain `cargo test`, with no server and no WebAssembly.
//!
//! It knows no manifest and no limits on size: every queue is granted, and no job has a twin.

mod connector;
mod outside;
mod steps;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

pub use self::{
    connector::{TestConnector, TestPage},
    outside::{SentRequest, SqlError, Statement},
};
use crate::{
    Body, Context, IntoBody, Level, Options, Outcome, Result,
    body::decode,
    handler::dispatch,
    host::{Effects, Entry, Flows, Host, Outside, Trail},
};

/// A worker's state, new jobs and log, kept from one run to the next.
#[derive(Debug, Default)]
pub struct TestWorker {
    /// What the next run learns from [`Context::job`].
    pub job: TestJob,
    committed: Effects,
    outside: Rc<RefCell<Outside>>,
    flows: Rc<RefCell<Flows>>,
    log: Vec<(Level, String)>,
    progress: Vec<(f64, String)>,
    failure: Option<(String, serde_json::Value)>,
}

/// The details of a job under test. [`Job`](crate::Job) says what each means.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct TestJob {
    pub id: String,
    pub queue: String,
    pub content_type: String,
    pub headers: BTreeMap<String, String>,
    pub key: Option<String>,
    pub tags: BTreeSet<String>,
    pub attempt: u32,
    pub max_attempts: u32,
    pub checkpoint: Option<Vec<u8>>,
    pub idempotency_key: String,
}

impl Default for TestJob {
    fn default() -> Self {
        Self {
            id: "test-job".into(),
            queue: "test".into(),
            content_type: "application/json".into(),
            headers: BTreeMap::new(),
            key: None,
            tags: BTreeSet::new(),
            attempt: 1,
            max_attempts: 12,
            checkpoint: None,
            idempotency_key: "test-key".into(),
        }
    }
}

/// A job that a handler added.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Enqueued {
    /// The id that the handler was given.
    pub id: String,
    /// The queue that it was added to.
    pub queue: String,
    /// Its payload.
    pub payload: Body,
    /// Its options.
    pub options: Options,
}

impl TestWorker {
    /// A worker with no state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `handler` as one attempt. Its state writes, jobs and blobs are kept only if it returns `Ok`.
    /// A handler that has steps needs [`Self::run`].
    pub fn call<T, E>(&mut self, handler: impl FnOnce(&Context) -> Result<T, E>) -> Result<T, E> {
        let effects = self.committed.clone().into();
        let (page, log, progress, failure) = Default::default();
        let outside = self.outside.clone();
        let blobs: BTreeSet<String> = outside.borrow().blobs.keys().cloned().collect();
        let (queue, job) = (self.job.queue.clone(), self.job.clone());
        let (flows, trail) = (self.flows.clone(), Trail::starting_from(self.committed.clone(), blobs).into());
        let host = Host { queue, job, effects, outside, flows, trail, page, log, progress, failure };
        let context = Context { host };
        let answer = handler(&context);
        self.log.append(&mut context.host.log.into_inner());
        self.progress = context.host.progress.into_inner();
        self.failure = context.host.failure.into_inner().filter(|_| answer.is_err());
        if answer.is_ok() {
            self.committed = context.host.effects.into_inner();
        } else {
            let Trail { committed, blobs, .. } = context.host.trail.into_inner();
            self.committed = committed;
            self.outside.borrow_mut().blobs.retain(|id, _| blobs.contains(id));
        }
        answer
    }

    /// Runs a job as a server does: picks the handler of `queue`, decodes `payload` and encodes the
    /// answer. After `again`, the next run gets the checkpoint.
    ///
    /// Panics if `payload` cannot be written as JSON.
    #[track_caller]
    pub fn run(&mut self, queue: &str, payload: impl IntoBody) -> Result<Outcome<Body>> {
        let Body { content_type, bytes } = payload.into_body().expect("the payload should be writable as JSON");
        (self.job.queue, self.job.content_type) = (queue.into(), content_type);
        let outcome = self.call_through_waits(|context| dispatch(context, queue, bytes.clone()))?;
        self.job.checkpoint = match &outcome {
            Outcome::Again { checkpoint, .. } => Some(checkpoint.clone()),
            Outcome::Done(_) => None,
        };
        Ok(outcome)
    }

    /// Like [`Self::run`], for a job that should end with a JSON result. Panics if it answers `again`.
    #[track_caller]
    pub fn result<T: DeserializeOwned>(&mut self, queue: &str, payload: impl IntoBody) -> Result<T> {
        match self.run(queue, payload)? {
            Outcome::Done(result) => Ok(decode(&result.bytes).expect("the result should fit the type asked for")),
            Outcome::Again { .. } => panic!("the handler answered `again`; use `TestWorker::run` to see that"),
        }
    }

    /// Seeds `key` with `value` as JSON. Panics if it cannot be written so.
    #[track_caller]
    pub fn set_state(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.set_state_bytes(key, serde_json::to_vec(value).expect("the value should be writable as JSON"));
    }

    /// Seeds `key` with `value` as it is.
    pub fn set_state_bytes(&mut self, key: &str, value: impl Into<Vec<u8>>) {
        self.committed.state.insert(key.into(), Entry { value: value.into(), expires_in: None });
    }

    /// The committed value of `key`, read as JSON. Panics if it does not fit `T`.
    #[track_caller]
    pub fn state<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        Some(decode(self.state_bytes(key)?).expect("the value should fit the type asked for"))
    }

    /// The committed value of `key`.
    pub fn state_bytes(&self, key: &str) -> Option<&[u8]> {
        self.committed.state.get(key).map(|entry| &*entry.value)
    }

    /// The keys that have a committed value, in byte order.
    pub fn state_keys(&self) -> Vec<&str> {
        self.committed.state.keys().map(String::as_str).collect()
    }

    /// Lets `time` pass for the expiry of state.
    pub fn advance(&mut self, time: Duration) {
        self.committed.state.retain(|_, entry| {
            entry.expires_in = entry.expires_in.map(|left| left.saturating_sub(time));
            entry.expires_in != Some(Duration::ZERO)
        });
    }

    /// The jobs that committed attempts added, oldest first.
    pub fn enqueued(&self) -> &[Enqueued] {
        &self.committed.jobs
    }

    /// What every attempt logged, failed ones too.
    pub fn log(&self) -> &[(Level, String)] {
        &self.log
    }

    /// Each fraction and message that the last attempt reported.
    pub fn progress(&self) -> &[(f64, String)] {
        &self.progress
    }

    /// The code and the details that the last run gave its failure.
    pub fn failure(&self) -> Option<(&str, &serde_json::Value)> {
        self.failure.as_ref().map(|(code, details)| (code.as_str(), details))
    }
}
