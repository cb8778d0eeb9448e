//! Deploying workers and rolling them back.

mod deletion;
mod files;
mod retirement;
mod rollouts;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use wharfie_model::{
    definition::QueueDefinition, id::QueueId, limits, manifest::Manifest, name::Name, rollout::Percent, state::Version,
};
use wharfie_outbound::Outbound;
use wharfie_store::Store;

use self::files::File;
use crate::{
    Bridges, Error, Jobs, Mounts, Result, Secrets,
    access::{self, Actor},
    catalog::{Namespace, Worker},
    definitions::{Definitions, Edit, not_drained},
    dispatch::Dispatch,
    folders,
    programs::Programs,
    reach,
    shares::Turnstile,
};

const DEPLOY_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// Deploys workers and reads them.
#[derive(Clone)]
pub struct Workers {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
    pub(crate) programs: Programs,
    pub(crate) jobs: Jobs,
    pub(crate) dispatch: Arc<Dispatch>,
    pub(crate) bridges: Bridges,
    pub(crate) secrets: Secrets,
    pub(crate) mounts: Arc<Mounts>,
    pub(crate) outbound: Outbound,
    pub(crate) deploying: Turnstile,
}

/// A component on its way to becoming a version.
pub struct Upload {
    /// The component.
    pub component: Bytes,
    /// A manifest in place of the embedded one.
    pub manifest: Option<String>,
    /// Whether to make every check but change nothing.
    pub dry_run: bool,
    /// The share of the runs that it is to take beside the active version, which it otherwise replaces.
    pub rollout: Option<Percent>,
}

/// What a deploy came to.
pub struct Deployment {
    /// The worker as it is, or after a dry run as it would be.
    pub worker: Arc<Worker>,
    /// False if the component and manifest were already a version.
    pub is_new_version: bool,
    /// In a rollout, the worker as it would be on the uploaded version.
    pub candidate: Option<Arc<Worker>>,
}

/// An upload that has been read.
struct Candidate {
    namespace: Name,
    manifest: Manifest,
    component: File,
    manifest_file: File,
    rollout: Option<Percent>,
}

impl Workers {
    /// Every worker, by name.
    pub async fn list(&self, namespace: &Name) -> Result<Vec<Arc<Worker>>> {
        Ok(self.definitions.current(namespace).await?.reached_workers().cloned().collect())
    }

    /// One worker.
    pub async fn get(&self, namespace: &Name, name: &str) -> Result<Arc<Worker>> {
        self.definitions.current(namespace).await?.worker(name).cloned()
    }

