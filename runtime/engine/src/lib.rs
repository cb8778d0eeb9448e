//! Wharfie's engine: it accepts jobs, deploys workers, and runs the one on the other.
//!
//! It knows no HTTP server and no SQL. Every call names the namespace that it acts in.

pub mod access;
mod audit;
mod backups;
mod blobs;
mod bridges;
mod catalog;
mod chores;
mod connections;
mod definitions;
mod dispatch;
mod embedded;
mod error;
mod folders;
mod hooks;
mod input;
mod intake;
mod jobs;
pub mod keys;
mod leases;
mod namespaces;
mod oauth;
mod outcome;
mod overrides;
mod programs;
mod queues;
mod quotas;
mod reach;
mod recordings;
mod schedules;
mod secrets;
mod shares;
mod state;
pub mod status;
mod swap;
mod traces;
pub mod usage;
mod workers;

use std::{ops::Deref, path::PathBuf, sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
pub use wharfie_model as model;
use wharfie_model::{name::Name, shared::Shared};
use wharfie_outbound::Outbound;
use wharfie_sandbox::Sandbox;
pub use wharfie_sandbox::compile_if_asked;
use wharfie_store::Store;
pub use wharfie_store::{JobCursor, JobRecord, JobSummary, LoggedAttempt, Node, ReadyJob, StoreError, Strand};

use crate::{
    access::StoredTokens,
    definitions::Definitions,
    dispatch::{Dispatch, World},
    programs::Programs,
    status::Monitor,
    usage::Usage,
};
pub use crate::{
    audit::{Audit, AuditQuery},
    blobs::{BlobLink, BlobSettings, BlobWriter, Blobs, LinkUse},
    bridges::{Activity, Bridges, ClaimsOf, DestinationCheck, Health, HealthBoard, RelayEnd, SectionCheck},
    catalog::{Connection, Queue, Worker},
    connections::{Connections, Roster, Wish},
    dispatch::{Rehearsal, Replies, Reply, ReplyFailure, Seen, SourceHandler, SourceRun, Sources},
    error::{Error, Result},
    folders::{Mount, Mounts},
    hooks::{Delivery, Endpoint, HookHistory, Hooks, JwtError},
    jobs::{
        Accepted, AcceptedBatch, Action, BatchError, Duplicate, Idempotency, InQueue, JobQuery, JobStatus, Jobs, Page,
        Sequel, SequelJob, Signalled, StepStatus, Submission,
    },
    leases::{Answer, Consumed, LEASE_LAPSED, LeaseToken, Leases, Loan},
    namespaces::{Hold, NamespaceStatus, Namespaces},
    oauth::{Authorized, ConsentLink, Consents, Revocation},
    overrides::Overrides,
    queues::{QueueStatus, Queues},
    quotas::Quotas,
    schedules::{ScheduleHistory, ScheduleStatus, Schedules},
    secrets::{
        KeyRole, KeyRotation, KeySource, KeyStatus, SecretSource, SecretSources, SecretStatus, Secrets, SecretsKeys,
    },
    shares::Shares,
    state::State,
    traces::{Sending, Traces},
    workers::{Deployment, Upload, Workers},
};

/// What the operator has given this node.
pub struct Settings {
    /// The folder whose disk is watched.
    pub data: PathBuf,
    /// The workers that run here, or nothing for all.
    pub only_workers: Option<Vec<Name>>,
    /// The client for upstreams.
    pub outbound: Outbound,
    /// Where secrets come from.
    pub secrets: SecretSources,
    /// Where blobs are kept.
    pub blobs: BlobSettings,
    /// The folders that manifests may ask for.
    pub mounts: Mounts,
    /// What starts spans.
    pub traces: Traces,
}

/// The handles of the engine's parts.
#[derive(Clone)]
pub struct Engine(Shared<Parts>);

impl Deref for Engine {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

/// What an [`Engine`] is made of.
pub struct Parts {
    /// Submitting jobs and reading them.
    pub jobs: Jobs,
    /// Namespaces and their ceilings.
    pub namespaces: Namespaces,
    /// Queues and their policies.
    pub queues: Queues,
    /// What namespaces hold.
    pub quotas: Quotas,
    /// Lending jobs to outside processes.
    pub leases: Leases,
    /// Schedules.
    pub schedules: Schedules,
    /// Deploying workers.
    pub workers: Workers,
    /// Connections.
    pub connections: Connections,
    /// The OAuth consents of connections' customers.
    pub consents: Consents,
    /// Workers' state, from the outside.
    pub state: State,
    /// Taking webhooks, and having guests answer them.
    pub hooks: Hooks,
    /// Secrets.
    pub secrets: Secrets,
    /// The keys that encrypt them.
    pub key_rotation: KeyRotation,
    /// The config values and upstream URLs that an operator sets.
    pub overrides: Overrides,
    /// Blobs.
    pub blobs: Blobs,
    /// Stored tokens.
    pub tokens: StoredTokens,
    /// The audit log.
    pub audit: Audit,
    /// What bridges need beside all that.
    pub bridges: Bridges,
    /// What starts spans.
    pub traces: Traces,
    /// What jobs have done and used.
    pub usage: Usage,
    monitor: Monitor,
    store: Store,
    dispatch: Arc<Dispatch>,
    stopping: CancellationToken,
}

impl Engine {
    /// Starts running jobs, and the chores.
    pub async fn start(store: Store, sandbox: Sandbox, settings: Settings) -> Result<Self> {
        let Settings { data, only_workers, outbound, secrets, blobs, mounts, traces } = settings;
        let stopping = CancellationToken::new();
        let definitions = Definitions::load(store.clone()).await?;
        let tenants = definitions.clone();
        outbound.follow_tenants(move |namespace| tenants.known(namespace).ok()?.tenant.clone());
        let programs = Programs::new(sandbox.clone(), definitions.clone());
        let secrets = Secrets::start(store.clone(), definitions.clone(), secrets, stopping.clone()).await?;
        let blobs = Blobs::start(store.clone(), definitions.clone(), blobs, secrets.clone(), stopping.clone());
        let mounts = Arc::new(mounts);
        let consents = Consents::new(store.clone(), definitions.clone(), secrets.clone(), outbound.clone());
        let usage = Usage::start(store.clone(), definitions.clone(), &stopping);
        let world = World::new(
            store.clone(),
            outbound.clone(),
            secrets.clone(),
            consents.clone(),
            blobs.clone(),
            mounts.clone(),
            usage.clone(),
        );
        let dispatch = Dispatch::start(
            store.clone(),
            sandbox.clone(),
            definitions.clone(),
            programs.clone(),
            World { traces: traces.clone(), ..world },
            only_workers,
            stopping.clone(),
        );
        let bridges = Bridges::new(store.clone(), definitions.clone(), stopping.clone());
        let schedules = Schedules { store: store.clone(), definitions: definitions.clone() };
        let jobs = Jobs {
            store: store.clone(),
            definitions: definitions.clone(),
            programs: programs.clone(),
            mounts,
            traces: traces.clone(),
            dispatch: dispatch.clone(),
            stopping: stopping.clone(),
        };
        let engine = Self(Shared::new(Parts {
            namespaces: Namespaces { store: store.clone(), definitions: definitions.clone(), bridges: bridges.clone() },
            queues: Queues { store: store.clone(), definitions: definitions.clone() },
            quotas: Quotas { store: store.clone(), definitions: definitions.clone() },
            leases: Leases::new(jobs.clone(), dispatch.intake.clone(), usage.clone()),
            tokens: StoredTokens::start(store.clone(), definitions.clone()).await,
            audit: Audit { store: store.clone(), definitions: definitions.clone() },
            schedules,
            key_rotation: KeyRotation::start(secrets.clone(), consents.clone(), stopping.clone()),
            consents,
            connections: Connections::start(jobs.clone(), secrets.clone(), bridges.clone()),
            workers: Workers {
                store: store.clone(),
                definitions: definitions.clone(),
                programs,
                jobs: jobs.clone(),
                dispatch: dispatch.clone(),
                bridges: bridges.clone(),
                secrets: secrets.clone(),
                mounts: jobs.mounts.clone(),
                outbound: outbound.clone(),
                deploying: Default::default(),
            },
            bridges,
            hooks: Hooks::start(jobs.clone(), secrets.clone(), Replies::new(dispatch.clone()), outbound),
            overrides: Overrides { definitions: definitions.clone(), secrets: secrets.clone() },
            secrets,
            blobs,
            jobs,
            traces,
            state: State { store: store.clone(), definitions },
            usage,
            monitor: Monitor::new(data),
            store,
            dispatch,
            stopping,
        }));
        tokio::spawn(engine.stopping.clone().run_until_cancelled_owned(chores::run(engine.clone(), sandbox)));
        tokio::spawn(engine.stopping.clone().run_until_cancelled_owned(engine.clone().keep_findings_stored()));
        Ok(engine)
    }

    /// The nodes that share this one's store, and so serve `namespace`.
    pub async fn nodes(&self, namespace: &Name) -> Result<Vec<Node>> {
        self.jobs.definitions.find(namespace, |_| Ok(())).await?;
        Ok(self.store.nodes().await?)
    }

    /// How the bridges are doing on this node. Reports name the operator's servers, so a tenant gets none.
    pub async fn bridge_health(&self, namespace: &Name) -> Result<Vec<Health>> {
        let is_tenant = self.jobs.definitions.find(namespace, |known| Ok(known.tenant.is_some())).await?;
        Ok(if is_tenant { Vec::new() } else { self.bridges.health.all() })
    }

    /// Fails if this node should not be sent work at the moment.
    pub async fn check_ready(&self) -> Result<()> {
        if self.stopping.is_cancelled() {
            return Err(StoreError::Unavailable("this node is shutting down".into()).into());
        }
        self.secrets.check_ready()?;
        Ok(self.store.check().await?)
    }

    /// Stops claiming and ends all waits. Running attempts get `grace` to finish; the rest go back
    /// with no attempt spent. The store stays open, for requests that are still being answered.
    pub async fn drain(&self, grace: Duration) {
        self.stopping.cancel();
        self.dispatch.drain(grace).await;
        self.hooks.finish().await;
        self.consents.finish().await;
        self.usage.finish().await;
    }
}
