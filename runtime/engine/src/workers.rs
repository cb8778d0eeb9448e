//! Deploying workers and rolling them back.

use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use wharfie_model::{
    change::{ArtifactPart, Change},
    definition::QueueDefinition,
    id::QueueId,
    limits,
    manifest::Manifest,
    name::Name,
    state::Version,
};
use wharfie_store::Store;

use crate::{
    Action, Bridges, Error, JobQuery, Jobs, Result, access,
    catalog::{Namespace, Worker},
    connections::tombstone,
    definitions::{Definitions, Edit, not_drained},
    dispatch::Dispatch,
    folders,
    programs::Programs,
};

/// Files are stored in parts of this size, each in a commit of its own.
const PART_BYTES: usize = 1 << 20;

/// Deploys workers and reads them.
#[derive(Clone)]
pub struct Workers {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
    pub(crate) programs: Programs,
    pub(crate) jobs: Jobs,
    pub(crate) dispatch: Arc<Dispatch>,
    pub(crate) bridges: Bridges,
}

/// A component on its way to becoming a version.
pub struct Upload {
    /// The component.
    pub component: Bytes,
    /// A manifest in place of the embedded one.
    pub manifest: Option<String>,
    /// Whether to make every check but change nothing.
    pub dry_run: bool,
}

