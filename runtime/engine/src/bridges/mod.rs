//! What the engine offers to bridges beyond its other parts: atomic changes, a say in deploys, and a
//! place for their health. It knows none of them by name.

mod front;
mod health;
mod relay;
mod tenants;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;
use wharfie_model::{
    BadInput,
    change::{Change, Verdict},
    job::{Body, JobOptions, NewJob},
    name::Scope,
    state::Entry,
    time::Time,
};
use wharfie_store::Store;

pub use self::health::{Activity, Health, HealthBoard};
pub use self::{relay::RelayEnd, tenants::ClaimsOf};
use crate::{
    Result,
    catalog::{Queue, Worker},
    definitions::Definitions,
};

/// Judges a worker that has a section for one bridge.
pub type SectionCheck = Box<dyn Fn(&Worker) -> Result<(), BadInput> + Send + Sync>;

/// Judges what a connection says to the bridge that is its destination.
pub type DestinationCheck = Box<dyn Fn(&serde_json::Value) -> Result<(), BadInput> + Send + Sync>;

/// The engine, as bridges use it.
#[derive(Clone)]
pub struct Bridges {
    /// How each bridge is doing on this node.
    pub health: HealthBoard,
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
    stopping: CancellationToken,
    checks: Arc<RwLock<BTreeMap<&'static str, SectionCheck>>>,
    destinations: Arc<RwLock<BTreeMap<&'static str, DestinationCheck>>>,
    claims: Arc<RwLock<BTreeMap<&'static str, ClaimsOf>>>,
    /// How the names of bridges' own queues begin, each with whether guests may enqueue there.
    reserved: Arc<RwLock<BTreeMap<&'static str, bool>>>,
}

impl Bridges {
    pub(crate) fn new(store: Store, definitions: Definitions, stopping: CancellationToken) -> Self {
        let (checks, destinations, claims, reserved) = Default::default();
        Self {
            health: HealthBoard::new(store.clone()),
            store,
            definitions,
            stopping,
            checks,
            destinations,
            claims,
            reserved,
        }
    }

    /// Lets manifests have a section for `bridge`, which `check` judges at each deploy.
    pub fn register(&self, bridge: &'static str, check: SectionCheck) {
        self.checks.write().insert(bridge, check);
    }

    /// Keeps manifests from consuming a queue whose name starts with `prefix`, and unless it `may_be_fed`,
    /// from enqueueing to one.
    pub fn reserve_queues(&self, prefix: &'static str, may_be_fed: bool) {
        self.reserved.write().insert(prefix, may_be_fed);
    }

    pub(crate) fn check(&self, worker: &Worker) -> Result<(), BadInput> {
        for (prefix, may_be_fed) in self.reserved.read().iter() {
            let fed = worker.manifest.allowed_queues.iter().filter(|_| !may_be_fed);
            if let Some(queue) = worker.manifest.queues.keys().chain(fed).find(|queue| queue.starts_with(*prefix)) {
                return Err(BadInput::Invalid(format!(
                    "the manifest names queue \"{queue}\", and those that start with \"{prefix}\" are a bridge's own; \
                     use another name, or the bridge's section"
                )));
            }
        }
        let checks = self.checks.read();
        worker.manifest.bridges.iter().try_for_each(|bridge| match checks.get(&**bridge) {
            Some(check) => check(worker),
            None => Err(BadInput::Invalid(format!(
                "the manifest has a [bridges.{bridge}] section, and there is no such bridge; use one of: {}",
                Vec::from_iter(checks.keys().copied()).join(", ")
            ))),
        })
    }

    /// Lets connections have `bridge` as their destination, with settings that `check` judges.
    pub fn register_destination(&self, bridge: &'static str, check: DestinationCheck) {
        self.destinations.write().insert(bridge, check);
    }

    pub(crate) fn check_destination(&self, bridge: &str, settings: &serde_json::Value) -> Result<(), BadInput> {
        let checks = self.destinations.read();
        let check = checks.get(bridge).ok_or_else(|| {
            let known = Vec::from_iter(["queue"].into_iter().chain(checks.keys().copied())).join(", ");
            BadInput::Invalid(format!("this server has no destination \"{bridge}\"; use one of: {known}"))
        })?;
        check(settings).map_err(|fault| fault.at(format_args!("destination \"{bridge}\"")))
    }

    /// Is cancelled when the node begins to stop. Running attempts then get their grace.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// The time, as every node sees it.
    pub fn now(&self) -> Time {
        self.store.now()
    }

    /// Checks a job, and gives it an id. It comes to exist with the change that carries it.
    pub fn new_job(&self, queue: &Queue, payload: Body, options: JobOptions) -> Result<NewJob, BadInput> {
        self.new_job_in(queue.id(), payload, options)
    }

    /// Queues `change` at once. The answer comes after its commit is synced.
    pub fn commit(&self, change: Change) -> impl Future<Output = Result<Verdict>> + use<> {
        let committing = self.store.commit(change);
        async { Ok(committing.await?) }
    }

    /// What is stored under `key`.
    pub async fn state(&self, scope: &Scope, key: &str) -> Result<Option<Entry>> {
        Ok(self.store.state(scope, key).await?)
    }

    /// Resolves at once, and then each time that workers or queues may have changed.
    pub fn definition_changes(&self) -> impl futures_util::Stream<Item = ()> + use<> {
        let mut catalogs = self.definitions.subscribe();
        catalogs.mark_changed();
        futures_util::stream::unfold(catalogs, |mut catalogs| async {
            catalogs.changed().await.ok().map(|()| ((), catalogs))
        })
    }
}
