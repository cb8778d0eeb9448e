//! Runs on a version other than the active one: a flow's, which stays on the version that it began
//! on, and those that a rollout gives to its candidate.

use std::{
    borrow::Cow,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wharfie_model::{definition::WorkerDefinition, life::Standing, rollout::Rollout, time::Time};
use wharfie_store::Claimed;

use super::{Assignment, Consumer, Dispatch, resident::Resident};
use crate::{Error, Result, Worker};

/// The active version stands in for a candidate that could not be loaded for this long.
const RETRY_CANDIDATE_AFTER: Duration = Duration::from_secs(10);

/// By version, each loaded once. They go with the active one, so they too follow the operator's settings.
pub(super) struct Others<T> {
    loaded: Mutex<HashMap<u32, Arc<OnceCell<Arc<T>>>>>,
    candidate_failed_at: Mutex<Option<Instant>>,
}

/// A run's part in a rollout.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    /// When the rollout began.
    pub rollout: Time,
    pub is_on_candidate: bool,
}

impl<T> Default for Others<T> {
    fn default() -> Self {
        Self { loaded: Mutex::default(), candidate_failed_at: Mutex::default() }
    }
}

impl<T> Others<T> {
    async fn get(&self, version: u32, load: impl Future<Output = Result<Arc<T>>>) -> Result<Arc<T>> {
        let cell = self.loaded.lock().entry(version).or_default().clone();
        cell.get_or_try_init(|| load).await.cloned()
    }

    /// Draws between `active` and the candidate that `load` gives.
    async fn draw<'a, F: Future<Output = Result<Arc<T>>>>(
        &self,
        active: &'a Arc<T>,
        (worker, rollout, lot): (&Worker, Rollout, u64),
        load: impl FnOnce() -> F,
    ) -> (Cow<'a, Arc<T>>, Option<Trial>) {
        let trial = |is_on_candidate| Some(Trial { rollout: rollout.started_at, is_on_candidate });
        let has_failed = || self.candidate_failed_at.lock().is_some_and(|at| at.elapsed() < RETRY_CANDIDATE_AFTER);
        if rollout.takes(lot) && !has_failed() {
            match Box::pin(load()).await {
                Ok(candidate) => return (Cow::Owned(candidate), trial(true)),
                Err(error) => {
                    *self.candidate_failed_at.lock() = Some(Instant::now());
                    let (namespace, worker, version) = (&worker.namespace, &worker.manifest.name, rollout.version);
                    tracing::error!(%namespace, %worker, version, "cannot load a rollout's candidate, so the active version runs: {error}");
                }
            }
        }
        (Cow::Borrowed(active), trial(false))
    }
}

impl Consumer {
    /// The consumer that is to run a job, unless it is on a version that cannot be loaded.
    pub async fn for_job<'a>(
        self: &'a Arc<Self>,
        dispatch: &Dispatch,
        Claimed { standing, job, .. }: &Claimed,
    ) -> Option<(Cow<'a, Arc<Self>>, Option<Trial>)> {
        if let Some(version) = self.other_version_for(standing) {
            let loaded = Box::pin(self.on_version(dispatch, version)).await.inspect_err(|error| {
                let namespace = &self.assignment.queue.namespace;
                tracing::error!(%namespace, job = %standing.id, "cannot load version {version}, which the job is on: {error}");
            });
            return loaded.ok().map(|consumer| (Cow::Owned(consumer), None));
        }
        let worker = &*self.assignment.resident.worker;
        Some(match worker.definition.rollout.filter(|_| Rollout::is_open_to(standing, job.as_deref())) {
            Some(rollout) => {
                let lot = standing.id.0.cast_unsigned();
                self.others.draw(self, (worker, rollout, lot), || self.on_version(dispatch, rollout.version)).await
            }
            None => (Cow::Borrowed(self), None),
        })
    }

    /// The version that `job` must run on, unless that is this one.
    fn other_version_for(&self, job: &Standing) -> Option<u32> {
        let worker = &self.assignment.resident.worker;
        let version = job.flow.as_ref()?.version?;
        // A queue may have passed to a worker that never had that version.
        (version != worker.version.number && worker.definition.version(version).is_some()).then_some(version)
    }

    /// The same queue's consumer on another `version` of its worker.
    async fn on_version(&self, dispatch: &Dispatch, version: u32) -> Result<Arc<Self>> {
        let load = async {
            let resident = self.assignment.resident.on_version(dispatch, version).await?;
            let program = dispatch.programs.get(&resident.worker.version.component).await?;
            Ok(Self::new(Assignment { queue: self.assignment.queue.clone(), resident }, program))
        };
        self.others.get(version, load).await
    }
}

impl Resident {
    /// The resident that is to answer a request.
    pub async fn for_reply<'a>(self: &'a Arc<Self>, dispatch: &Dispatch) -> (Cow<'a, Arc<Self>>, Option<Trial>) {
        let Some(rollout) = self.worker.definition.rollout else { return (Cow::Borrowed(self), None) };
        let load = || async {
            let candidate = self.on_version(dispatch, rollout.version).await?;
            super::reply::program_of(dispatch, &candidate).await.map(|_| candidate)
        };
        self.others.draw(self, (&self.worker, rollout, rand::random()), load).await
    }

    async fn on_version(&self, dispatch: &Dispatch, version: u32) -> Result<Arc<Self>> {
        let load = async {
            let active = &self.worker;
            let definition = WorkerDefinition { activations: vec![version], ..active.definition.clone() };
            let worker =
                dispatch.definitions.read_worker(active.namespace.clone(), &active.manifest.name, definition).await?;
            dispatch.check_runs(&worker).map_err(Error::Unavailable)?;
            Ok(Self::new(worker.into(), self.share.clone()))
        };
        self.others.get(version, load).await
    }
}
