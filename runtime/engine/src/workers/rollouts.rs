//! Starting, widening, promoting and dropping gradual rollouts.
//!
//! A rollout is part of its worker's definition, so it commits, reaches other nodes and is audited as a deploy is.

use std::sync::Arc;

use wharfie_model::{
    definition::WorkerDefinition,
    name::Name,
    rollout::{Percent, Rollout},
};

use super::{Deployment, Workers};
use crate::{
    Error, Result, access,
    catalog::{Namespace, Worker},
    connections,
    definitions::{Definitions, Edit},
};

impl Worker {
    /// Its rollout, which must be under way.
    pub fn rollout(&self) -> Result<Rollout> {
        self.definition.rollout.ok_or_else(|| {
            let name = &self.manifest.name;
            Error::NotFound(format!(
                "worker \"{name}\" has no rollout under way; `wharfie deploy --rollout 10` starts one"
            ))
        })
    }
}

impl Workers {
    /// Turns a deployment that has passed every check into a rollout of its version.
    pub(super) fn as_rollout(
        &self,
        known: &Namespace,
        whole: Deployment,
        share: Percent,
    ) -> Result<(Edit, Deployment)> {
        let (candidate, name) = (&whole.worker, &whole.worker.manifest.name);
        let refuse = |cause: &str| Error::Conflict(format!("cannot roll out worker \"{name}\" gradually: {cause}"));
        let active = known
            .workers
            .get(name)
            .ok_or_else(|| refuse("it has no version yet; deploy the first without a rollout"))?;
        let version = candidate.version.number;
        if version == active.version.number {
            return Err(refuse(&format!("this is version {version}, which is active; upload a changed one")));
        }
        candidate.manifest.check_can_run_beside(&active.manifest).map_err(|cause| refuse(&cause))?;
        connections::under_changed_worker(known, candidate)?;

        let same = active.definition.rollout.filter(|earlier| earlier.version == version);
        let started_at = same.map_or_else(|| self.store.now(), |earlier| earlier.started_at);
        let mut activations = active.definition.activations.clone();
        activations.retain(|number| candidate.definition.version(*number).is_some());
        let definition = WorkerDefinition {
            activations,
            versions: candidate.definition.versions.clone(),
            sizes: candidate.definition.sizes.clone(),
            rollout: Some(Rollout { version, share, started_at }),
            ..active.definition.clone()
        };
        let (edit, worker) = redefinition(known, active, definition, "rollout.start");
        Ok((edit, Deployment { worker, candidate: Some(whole.worker), ..whole }))
    }

    /// Changes the candidate's share. Its figures go on.
    pub async fn set_rollout_share(&self, namespace: &Name, name: &str, share: Percent) -> Result<Arc<Worker>> {
        let decide = |known: Arc<Namespace>| async move {
            let active = known.worker(name)?;
            self.definitions.held_candidate(&known, active).await?;
            let rollout = Some(Rollout { share, ..active.rollout()? });
            Ok(redefinition(&known, active, WorkerDefinition { rollout, ..active.definition.clone() }, "rollout.share"))
        };
        self.definitions.edit(namespace, decide).await
    }

    /// Makes the candidate the active version, if it would pass a deploy's checks now.
    pub async fn promote_rollout(&self, namespace: &Name, name: &str) -> Result<Arc<Worker>> {
        let decide = |known: Arc<Namespace>| async move {
            let worker = self.admitted(&known, self.definitions.read_candidate(known.worker(name)?).await?)?;
            Ok((Edit { action: Some("rollout.promote"), ..self.activation(&known, &worker)? }, worker))
        };
        self.definitions.edit(namespace, decide).await
    }

    /// Gives the active version all new runs again. The candidate stays a version, for the flows that are on it.
    pub async fn drop_rollout(&self, namespace: &Name, name: &str) -> Result<Arc<Worker>> {
        let decide = |known: Arc<Namespace>| async move {
            let active = known.worker(name)?;
            active.rollout()?;
            let definition = WorkerDefinition { rollout: None, ..active.definition.clone() };
            Ok(redefinition(&known, active, definition, "rollout.drop"))
        };
        self.definitions.edit(namespace, decide).await
    }
}

impl Definitions {
    /// A worker's candidate, if it has one, for a change that applies to both versions. The actor must
    /// hold all that it uses, or a narrow token could point its credentials at a new URL.
    pub async fn held_candidate(&self, known: &Namespace, active: &Worker) -> Result<Option<Worker>> {
        if active.definition.rollout.is_none() {
            return Ok(None);
        }
        let candidate = self.read_candidate(active).await?;
        access::check_holds(known, &candidate).map(|()| Some(candidate))
    }

    /// The worker as it would be with its candidate active.
    pub async fn read_candidate(&self, active: &Worker) -> Result<Worker> {
        let mut definition = active.definition.clone();
        definition.activate(active.rollout()?.version);
        self.read_worker(active.namespace.clone(), &active.manifest.name, definition).await
    }
}

/// The edit that gives `active` another definition, in which it is still active.
fn redefinition(
    known: &Namespace,
    active: &Worker,
    definition: WorkerDefinition,
    action: &'static str,
) -> (Edit, Arc<Worker>) {
    let worker = Worker::new(active.namespace.clone(), definition, active.version.clone(), active.manifest.clone());
    let worker = Arc::new(worker.under(known.tenant.as_deref()));
    let changed = Some((active.manifest.name.clone(), Some(worker.clone())));
    (Edit { worker: changed, action: Some(action), ..Edit::default() }, worker)
}