/// What a deploy came to.
pub struct Deployment {
    /// The worker as it is, or after a dry run as it would be.
    pub worker: Arc<Worker>,
    /// False if the component and manifest were already a version.
    pub is_new_version: bool,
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
        Ok(String::from_utf8_lossy(&self.store.artifact(&worker.version.manifest).await?).into_owned())
    }

    /// Checks, compiles and stores an upload, and makes it the worker's active version.
    pub async fn deploy(&self, namespace: &Name, name: &Name, upload: Upload) -> Result<Deployment> {
        let Upload { component, manifest, dry_run } = upload;
        limits::check_size("the component", component.len(), limits::COMPONENT_BYTES)?;
        let embedded = wharfie_sandbox::embedded_manifest(&component)?;
        let text = manifest.or(embedded.map(str::to_owned)).unwrap_or_else(|| Manifest::plain_text(name));
        let manifest = Manifest::parse(&text, Some(name))?;
        manifest.check_servers(&text, namespace, &self.dispatch.world.outbound.provided_names())?;
        let manifest_file = Bytes::from(text.clone());
        let (component_digest, manifest_digest) = (digest(&component).await?, digest(&manifest_file).await?);

        let decide = async |known: Arc<Namespace>| {
            let mut definition = known.workers.get(name).map(|worker| worker.definition.clone()).unwrap_or_default();
            let (version, is_new_version) = definition.deploy(&component_digest, &manifest_digest, self.store.now());
            definition.start_schedules(&manifest.schedules, self.store.now());
            let files = [(&component_digest, &component), (&manifest_digest, &manifest_file)];
            definition.sizes.extend(files.map(|(digest, file)| (digest.clone(), file.len() as u64)));
            let worker =
                Arc::new(Worker { namespace: namespace.clone(), definition, version, manifest: manifest.clone() });
            self.bridges.check(&worker)?;
            crate::quotas::check_files(&self.store, &known, &worker).await?;
            Ok((self.activation(&known, &worker)?, Deployment { worker, is_new_version }))
        };
        let began = Version(self.store.mint(self.store.now()));
        // What the commit would refuse is refused here, before the long work.
        let known = self.definitions.current(namespace).await?;
        let (mut edit, deployment) = decide(known.clone()).await?;
        edit.complete(namespace, &known)?;
        for (queue, counts) in self.store.counts(&edit.require_drained).await? {
            let unfinished = counts.iter().filter(|(state, _)| !state.is_finished()).map(|(_, count)| count).sum();
            if unfinished > 0 {
                return Err(not_drained(&known.queues_by_id[&queue].name, unfinished));
            }
        }
        self.programs.prepare(&component_digest, Some(component.clone())).await?.check_fits(&manifest)?;
        if dry_run {
            return Ok(deployment);
        }
        if !known.workers.contains_key(name) {
            // A crash may have cut short the deletion of an earlier worker of this name.
            self.drop_state(namespace, name, began).await?;
        }
        let store_files = async || {
            self.store_artifact(&component_digest, &component).await?;
            self.store_artifact(&manifest_digest, &manifest_file).await
        };
        store_files().await?;
        // Deleting another worker may have taken the same files away in the meantime.
        let decide_with_files = async |known| {
            store_files().await?;
            decide(known).await
        };
        self.definitions.edit(namespace, decide_with_files).await
    }

    /// Activates version `to`, or else the version that was active before the present one.
    pub async fn roll_back(&self, namespace: &Name, name: &Name, to: Option<u32>) -> Result<Arc<Worker>> {
        let decide = |known: Arc<Namespace>| async move {
            let mut definition = known.worker(name)?.definition.clone();
            match to {
                Some(number) if definition.version(number).is_some() => definition.activate(number),
                Some(number) => {
                    let last = definition.versions.len();
                    return Err(Error::NotFound(format!(
                        "worker \"{name}\" has no version {number}; pick one from 1 to {last}"
                    )));
                }
                None if definition.roll_back() => {}
                None => {
                    return Err(Error::Conflict(format!(
                        "worker \"{name}\" has no earlier active version to go back to; name a version, or deploy one"
                    )));
                }
            }
            let mut worker = self.definitions.read_worker(namespace.clone(), name, definition).await?;
            worker.definition.start_schedules(&worker.manifest.schedules, self.store.now());
            let worker = Arc::new(worker);
            self.bridges.check(&worker)?;
            Ok((Edit { action: Some("worker.rollback"), ..self.activation(&known, &worker)? }, worker))
        };
        self.definitions.edit(namespace, decide).await
    }

    /// Deletes a worker with its versions and its state. Its finished jobs stay. With `force`, its
    /// unfinished jobs are cancelled and its connections deleted; without, they are a reason to refuse.
    pub async fn delete(&self, namespace: &Name, name: &Name, force: bool) -> Result<()> {
        let decide = |known: Arc<Namespace>| async move {
            let queues = known.worker(name)?.manifest.queues.keys().filter_map(|queue| known.queues.get(queue));
            // A pause or an override would otherwise keep the queue taking jobs that nothing runs.
            let queues = Vec::from_iter(queues.map(|queue| (queue.name.clone(), QueueDefinition::new(queue.id()))));
            let require_drained = queues.iter().map(|(_, queue)| queue.id).filter(|_| !force).collect();
            let names = Vec::from_iter(queues.iter().map(|(name, _)| name.clone()));
            let connections = known.connections_of(name).map(|it| (it.name.clone(), Some(tombstone(&it.definition))));
            let connections = Vec::from_iter(connections);
            if let Some((first, _)) = connections.first().filter(|_| !force) {
                return Err(Error::Conflict(format!(
                    "worker \"{name}\" has {} connection(s), such as \"{first}\"; delete them first, or force the deletion",
                    connections.len()
                )));
            }
            let worker = Some((name.clone(), None));
            Ok((Edit { worker, queues, connections, require_drained, ..Edit::default() }, names))
        };
        let queues = self.definitions.edit(namespace, decide).await.map_err(|error| match error {
            Error::Unfinished(cause) => Error::Unfinished(format!("{cause}, or force the deletion")),
            other => other,
        })?;
        // A task of its own, so that a caller who hangs up does not leave it half done.
        let clearing = tokio::spawn(self.clone().clear_up(namespace.clone(), name.clone(), queues));
        clearing.await.map_err(|error| Error::Internal(error.to_string()))?
    }

    /// Cancels a deleted worker's jobs, now that its queues take no more, and removes its state.
    async fn clear_up(self, namespace: Name, worker: Name, queues: Vec<Name>) -> Result<()> {
        for queue in &queues {
            let query = JobQuery { queue: Some(queue), ..JobQuery::default() };
            // A job may move to a state that the walk has passed.
            let is_dropped =
                || self.definitions.known(&namespace).is_ok_and(|known| known.declared_queue(queue).is_err());
            while is_dropped() && self.jobs.act_on_all(&namespace, query, Action::Cancel).await? > 0 {}
        }
        // Anything later is a new worker's, under the same name.
        self.drop_state(&namespace, &worker, Version(self.store.mint(self.store.now()))).await
    }

    async fn drop_state(&self, namespace: &Name, worker: &Name, before: Version) -> Result<()> {
        loop {
            let keys = self.store.all_state(namespace, worker, before, limits::PAGE_ENTRIES).await?;
            if keys.is_empty() {
                return Ok(());
            }
            self.store.commit(Change::DropState(keys, before)).await??;
        }
    }

    /// The edit that puts `worker` in place of the known one of its name.
    fn activation(&self, known: &Namespace, worker: &Arc<Worker>) -> Result<Edit> {
        let Manifest { name, queues, .. } = &worker.manifest;
        // First, so that a token does not learn whether what it may not name exists.
        access::check_holds(known, worker)?;
        self.dispatch.world.secrets.check_present(worker)?;
        if self.dispatch.is_given(worker) {
            folders::granted(&self.dispatch.world.mounts, &worker.manifest).map_err(Error::Conflict)?;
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

    async fn store_artifact(&self, digest: &str, whole: &Bytes) -> Result<()> {
        if self.store.artifact_parts(digest).await? == whole.len().div_ceil(PART_BYTES) {
            return Ok(());
        }
        for (index, part) in (0..).zip(whole.chunks(PART_BYTES)) {
            let part = ArtifactPart { digest: digest.to_owned(), index, bytes: whole.slice_ref(part) };
            self.store.commit(Change::Artifact(Box::new(part))).await??;
        }
        Ok(())
    }
}

async fn digest(bytes: &Bytes) -> Result<String> {
    let bytes = bytes.clone();
    let hashing = tokio::task::spawn_blocking(move || hex::encode(Sha256::digest(bytes)));
    hashing.await.map_err(|error| Error::Internal(error.to_string()))
}
