//! A handler's way to the host: its job, new jobs, the outside and the log. Nothing is fetched until asked for.

use std::fmt::Display;

use serde::de::DeserializeOwned;

use crate::{
    Blobs, Body, CallError, IntoBody, Options, Refusal, State,
    body::{decode, unwritable},
    error::Cause,
    host::Host,
    http::Client,
    sql::Sql,
};

/// What a handler can see and do during one attempt.
pub struct Context {
    pub(crate) host: Host,
}

/// How much a line of the log matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Detail for finding a fault.
    Debug,
    /// The ordinary course of the work.
    Info,
    /// Something odd that the work survived.
    Warn,
    /// Something that failed.
    Error,
}

impl Context {
    /// The job that is running.
    pub fn job(&self) -> Job<'_> {
        Job { host: &self.host }
    }

    /// The worker's own key-value store.
    pub fn state(&self) -> State<'_> {
        State { host: &self.host }
    }

    /// The `[config]` value of `key`. Ask for an `Option` if it may be absent. A failure is retried
    /// under `?`, since an operator can change the value.
    pub fn config<T: DeserializeOwned>(&self, key: &str) -> Result<T, CallError> {
        let value = match self.host.config(key) {
            Some(json) => decode(json.as_bytes()).map_err(|cause| cause.to_string()),
            None => decode(b"null").map_err(|_| "it is not set; add it under [config] in wharfie.toml".into()),
        };
        value.map_err(|message| Cause::new(Refusal::Denied, message).during("reading the config key", key))
    }

    /// All of `[config]` as one struct or map.
    pub fn all_config<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        decode(self.host.all_config().as_bytes())
            .map_err(|cause| Cause::new(Refusal::Denied, cause.to_string()).during("reading", "[config]"))
    }

    /// A secret that the manifest lists under `[allow]`. An upstream's credentials need no such grant:
    /// the host adds them.
    pub fn secret(&self, name: &str) -> Result<String, CallError> {
        self.host.secret(name).map_err(|cause| cause.during("reading the secret", name))
    }

    /// A client for paths below the URL of `[upstreams.NAME]`.
    pub fn upstream<'a>(&'a self, name: &'a str) -> Client<'a> {
        Client { host: &self.host, upstream: Some(name) }
    }

    /// A client for whole URLs, each of which one of the manifest's upstreams must cover.
    pub fn http(&self) -> Client<'_> {
        Client { host: &self.host, upstream: None }
    }

    /// The PostgreSQL database of `[upstreams.NAME]`.
    pub fn sql<'a>(&'a self, name: &'a str) -> Sql<'a> {
        Sql { host: &self.host, upstream: name }
    }

    /// Bytes too large for a payload.
    pub fn blobs(&self) -> Blobs<'_> {
        Blobs { host: &self.host }
    }

    /// Adds a job to `queue` and returns its id. The job comes to exist only if this attempt commits.
    ///
    /// The queue is one of the worker's own, or one that its manifest lists under `[allow]`.
    pub fn enqueue(&self, queue: &str, payload: impl IntoBody) -> Result<String, CallError> {
        enqueue(queue, payload, |body| self.host.enqueue(queue, body))
    }

    /// Like [`Self::enqueue`], with a delay, a priority or other options.
    pub fn enqueue_with(&self, queue: &str, payload: impl IntoBody, options: &Options) -> Result<String, CallError> {
        enqueue(queue, payload, |body| self.host.enqueue_with(queue, body, options))
    }

    /// Says how far the job has come, from 0 to 1, for the API to show while it runs. Call it as often
    /// as you like: the latest report is stored a few times a second.
    pub fn report_progress(&self, fraction: f64, message: impl Display) {
        self.host.report_progress(fraction, &message.to_string());
    }

    /// Gives the failure that the handler is about to return a `code` and `details`, for programs to act
    /// on. They show in the job's history. The last call counts, and only if the attempt fails.
    pub fn describe_failure(&self, code: impl Display, details: impl serde::Serialize) -> Result<(), CallError> {
        let code = code.to_string();
        let details = serde_json::to_string(&details).map_err(|error| Cause::invalid(error.to_string()));
        let described = details.and_then(|details| self.host.describe_failure(&code, &details));
        described.map_err(|cause| cause.during("describing the failure", &code))
    }

    /// Adds a line to the attempt's log, which is kept whether or not the attempt commits.
    pub fn log(&self, level: Level, message: impl Display) {
        self.host.log(level, &message.to_string());
    }

    /// Logs at [`Level::Debug`].
    pub fn debug(&self, message: impl Display) {
        self.log(Level::Debug, message);
    }

    /// Logs at [`Level::Info`].
    pub fn info(&self, message: impl Display) {
        self.log(Level::Info, message);
    }

    /// Logs at [`Level::Warn`].
    pub fn warn(&self, message: impl Display) {
        self.log(Level::Warn, message);
    }

    /// Logs at [`Level::Error`].
    pub fn error(&self, message: impl Display) {
        self.log(Level::Error, message);
    }
}

fn enqueue(
    queue: &str,
    payload: impl IntoBody,
    send: impl FnOnce(Body) -> Result<String, Cause>,
) -> Result<String, CallError> {
    let id = payload.into_body().map_err(unwritable).and_then(send);
    id.map_err(|cause| cause.during("enqueueing to", queue))
}

/// The job that is running. Each method asks the host.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    host: &'a Host,
}

impl Job<'_> {
    /// The job's id, as the API shows it.
    pub fn id(self) -> String {
        self.host.id()
    }

    /// The queue that the job came from. It is empty in a reply handler.
    pub fn queue(self) -> String {
        self.host.queue.clone()
    }

    /// The media type of the payload.
    pub fn content_type(self) -> String {
        self.host.content_type()
    }

    /// The job's headers, sorted by name.
    pub fn headers(self) -> Vec<(String, String)> {
        self.host.headers()
    }

    /// The value of the header `name`, in any case.
    pub fn header(self, name: &str) -> Option<String> {
        self.headers().into_iter().find(|(header, _)| header.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The job's key. No other job of its queue with that key runs until this attempt has ended.
    pub fn key(self) -> Option<String> {
        self.host.key()
    }

    /// The job's tags, sorted.
    pub fn tags(self) -> Vec<String> {
        self.host.tags()
    }

    /// Which try this is: 1 at first, and one more after each failure. It starts over after `again`.
    pub fn attempt(self) -> u32 {
        self.host.attempt()
    }

    /// The number of the try after whose failure the job is dead.
    pub fn max_attempts(self) -> u32 {
        self.host.max_attempts()
    }

    /// A key for calls to outside services: the same on every retry, and different for each job and
    /// after each `again`. Inside a step, it is that step's own.
    pub fn idempotency_key(self) -> String {
        self.host.idempotency_key()
    }

    /// What the last [`Outcome::again`](crate::Outcome::again) left for this run.
    pub fn checkpoint<T: DeserializeOwned>(self) -> Result<Option<T>, CallError> {
        let checkpoint = self.checkpoint_bytes().as_deref().map(decode).transpose();
        checkpoint.map_err(|cause| cause.during("reading the checkpoint of a job in", &self.host.queue))
    }

    /// The checkpoint as it was stored.
    pub fn checkpoint_bytes(self) -> Option<Vec<u8>> {
        self.host.checkpoint()
    }
}
