//! The content pipeline: it reads connectors' sources page by page, and hands the items to destinations.
//!
//! It is made of ordinary jobs. Each channel, and the discovery of channels, is followed by one
//! long-lived job. What those know is kept in the connection's state, so a page's items, its cursor and
//! the guest's own writes are one commit, and two jobs that meet at a cursor conflict like any others.

mod backfill;
mod binaries;
mod delivery;
mod errands;
mod notes;
mod page;
mod poll;
mod progress;
mod report;
mod starter;
mod status;
mod step;
mod watch;
mod work;

use std::sync::Arc;

use wharfie_engine::{Connection, Engine, Error, Result, Sources, Worker};
use wharfie_model::{
    BadInput,
    change::Change,
    content::{ContentPolicy, Disposal},
    id::JobId,
    job::NewJob,
    time::Time,
};

pub use self::status::{ChannelStatus, Counts, Fault, Health, Status};
use self::{notes::Notes, work::Work};

/// The pipeline, as the API and bridges use it.
#[derive(Clone)]
pub struct Connectors {
    engine: Engine,
    sources: Sources,
}

impl Connectors {
    /// A handle, which starts nothing.
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), sources: engine.sources() }
    }

    /// Takes on connectors' jobs on this node, and starts connections as they are made or changed.
    pub fn start(&self) {
        self.sources.register(Arc::new(self.clone()));
        let stopping = self.engine.bridges.stopping().clone();
        tokio::spawn(stopping.run_until_cancelled_owned(self.clone().start_connections()));
    }

    /// Has the connection discover and read all its channels now, including those that have failed.
    pub async fn sync_now(&self, connection: &Connection) -> Result<JobId> {
        self.submit(Notes::of(connection), self.job(connection, &Work::WAKE_NOW)?).await
    }

    /// Forgets the connection's cursors, so that every channel is read from its start. A page that
    /// is being read does not commit.
    pub async fn reset(&self, connection: &Connection) -> Result<JobId> {
        let (mut notes, wake) = (Notes::of(connection), self.job(connection, &Work::WAKE_NOW)?);
        notes.set(notes::EPOCH, &wake.job.id);
        self.submit(notes, wake).await
    }

    /// Reads what every channel had from `from` until `to`, and leaves the cursors as they are.
    pub async fn backfill(&self, connection: &Connection, from: Option<Time>, to: Option<Time>) -> Result<JobId> {
        if let Some((from, to)) = from.zip(to).filter(|(from, to)| from >= to) {
            return Err(
                BadInput::Invalid(format!("`from` is {from}, which is not before `to`, {to}; swap them")).into()
            );
        }
        self.submit(Notes::of(connection), self.job(connection, &Work::BackfillAll { from, to })?).await
    }

    /// A job that destroys a record in the source. It is `done` only if the record is destroyed, or was gone.
    pub fn disposal(&self, connection: &Connection, record: Disposal) -> Result<NewJob> {
        if record.id.is_empty() {
            return Err(BadInput::Invalid("`id` is empty; give the id of the record to destroy".into()).into());
        }
        self.job(connection, &Work::Dispose { record })
    }

    /// Enqueues a [`Self::disposal`].
    pub async fn dispose(&self, connection: &Connection, record: Disposal) -> Result<JobId> {
        self.submit(Notes::of(connection), self.disposal(connection, record)?).await
    }

    /// Gives the job that stands for `job`, which may be a twin.
    async fn submit(&self, mut notes: Notes, job: NewJob) -> Result<JobId> {
        let id = job.job.id;
        notes.jobs.push(job);
        let receipt = self.engine.bridges.commit(Change::Apply(notes.into_effects())).await??;
        Ok(receipt.job_ids(vec![id]).pop().unwrap_or(id))
    }

    fn now(&self) -> Time {
        self.engine.bridges.now()
    }

    /// The connection's worker, if that is a connector.
    fn connector(&self, connection: &Connection) -> Result<Arc<Worker>> {
        let worker = self.sources.worker(connection)?;
        if worker.manifest.connector.is_some() {
            return Ok(worker);
        }
        Err(Error::Conflict(format!(
            "connection \"{}\" is of worker \"{}\", which is not a connector; its manifest has no [connector] section",
            connection.name, worker.manifest.name
        )))
    }
}

/// The options in force. A connection with no destination submits nothing.
fn policy_of(connection: &Connection, worker: &Worker) -> ContentPolicy {
    let definition = &connection.definition;
    let policy = ContentPolicy::of(&definition.content.options, &worker.manifest.connector.unwrap_or_default());
    ContentPolicy { submits: policy.submits && definition.destination.is_some(), ..policy }
}
