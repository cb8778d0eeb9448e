//! The consumers of jobs in mid-flow, which stay on the version that they began on.

use std::{borrow::Cow, sync::Arc};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wharfie_model::{definition::WorkerDefinition, life::Standing};

use super::{Assignment, Consumer, Dispatch, resident::Resident};
use crate::Result;

/// By version, each loaded once. They go with the active consumer, so they too follow the operator's settings.
#[derive(Default)]
pub(super) struct Pinned(Mutex<HashMap<u32, Arc<OnceCell<Arc<Consumer>>>>>);

impl Consumer {
    /// The consumer that is to run `job`, unless its version cannot be loaded.
    pub async fn for_job<'a>(self: &'a Arc<Self>, dispatch: &Dispatch, job: &Standing) -> Option<Cow<'a, Arc<Self>>> {
        let Some(version) = self.other_version_for(job) else { return Some(Cow::Borrowed(self)) };
        let loaded = Box::pin(self.on_version(dispatch, version)).await.inspect_err(|error| {
            tracing::error!(job = %job.id, "cannot load version {version}, which the job is on: {error}");
        });
        loaded.ok().map(Cow::Owned)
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
        let Assignment { queue, resident } = &self.assignment;
        let load = || async {
            let active = &resident.worker;
            let definition = WorkerDefinition { activations: vec![version], ..active.definition.clone() };
            let worker =
                dispatch.definitions.read_worker(active.namespace.clone(), &active.manifest.name, definition).await?;
            let program = dispatch.programs.get(&worker.version.component).await?;
            let resident = Resident::new(worker.into(), resident.share.clone());
            Ok(Self::new(Assignment { queue: queue.clone(), resident }, program))
        };
        let cell = self.pinned.0.lock().entry(version).or_default().clone();
        cell.get_or_try_init(load).await.cloned()
    }
}
