//! Finding out what is unhealthy, and taking the readings that metrics show.

mod namespace;
mod node;
mod readings;
mod room;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use wharfie_model::{
    job::JobState,
    name::Name,
    quota::Held,
    status::{Finding, Kind, Severity},
};
use wharfie_store::{Node, StoreError};

pub use self::readings::{HookCounts, NamespaceReadings, NodeReadings, QueueReadings, Readings};
use self::{namespace::Facts, room::Probe};
use crate::{
    Connection, Engine, Error, Result,
    catalog::{Catalog, Namespace},
};

/// A database that takes longer than this to answer counts as away.
const PATIENCE: Duration = Duration::from_secs(5);

/// What this node needs to look at itself.
pub(crate) struct Monitor {
    data: PathBuf,
    probe: Probe,
}

impl Monitor {
    pub fn new(data: PathBuf) -> Self {
        Self { data, probe: Probe::default() }
    }
}

/// What the engine has found.
#[derive(Default)]
pub struct Examination {
    /// What is wrong, in no order.
    pub findings: Vec<Finding>,
    /// The connectors' connections that should be reading. How that goes is not the engine's to know.
    pub reading: Vec<Arc<Connection>>,
}

impl Engine {
    /// What is wrong in one namespace, in words that tell nothing of the nodes; or with none, anywhere. A ready job
    /// is late once it has waited for `late_after`. There is an answer even if the database gives none.
    pub async fn examine(&self, only: Option<&Name>, late_after: Duration) -> Result<Examination> {
        let mut found = Examination { findings: self.own_findings(), ..Examination::default() };
        let (stored, has_room) = tokio::join!(in_time(self.examine_stored(only, late_after)), self.has_room());
        match stored {
            Ok((of_nodes, Examination { findings, reading })) => {
                found.findings.extend(of_nodes);
                found.findings.extend((!has_room).then(node::database_full));
                found.findings = shown_to(only, found.findings).chain(findings).collect();
                found.reading = reading;
            }
            Err(Error::Store(error)) => {
                found.findings.retain(|finding| finding.kind != Kind::Database);
                found.findings.push(node::database_away(Severity::Critical, &error));
                found.findings = shown_to(only, found.findings).collect();
            }
            Err(other) => return Err(other),
        }
        Ok(found)
    }

    async fn held_by(&self, namespaces: &[(&Name, &Arc<Namespace>)]) -> Result<BTreeMap<Name, Held>> {
        let tenants = namespaces.iter().filter(|(_, known)| known.tenant.is_some()).map(|(name, _)| *name);
        Ok(self.store.held(&Vec::from_iter(tenants)).await?.into_iter().collect())
    }

    /// Gives what concerns other nodes apart from the rest.
    async fn examine_stored(&self, only: Option<&Name>, late_after: Duration) -> Result<(Vec<Finding>, Examination)> {
        let catalog = self.jobs.definitions.refresh().await?;
        let (namespaces, nodes) = (chosen(&catalog, only)?, self.store.nodes().await?);
        let queues = Vec::from_iter(namespaces.iter().flat_map(|(_, known)| known.queues_by_id.keys().copied()));
        let dead =
            self.store.counts(&queues).await?.into_iter().map(|(queue, counts)| (queue, counts[&JobState::Dead]));
        let facts = Facts {
            now: self.store.now(),
            late_after,
            oldest_ready: self.store.oldest_ready(&queues).await?,
            dead: dead.filter(|(_, count)| *count > 0).collect(),
            held: self.held_by(&namespaces).await?,
            nodes: &nodes,
        };
        let mut found = Examination::default();
        for (name, known) in namespaces {
            let findings = facts.findings_in(name, known, &self.secrets.values(name));
            found.findings.extend(findings.into_iter().map(|finding| finding.within(name)));
            let is_reading = |connection: &&Arc<Connection>| {
                let worker = known.workers.get(&connection.definition.worker);
                connection.definition.is_open() && worker.is_some_and(|it| it.manifest.connector.is_some())
            };
            found.reading.extend(known.connections.values().filter(is_reading).cloned());
        }
        let lost = nodes.iter().filter(|node| !node.is_up).map(lost);
        Ok((lost.chain(self.others_findings(&nodes).await?).collect(), found))
    }
}

async fn in_time<T>(reading: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| StoreError::Unavailable(format!("it gave no answer in {} seconds", PATIENCE.as_secs()));
    tokio::time::timeout(PATIENCE, reading).await.map_err(silent)?
}

fn chosen<'a>(catalog: &'a Catalog, only: Option<&'a Name>) -> Result<Vec<(&'a Name, &'a Arc<Namespace>)>> {
    match only {
        Some(name) => Ok(vec![(name, catalog.namespace(name)?)]),
        None => Ok(catalog.namespaces.iter().collect()),
    }
}

/// What nodes have found may name their hosts, paths and settings. A namespace hears only that it is affected.
fn shown_to(only: Option<&Name>, of_nodes: Vec<Finding>) -> impl Iterator<Item = Finding> {
    of_nodes.into_iter().filter_map(move |finding| {
        let Some(namespace) = only else { return Some(finding) };
        let detail = match (&finding.namespace, finding.kind, finding.severity) {
            (Some(own), ..) if own == namespace => "a node that should run it cannot",
            (None, Kind::Database, Severity::Critical) => "the server cannot store work at the moment",
            _ => return None,
        };
        Some(Finding { detail: detail.into(), remedy: "tell the operator, who can see why".into(), ..finding })
    })
}

fn lost(node: &Node) -> Finding {
    let detail = format!("{} at {} has been silent since {}", node.profile.host, node.profile.listen, node.seen_at);
    let remedy = "start it again, or look at its machine and network; other nodes take over its jobs, and it \
                  leaves this list after 10 minutes";
    Finding::new(Severity::Warning, Kind::Node, detail, remedy).about(node.id)
}
