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
use wharfie_sandbox::{Circle, Party, Sandbox, Share};
use wharfie_store::Store;

use super::{pauses::Pauses, versions::Others};
use crate::{
    Blobs, Consents, Mounts, Secrets, Traces,
    catalog::{Connection, Namespace, Worker},
    definitions::Definitions,
    usage::Usage,
};

/// How many connections' grants a worker keeps. Past that, one that is needed again is made anew.
const MOST_CONNECTION_GRANTS: usize = 8_192;

/// What guests reach beyond their jobs and state.
pub(crate) struct World {
    pub outbound: Outbound,
    pub databases: Databases,
    pub pauses: Pauses,
    pub secrets: Secrets,
    pub consents: Consents,
    pub blobs: Blobs,
    pub mounts: Arc<Mounts>,
    pub traces: Traces,
    pub recordings: wharfie_replay::Allowance,
    pub usage: Usage,
}

impl World {
    pub fn new(
        store: Store,
        outbound: Outbound,
        secrets: Secrets,
        consents: Consents,
        blobs: Blobs,
        mounts: Arc<Mounts>,
        usage: Usage,
    ) -> Self {
        let (databases, recordings, traces) = Default::default();
        Self {
            outbound,
            databases,
            pauses: Pauses::new(store),
            secrets,
            consents,
            blobs,
            mounts,
            recordings,
            usage,
            traces,
        }
    }
}

/// One revision of a worker, on this node.
pub(super) struct Resident {
    pub worker: Arc<Worker>,
    /// It passes from one revision to the next.
    pub share: Share,
    pub has_secrets: bool,
    pub others: Others<Self>,
    /// By connection.
    grants: Mutex<HashMap<Option<Name>, Arc<Grants>>>,
}

/// A worker's manifest with one set of secrets filled in.
pub(super) struct Grants {
    pub secrets: Arc<SecretValues>,
    pub upstreams: Upstreams,
    pub mask: Mask,
    /// Only jobs with the very same grants may share an instance.
    pub circle: Circle,
    /// What they were made of: the namespace's secrets, and the connection.
    sources: (Arc<SecretValues>, Option<Arc<Connection>>),
}

impl Resident {
    pub fn new(worker: Arc<Worker>, share: Share) -> Arc<Self> {
        let (others, grants) = Default::default();
        Arc::new(Self { has_secrets: !worker.secrets().is_empty(), worker, share, others, grants })
    }

    /// The worker's own scope, which belongs to no connection.
    pub fn scope(&self) -> Scope {
        Scope { namespace: self.worker.namespace.clone(), worker: self.worker.manifest.name.clone(), connection: None }
    }

    /// Its grants, or those of one of its connections, under the secrets as they are now.
    pub fn grants(&self, world: &World, connection: Option<&Arc<Connection>>) -> Arc<Grants> {
        let Worker { namespace, manifest, definition, .. } = &*self.worker;
        let (shared, key) = (world.secrets.values(namespace), connection.map(|it| it.name.clone()));
        let is_current = |grants: &&Arc<Grants>| {
            Arc::ptr_eq(&grants.sources.0, &shared)
                && grants.sources.1.as_ref().map(Arc::as_ptr) == connection.map(Arc::as_ptr)
        };
        if let Some(grants) = self.grants.lock().get(&key).filter(is_current) {
            return grants.clone();
        }
        let secrets = connection.map_or_else(|| shared.clone(), |it| world.secrets.values_of(&self.worker, it));
        let scope = Scope { connection: key.clone(), ..self.scope() };
        let mut urls = definition.upstream_urls.clone();
        urls.extend(connection.into_iter().flat_map(|it| it.definition.upstream_urls.clone()));
        let http = Vec::from_iter(manifest.upstreams.iter().filter_map(|(name, upstream)| match upstream {
            Upstream::Http(http) => Some((name, &**http)),
            Upstream::Postgres(_) => None,
        }));
        let config = |key: &str| self.worker.config_value_as(connection.map(|it| &**it), key).cloned();
        let upstreams = world.outbound.bind(&scope, &http, &urls, &secrets, &config);
        let mut names = self.worker.secrets();
        names.extend(connection.into_iter().flat_map(|it| it.definition.secrets.keys()));
        let mask = Mask::of(names.into_iter().filter_map(|name| secrets.get(name)).map(ExposeSecret::expose_secret));
        let sources = (shared, connection.cloned());
        let grants = Arc::new(Grants { secrets, upstreams, mask, circle: Circle::unique(), sources });

        let mut known = self.grants.lock();
        if known.len() >= MOST_CONNECTION_GRANTS {
            // Connections take turns, so the one that was used longest ago is the one to be needed next.
            known.retain(|_, _| rand::random_ratio(7, 8));
        }
        known.insert(key, grants.clone());
        grants
    }
}

/// The residents, by namespace.
#[derive(Default)]
pub(super) struct Residents(Mutex<HashMap<Name, Household>>);

/// One namespace's part of this node, and its residents by name.
struct Household {
    party: Party,
    residents: HashMap<Name, Arc<Resident>>,
}

fn ceiling_of(known: &Namespace) -> Option<usize> {
    known.tenant.as_ref().map(|tenant| tenant.ceilings.concurrency as usize)
}

impl Residents {
    pub fn of(&self, worker: &Arc<Worker>, definitions: &Definitions) -> Arc<Resident> {
        let mut households = self.0.lock();
        let Household { party, residents } = households.entry(worker.namespace.clone()).or_insert_with(|| {
            // Nothing more starts in a namespace that has just been deleted.
            let ceiling = definitions.known(&worker.namespace).map_or(Some(0), |known| ceiling_of(&known));
            Household { party: Party::of(Some(worker.namespace.clone()), ceiling), residents: HashMap::default() }
        });
        let share = match residents.get(&worker.manifest.name) {
            Some(resident) if Arc::ptr_eq(&resident.worker, worker) => return resident.clone(),
            Some(earlier) => earlier.share.clone(),
            None => party.share(),
        };
        let resident = Resident::new(worker.clone(), share);
        residents.insert(worker.manifest.name.clone(), resident.clone());
        resident
    }

    /// Whether a namespace runs as many attempts here as its ceiling allows.
    pub fn is_at_ceiling(&self, namespace: &Name) -> bool {
        self.0.lock().get(namespace).is_some_and(|household| household.party.room() == Some(0))
    }

    /// Lets go of what the catalog no longer has, and applies its ceilings.
    pub fn follow(&self, definitions: &Definitions, sandbox: &Sandbox) {
        let mut households = self.0.lock();
        // Read under the lock, so that it is no older than what any household was made of.
        let catalog = definitions.catalog();
        households.retain(|namespace, Household { party, residents }| {
            let Some(known) = catalog.namespaces.get(namespace) else { return false };
            residents.retain(|name, _| known.workers.contains_key(name));
            ceiling_of(known).into_iter().for_each(|ceiling| sandbox.set_ceiling(party, ceiling));
            true
        });
    }
}
