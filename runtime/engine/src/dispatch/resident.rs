//! What this node keeps for each worker that it runs, and the services that those draw on.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use wharfie_model::{
    name::{Name, Scope},
    secret::{ExposeSecret, SecretValues},
    upstream::Upstream,
};
use wharfie_outbound::{Mask, Outbound, Upstreams, sql::Databases};
use wharfie_sandbox::{Sandbox, Share};
use wharfie_store::Store;

use super::pauses::Pauses;
use crate::{Blobs, Mounts, Secrets, catalog::Worker};

/// What guests reach beyond their jobs and state.
pub(crate) struct World {
    pub outbound: Outbound,
    pub databases: Databases,
    pub pauses: Pauses,
    pub secrets: Secrets,
    pub blobs: Blobs,
    pub mounts: Arc<Mounts>,
}

impl World {
    pub fn new(store: Store, outbound: Outbound, secrets: Secrets, blobs: Blobs, mounts: Arc<Mounts>) -> Self {
        Self { outbound, databases: Databases::default(), pauses: Pauses::new(store), secrets, blobs, mounts }
    }
}

/// One revision of a worker, on this node.
pub(super) struct Resident {
    pub worker: Arc<Worker>,
    /// It passes from one revision to the next.
    pub share: Share,
    pub has_secrets: bool,
    grants: Mutex<Option<Arc<Grants>>>,
}

/// A worker's manifest with one set of secrets filled in.
pub(super) struct Grants {
    pub secrets: Arc<SecretValues>,
    pub upstreams: Upstreams,
    pub mask: Mask,
}

impl Resident {
    /// The worker's own scope, which belongs to no connection.
    pub fn scope(&self) -> Scope {
        Scope { namespace: self.worker.namespace.clone(), worker: self.worker.manifest.name.clone(), connection: None }
    }

    /// Its grants under the secrets as they are now.
    pub fn grants(&self, world: &World) -> Arc<Grants> {
        let Worker { namespace, manifest, definition, .. } = &*self.worker;
        let secrets = world.secrets.values(namespace);
        let mut known = self.grants.lock();
        if let Some(grants) = known.as_ref().filter(|grants| Arc::ptr_eq(&grants.secrets, &secrets)) {
            return grants.clone();
        }
        let http = Vec::from_iter(manifest.upstreams.iter().filter_map(|(name, upstream)| match upstream {
            Upstream::Http(http) => Some((name, &**http)),
            Upstream::Postgres(_) => None,
        }));
        let upstreams = world.outbound.bind(&self.scope(), &http, &definition.upstream_urls, &secrets);
        let values = self.worker.secrets().into_iter().filter_map(|name| secrets.get(name));
        let mask = Mask::of(values.map(ExposeSecret::expose_secret));
        known.insert(Arc::new(Grants { secrets, upstreams, mask })).clone()
    }
}

/// The residents, by namespace and name.
#[derive(Default)]
pub(super) struct Residents(Mutex<HashMap<(Name, Name), Arc<Resident>>>);

impl Residents {
    pub fn of(&self, worker: &Arc<Worker>, sandbox: &Sandbox) -> Arc<Resident> {
        let key = (worker.namespace.clone(), worker.manifest.name.clone());
        let mut residents = self.0.lock();
        let share = match residents.get(&key) {
            Some(resident) if Arc::ptr_eq(&resident.worker, worker) => return resident.clone(),
            Some(earlier) => earlier.share.clone(),
            None => sandbox.share(),
        };
        let has_secrets = !worker.secrets().is_empty();
        let resident = Arc::new(Resident { worker: worker.clone(), share, has_secrets, grants: Mutex::default() });
        residents.insert(key, resident.clone());
        resident
    }

    pub fn retain(&self, exists: impl Fn(&Name, &Name) -> bool) {
        self.0.lock().retain(|(namespace, name), _| exists(namespace, name));
    }
}
