//! Tenants' use of the operator's bridges, whose servers and credentials they must not have the run of.

use std::{collections::BTreeSet, sync::Arc};

use wharfie_model::{BadInput, limits::TENANT_WORKER_CLAIMS, name::Name, namespace::Ceilings};

use super::Bridges;
use crate::{Error, Result, Worker};

/// Names all that a tenant's worker would use of one bridge, or refuses a use that no name can bound.
pub type ClaimsOf = Box<dyn Fn(&Worker) -> Result<Vec<String>, BadInput> + Send + Sync>;

impl Bridges {
    /// Lets tenants use `bridge`, as far as their ceilings cover what `claims` names.
    pub fn open_to_tenants(&self, bridge: &'static str, claims: ClaimsOf) {
        self.claims.write().insert(bridge, claims);
    }

    pub(crate) fn check_serves_tenants(&self, bridge: &str) -> Result<(), BadInput> {
        let open = self.claims.read();
        if open.contains_key(bridge) {
            return Ok(());
        }
        let names = Vec::from_iter(open.keys().copied()).join(", ");
        Err(BadInput::Invalid(format!(
            "there is no bridge \"{bridge}\" for namespaces other than \"default\"; those can use: {names}"
        )))
    }

    /// What a tenant's worker would use, if its `ceilings` allow all of that.
    pub(crate) fn claims_under(&self, worker: &Worker, ceilings: &Ceilings) -> Result<BTreeSet<String>> {
        let mut claims = BTreeSet::new();
        for bridge in worker.manifest.bridges.iter() {
            self.check_serves_tenants(bridge).map_err(|fault| Error::Forbidden(fault.to_string()))?;
            let things = self.claims.read().get(&**bridge).map(|claims_of| claims_of(worker)).transpose()?;
            claims.extend(things.into_iter().flatten().map(|thing| format!("{bridge}:{thing}")));
        }
        if claims.len() > TENANT_WORKER_CLAIMS {
            return Err(Error::Forbidden(format!(
                "the manifest uses {} things of bridges, past the limit of {TENANT_WORKER_CLAIMS}; split the worker",
                claims.len()
            )));
        }
        ceilings.check_claims(&claims).map_err(Error::Forbidden)?;
        Ok(claims)
    }

    /// The workers, in any namespace, that have a section for `bridge` and may run.
    pub fn workers_of(&self, bridge: &str) -> Vec<Arc<Worker>> {
        let catalog = self.definitions.catalog();
        let workers = catalog.namespaces.values().flat_map(|known| known.workers.values());
        workers.filter(|worker| worker.hold.is_none() && worker.manifest.bridges.contains(bridge)).cloned().collect()
    }
}

impl Worker {
    /// What tells it from all others where the operator sees those of every namespace.
    pub fn title(&self) -> String {
        Self::title_of(&self.namespace, &self.manifest.name)
    }

    /// The title of the worker of this name.
    pub fn title_of(namespace: &Name, worker: &Name) -> String {
        if namespace.is_default() { worker.to_string() } else { format!("{namespace}/{worker}") }
    }
}
