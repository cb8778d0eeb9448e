//! Wharfie's storage: one contract, with SQLite and PostgreSQL behind it.
//!
//! Every write is a [`Change`] that the model judges; the SQL here only locks, reads and writes.
//! It is written once for both databases. A back end adds what differs: how a batch is sent and
//! committed, how jobs are claimed, and how other nodes hear of it.

mod accounts;
mod backend;
mod blobs;
mod claim;
mod clock;
mod collector;
mod committer;
mod details;
mod error;
mod flows;
mod holdings;
mod line;
mod node;
mod objects;
mod postgres;
mod pulse;
mod read;
mod recordings;
mod rows;
mod signals;
mod snapshot;
mod sql;
mod sqlite;
mod transfer;
mod writes;

use std::{path::PathBuf, sync::Arc};

use wharfie_model::{
    change::{Change, Verdict},
    name::Scope,
    policy::Rulebook,
    shared::Shared,
    time::Time,
};

pub use crate::{
    backend::SharedTurn,
    claim::{Claimed, Demand},
    clock::Clock,
    collector::{Collector, Deletion},
    committer::Answer,
    error::{OpenError, Result, StoreError},
    node::{Node, NodeProfile},
    objects::{ObjectError, Objects, Parts},
    pulse::{Commits, Moves},
    read::{JobCursor, JobFilter, JobPage, JobRecord, JobSummary, LoggedAttempt, ReadyJob, Strand},
    signals::{Ended, Interest, Signals, Watch},
    transfer::{Contents, Ending, Loaded, Outline, Target, TransferError},
};
use crate::{
    backend::{Backend, Context},
    committer::Committer,
    read::Gatherers,
};

/// Where the data is.
#[derive(Clone)]
pub enum Location {
    /// A SQLite file, which one process owns at a time.
    Sqlite(PathBuf),
    /// A PostgreSQL URL, which several nodes may share.
    Postgres(String),
}

/// A handle on an open store.
#[derive(Clone)]
pub struct Store {
    context: Shared<Context>,
    backend: Arc<dyn Backend>,
    committer: Shared<Committer>,
    gatherers: Shared<Gatherers>,
}

impl Store {
    /// Opens and migrates the store, and joins it as a node.
    pub async fn open(location: &Location, profile: NodeProfile, clock: Clock) -> Result<Self, OpenError> {
        let (context, backend) = match location {
            Location::Sqlite(path) => sqlite::open(path, profile, clock).await?,
            Location::Postgres(url) => postgres::open(url, profile, clock).await?,
        };
        let committer = Committer::start(backend.clone(), context.clone());
        Ok(Self { context: context.into(), backend, committer: Shared::new(committer), gatherers: Shared::default() })
    }

    /// The time, as every node of this store sees it.
    pub fn now(&self) -> Time {
        self.context.clock.now()
    }

    /// A number that no node has minted before.
    pub fn mint(&self, now: Time) -> i64 {
        self.context.mint.next(now)
    }

    /// A random number that tells this store's data from any other's.
    pub fn installation(&self) -> i64 {
        self.context.node.installation
    }

    /// Wake-ups for what this node, or another, has committed.
    pub fn signals(&self) -> &Signals {
        &self.context.signals
    }

    /// Queues `change` at once for the next commit. The answer comes after that commit is synced.
    pub fn commit(&self, change: Change) -> impl Future<Output = Result<Verdict>> + use<> {
        let answer = self.committer.submit(change);
        async move { answer.await.0 }
    }

    /// Like [`Self::commit`], but also gives back a change that was not made, to be tried again.
    pub fn commit_or_return(&self, change: Change) -> impl Future<Output = Answer> + Unpin + use<> {
        self.committer.submit(change)
    }

    /// Queues `change`, and has the committer pass its answer to `then`, which must be brief. This
    /// spares waking a task for an answer that is nearly always yes.
    pub fn commit_then(&self, change: Change, then: impl FnOnce(Answer) + Send + 'static) {
        self.committer.submit_then(change, then);
    }

    /// Sets the rules that this node's commits apply from now on. What is kept in memory for any other queue goes.
    pub fn set_rules(&self, rules: Rulebook) {
        self.context.signals.forget_queues_outside(&rules);
        self.backend.forget_queues_outside(&rules);
        *self.context.rules.write() = Arc::new(rules);
    }

    /// Waits until no other node has its turn at the state key. A turn only spares conflicts:
    /// commits are checked with or without one.
    pub async fn take_turn(&self, scope: &Scope, key: &str, turn: &mut SharedTurn) {
        self.backend.take_turn(&rows::state_path(scope, key), turn).await;
    }

    /// Fails if the store cannot be used at the moment.
    pub async fn check(&self) -> Result<()> {
        self.revision().await.map(drop)
    }

    /// Commits what is queued, marks this node's exit as clean, and lets go of the database.
    pub async fn close(&self) {
        self.committer.stop().await;
        self.backend.close().await;
    }
}