    /// The text of a worker's active manifest.
    pub async fn manifest_text(&self, worker: &Worker) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.definitions.file(&worker.version.manifest).await?).into_owned())
    }

    /// Checks, compiles and stores an upload, and makes it the worker's active version.
    pub async fn deploy(&self, namespace: &Name, name: &Name, upload: Upload) -> Result<Deployment> {
        let Upload { component, manifest, dry_run, rollout } = upload;
        let is_tenant = !namespace.is_default();
        if is_tenant && self.deploying.crowd(namespace) >= limits::TENANT_DEPLOYS {
            let cause = format!("the namespace has {} deploys under way, which is the limit", limits::TENANT_DEPLOYS);
            return Err(Error::OverQuota(format!("{cause}; send this one when they have ended"), DEPLOY_AGAIN_AFTER));
        }
        let turn = if is_tenant { Some(self.deploying.turn(namespace).await) } else { None };
        limits::check_size("the component", component.len(), limits::COMPONENT_BYTES)?;
        let embedded = wharfie_sandbox::embedded_manifest(&component)?;
        let text = manifest.or(embedded.map(str::to_owned)).unwrap_or_else(|| Manifest::plain_text(name));
        if is_tenant {
            limits::check_size("the manifest", text.len(), limits::TENANT_MANIFEST_BYTES)?;
        }
        let manifest = Manifest::parse(&text, Some(name))?;
        manifest.check_servers(&text, namespace, &self.outbound.provided_names())?;
        let (component, manifest_file) = (File::of(component).await?, File::of(text.into()).await?);
        let candidate = Candidate { namespace: namespace.clone(), manifest, component, manifest_file, rollout };

        let began = Version(self.store.mint(self.store.now()));
        // What the commit would refuse is refused here, before the long work.
        let known = self.definitions.current(namespace).await?;
        known.check_active(namespace)?;
        let (mut edit, deployment) = self.decide(&known, &candidate).await?;
        self.definitions.vet(namespace, &known, &mut edit).await?;
        for (queue, counts) in self.store.counts(&edit.require_drained).await? {
            let unfinished = counts.iter().filter(|(state, _)| !state.is_finished()).map(|(_, count)| count).sum();
            if unfinished > 0 {
                return Err(not_drained(&known.queues_by_id[&queue].name, unfinished));
            }
        }
        let File { digest, bytes } = &candidate.component;
        let program =
            self.programs.prepare(namespace, digest, bytes.clone(), !self.is_foreign(namespace, digest)).await?;
        let fits = program.check_fits(&deployment.candidate.as_ref().unwrap_or(&deployment.worker).manifest);

        // A task of its own, so that a caller who hangs up leaves no files that no version has.
        let this = self.clone();
        let finishing = tokio::spawn(Actor::current_or_server().perform(async move {
            let deployed = match fits {
                Err(misfit) => Err(misfit.into()),
                Ok(()) if dry_run => Ok(deployment),
                Ok(()) => this.install(&known, &candidate, began).await,
            };
            if is_tenant && (dry_run || deployed.is_err()) {
                this.programs.discard(&candidate.component.digest).await;
            }
            drop(turn);
            deployed
        }));
        finishing.await.map_err(Error::internal)?
    }

    /// Whether only other namespaces have a file that a tenant uploads. All the work is then done
    /// again, since a quick deploy would tell the tenant what they run.
    fn is_foreign(&self, namespace: &Name, digest: &str) -> bool {
        let catalog = self.definitions.catalog();
        let holders = Vec::from_iter(catalog.holders_of(digest));
        !namespace.is_default() && !holders.is_empty() && !holders.contains(&namespace)
    }

    async fn decide(&self, known: &Namespace, candidate: &Candidate) -> Result<(Edit, Deployment)> {
        let Candidate { namespace, manifest, component, manifest_file, rollout } = candidate;
        let mut definition = known.workers.get(&manifest.name).map(|it| it.definition.clone()).unwrap_or_default();
        if definition.version_of(&component.digest, &manifest_file.digest).is_none() {
            definition.forget(&self.unneeded_versions(known, &manifest.name).await?);
        }
        let (version, is_new_version) = definition.deploy(&component.digest, &manifest_file.digest, self.store.now());
        definition.sizes.extend([component, manifest_file].map(|file| (file.digest.clone(), file.bytes.len() as u64)));
        let worker = self.admitted(known, Worker::new(namespace.clone(), definition, version, manifest.clone()))?;
        crate::quotas::check_files(&self.store, known, &worker).await?;
        let (edit, whole) = (self.activation(known, &worker)?, Deployment { worker, is_new_version, candidate: None });
        match rollout {
            Some(share) => self.as_rollout(known, whole, *share),
            None => Ok((edit, whole)),
        }
    }

    /// A worker's old versions that no job is on.
    async fn unneeded_versions(&self, known: &Namespace, name: &Name) -> Result<BTreeSet<u32>> {
        let Some(worker) = known.workers.get(name) else { return Ok(BTreeSet::new()) };
        // An attempt that is still running may yet make its first step.
        let outdated = worker.definition.outdated(self.store.now().before(worker.manifest.limits.timeout));
        if outdated.is_empty() {
            return Ok(outdated);
        }
        // A queue that it has dropped may come back, with its dead letters.
        let queues = known.queues.values().filter(|it| it.worker.as_ref().is_none_or(|of| of.manifest.name == *name));
        Ok(&outdated - &self.store.versions_in_use(&Vec::from_iter(queues.map(|queue| queue.id()))).await?)
    }

    async fn install(&self, known: &Namespace, candidate: &Candidate, began: Version) -> Result<Deployment> {
        let Candidate { namespace, manifest, component, manifest_file, .. } = candidate;
        // A deleted worker's jobs and state must not pass to this one.
        self.clear_up(known).await?;
        if !known.workers.contains_key(&manifest.name) {
            self.drop_state(namespace, &manifest.name, began).await?;
        }
        let installed = self.store_and_activate(known, candidate).await;
        if installed.is_err() {
            let files = [component.digest.clone(), manifest_file.digest.clone()];
            if let Err(error) = self.definitions.abandon_files(namespace, &files).await {
                tracing::warn!(%namespace, "cannot remove the files of a failed deploy: {error}");
            }
        }
        installed
    }

    async fn store_and_activate(&self, at_first: &Namespace, candidate: &Candidate) -> Result<Deployment> {
        let Candidate { namespace, component, manifest_file, .. } = candidate;
        // Deleting another worker may take the same files away. They are then stored again, but not
        // while other edits wait for this one.
        let decide = |known: Arc<Namespace>| async move {
            if known.created_at() != at_first.created_at() {
                let cause =
                    format!("namespace \"{namespace}\" was deleted during the deploy, and made anew; deploy again");
                return Err(Error::Conflict(cause));
            }
            if !component.is_in(&self.store).await? || !manifest_file.is_in(&self.store).await? {
                return Ok((Edit::default(), None));
            }
            self.decide(&known, candidate).await.map(|(edit, deployment)| (edit, Some(deployment)))
        };
        loop {
            for file in [component, manifest_file] {
                if self.is_foreign(namespace, &file.digest) || !file.is_in(&self.store).await? {
                    file.write_to(&self.store).await?;
                }
            }
            if let Some(deployment) = self.definitions.edit(namespace, decide).await? {
                return Ok(deployment);
            }
        }
    }

    /// Activates version `to`, or else the version that was active before the present one.
    pub async fn roll_back(&self, namespace: &Name, name: &Name, to: Option<u32>) -> Result<Arc<Worker>> {
        let decide = |known: Arc<Namespace>| async move {
            let mut definition = known.worker(name)?.definition.clone();
            match to {
                Some(number) => known.worker(name)?.check_has_version(number).map(|()| definition.activate(number))?,
                None if definition.roll_back() => {}
                None => {
                    return Err(Error::Conflict(format!(
                        "worker \"{name}\" has no earlier active version to go back to; name a version, or deploy one"
                    )));
                }
            }
            let worker = self.definitions.read_worker(namespace.clone(), name, definition).await?;
            let worker = self.admitted(&known, worker)?;
            Ok((Edit { action: Some("worker.rollback"), ..self.activation(&known, &worker)? }, worker))
        };
        self.definitions.edit(namespace, decide).await
    }

    /// A worker whose version is about to become active, if its namespace's ceilings and its bridges allow that.
    pub(crate) fn admitted(&self, known: &Namespace, mut worker: Worker) -> Result<Arc<Worker>> {
        worker.definition.start_schedules(&worker.manifest.schedules, self.store.now());
        if let Some(tenant) = &known.tenant {
            worker.manifest.check_under(&tenant.ceilings).map_err(Error::Forbidden)?;
            worker.definition.bridge_claims = self.bridges.claims_under(&worker, &tenant.ceilings)?;
        }
        self.bridges.check(&worker)?;
        Ok(Arc::new(worker.under(known.tenant.as_deref())))
    }

    /// The edit that puts `worker` in place of the known one of its name.
    fn activation(&self, known: &Namespace, worker: &Arc<Worker>) -> Result<Edit> {
        let Manifest { name, queues, .. } = &worker.manifest;
        // First, so that a token does not learn whether what it may not name exists.
        access::check_holds(known, worker)?;
        self.secrets.check_present(worker)?;
        reach::check_worker(known, worker, &self.secrets.values(&worker.namespace))?;
        if self.dispatch.is_given(worker) {
            folders::granted(&self.mounts, &worker.manifest).map_err(Error::Conflict)?;
        }
        let mut edit = Edit { worker: Some((name.clone(), Some(worker.clone()))), ..Edit::default() };
        for queue in queues.keys() {
            match known.queues.get(queue).map(|known| &known.worker) {
                None => {
                    let id = QueueId(self.store.mint(self.store.now()));
                    edit.queues.push((queue.clone(), QueueDefinition::new(id)));
                }
                Some(Some(other)) if other.manifest.name != *name => {
                    return Err(Error::Conflict(format!(
                        "queue \"{queue}\" is consumed by worker \"{}\", and a queue has one consumer; \
                         use another name, or to enqueue to it add it to [allow] queues",
                        other.manifest.name
                    )));
                }
                Some(_) => {}
            }
        }
        let consumed = known.workers.get(name).into_iter().flat_map(|before| before.manifest.queues.keys());
        let dropped = consumed.filter(|queue| !queues.contains_key(*queue)).filter_map(|queue| known.queues.get(queue));
        edit.require_drained = dropped.map(|queue| queue.id()).collect();
        Ok(edit)
    }
}
