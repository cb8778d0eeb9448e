//! All that a running guest needs from beyond the sandbox.

use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use wharfie_model::{
    BadInput,
    attempt::Progress,
    blob::{Blob, BlobId},
    job::{Body, JobOptions, NewJob},
    manifest::Access,
    name::Name,
    sql::{Rows, SqlError, Value},
    state::{Entry, KeyPage},
    time::Time,
    upstream::{CallBody, CallError, Timeouts},
};

/// Wharfie, as one run sees it. Nothing here writes.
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
    fn prepare_job(&self, queue: &str, payload: Body, options: JobOptions) -> Result<NewJob, Refused>;

    /// The run's clocks and chance, unless they are the machine's own.
    fn ambient(&self) -> Option<std::sync::Arc<dyn crate::Ambient>> {
        None
    }

    /// The jobs with which this one may share an instance, if its limits allow that.
    fn circle(&self) -> Option<crate::Circle> {
        None
    }

    /// The job's durable steps, if it can have any.
    fn steps(&self) -> Option<&dyn crate::Steps> {
        None
    }

    /// What the manifest grants beside that.
    fn outside(&self) -> &dyn Outside;
}

/// The answer to a call that has effects: the guest sees the inner error, and the outer one ends the run.
pub type Answer<T, E> = Result<Result<T, E>, Unavailable>;

/// What a manifest grants: values, folders, upstreams and blobs.
#[async_trait]
pub trait Outside: Send + Sync {
    /// One config value as JSON, or without a `key` the object of them all.
    fn config(&self, key: Option<&str>) -> Option<String>;

    /// The value of a secret that the guest may read.
    fn secret(&self, name: &str) -> Result<String, Refused>;

    /// The folders to open for the guest.
    fn folders(&self) -> Vec<Folder>;

    /// Sends a request to the upstream that it belongs to.
    async fn call(
        &self,
        request: http::Request<CallBody>,
        timeouts: Timeouts,
    ) -> Answer<http::Response<CallBody>, CallError>;

    /// Runs one statement, and commits it.
    async fn query(&self, upstream: &str, statement: &str, parameters: Vec<Value>) -> Answer<Rows, SqlError>;

    /// Begins a transaction.
    async fn begin(&self, upstream: &str) -> Result<Box<dyn Transaction>, SqlError>;

    /// Comes before a transaction's commit, which the run must not reach if this fails.
    async fn before_write(&self) -> Result<(), Unavailable>;

    /// A committed blob.
    async fn find_blob(&self, id: BlobId) -> Result<Blob, Refused>;

    /// A blob's bytes, from `offset` to its end.
    async fn read_blob(&self, blob: &Blob, offset: u64) -> Result<BoxStream<'static, Result<Bytes, Refused>>, Refused>;

    /// Begins a blob.
    async fn write_blob(&self, content_type: &str) -> Result<Box<dyn BlobSink>, Refused>;
}

/// An open SQL transaction, which is rolled back if it is dropped.
#[async_trait]
pub trait Transaction: Send {
    /// Runs one statement.
    async fn query(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Rows, SqlError>;

    /// Commits.
    async fn commit(self: Box<Self>) -> Result<(), SqlError>;
}

/// A blob that is being written.
#[async_trait]
pub trait BlobSink: Send {
    /// About how much memory it takes at the moment.
    fn weight(&self) -> usize;

    /// Adds bytes.
    async fn put(&mut self, bytes: Bytes) -> Result<(), Refused>;

    /// Syncs the bytes.
    async fn finish(self: Box<Self>, keep_for: Option<std::time::Duration>) -> Result<Blob, Refused>;
}

/// A folder of the host's, which the guest sees as `/NAME`.
#[derive(Clone, Debug)]
pub struct Folder {
    /// Its name.
    pub name: Name,
    /// Where it is.
    pub path: PathBuf,
    /// What the guest may do in it.
    pub access: Access,
}

/// The run must end with no outcome: the store cannot answer, or what the run read is stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unavailable;

/// Why the host did not do what a guest asked. The guest sees the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    /// The manifest does not grant it.
    #[error("{0}")]
    Denied(String),
    /// The manifest grants a queue that is not declared at the moment.
    #[error("{0}")]
    Undeclared(String),
    /// An argument breaks a rule.
    #[error(transparent)]
    Bad(#[from] BadInput),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}
