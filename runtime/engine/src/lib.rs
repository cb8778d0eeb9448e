//! Wharfie's engine: it accepts jobs, deploys workers, and runs the one on the other.
//!
//! It knows no HTTP server and no SQL. Every call names the namespace that it acts in.

mod catalog;
mod chores;
mod definitions;
mod dispatch;
mod error;
mod intake;
mod jobs;
mod leases;
mod outcome;
mod programs;
mod queues;
mod schedules;
mod state;
mod workers;

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
use wharfie_model::name::Name;
use wharfie_sandbox::Sandbox;
use wharfie_store::Store;
pub use wharfie_store::{JobCursor, JobRecord, JobSummary, LoggedAttempt, Node, StoreError};

pub use crate::{
    catalog::{Queue, Worker},
    error::{Error, Result},
    jobs::{
        Accepted, Action, BatchError, Duplicate, Idempotency, InQueue, JobQuery, JobStatus, Jobs, Page, Submission,
    },
    leases::{LeaseToken, Leases, Loan},
    queues::{QueueStatus, Queues},
    schedules::{ScheduleHistory, ScheduleStatus, Schedules},
    state::State,
    workers::{Deployment, Upload, Workers},
};
use crate::{definitions::Definitions, dispatch::Dispatch, programs::Programs};

/// The handles of the engine's parts.
#[derive(Clone)]
pub struct Engine {
    /// Submitting jobs and reading them.
    pub jobs: Jobs,
    /// Queues and their policies.
    pub queues: Queues,
    /// Lending jobs to outside processes.
    pub leases: Leases,
    /// Schedules.
    pub schedules: Schedules,
    /// Deploying workers.
    pub workers: Workers,
    /// Workers' state, from the outside.
    pub state: State,
    store: Store,
    dispatch: Arc<Dispatch>,
    stopping: CancellationToken,
}

impl Engine {
    /// Starts running the jobs of `only_workers`, or of every worker.
    pub async fn start(store: Store, sandbox: Sandbox, only_workers: Option<Vec<Name>>) -> Result<Self> {
        let stopping = CancellationToken::new();
        let definitions = Definitions::load(store.clone()).await?;
        let programs = Programs::new(store.clone(), sandbox.clone());
        let dispatch = Dispatch::start(
            store.clone(),
            sandbox,
            definitions.clone(),
            programs.clone(),
            only_workers,
            stopping.clone(),
        );
        let schedules = Schedules { store: store.clone(), definitions: definitions.clone() };
        let chores = chores::run(store.clone(), definitions.clone(), schedules.clone());
        tokio::spawn(stopping.clone().run_until_cancelled_owned(chores));
        let jobs = Jobs {
            store: store.clone(),
            definitions: definitions.clone(),
            programs: programs.clone(),
            stopping: stopping.clone(),
        };
        Ok(Self {
            queues: Queues { store: store.clone(), definitions: definitions.clone() },
            leases: Leases { jobs: jobs.clone(), intake: dispatch.intake.clone() },
            schedules,
            workers: Workers { store: store.clone(), definitions: definitions.clone(), programs, jobs: jobs.clone() },
            jobs,
            state: State { store: store.clone(), definitions },
            store,
            dispatch,
            stopping,
        })
    }

    /// The nodes that share this one's store, and so serve `namespace`.
    pub async fn nodes(&self, namespace: &Name) -> Result<Vec<Node>> {
        self.jobs.definitions.find(namespace, |_| Ok(())).await?;
        Ok(self.store.nodes().await?)
    }

    /// Fails if this node should not be sent work at the moment.
    pub async fn check_ready(&self) -> Result<()> {
        if self.stopping.is_cancelled() {
            return Err(StoreError::Unavailable("this node is shutting down".into()).into());
        }
        Ok(self.store.check().await?)
    }

    /// Stops claiming and ends all waits. Running attempts get `grace` to finish; the rest go back
    /// with no attempt spent. The store stays open, for requests that are still being answered.
    pub async fn drain(&self, grace: Duration) {
        self.stopping.cancel();
        self.dispatch.drain(grace).await;
    }
}
