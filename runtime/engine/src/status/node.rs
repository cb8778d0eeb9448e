//! What only a node itself can know. Each stores its findings when they change, so that any node can show them all.

use std::time::{Duration, Instant};

use tokio::time::sleep;
use wharfie_model::{
    change::Change,
    limits::show_bytes,
    state::Write,
    status::{Finding, Kind, Room, Severity},
};
use wharfie_sandbox::machine;
use wharfie_store::{Node, StoreError};

use super::room::scope;
use crate::{Engine, Result};

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// Stored findings outlive their node by this long at most.
const KEPT_FOR: Duration = Duration::from_hours(2);
/// A commit that failed is told of for this long.
const RECENTLY: Duration = Duration::from_mins(1);

pub(super) fn database_full() -> Finding {
    let remedy = "free or add space on its disk; `wharfie jobs delete` and a shorter `retention` make room inside it. \
                  Nothing that was accepted is lost, and work goes on by itself";
    Finding::new(Severity::Critical, Kind::Database, "it has no room left, so new work is refused", remedy)
}

pub(super) fn database_away(severity: Severity, cause: &StoreError) -> Finding {
    let when = if severity == Severity::Critical { "" } else { "a commit failed in the last minute: " };
    let remedy = "look at the database, its disk and the network to it; nodes keep trying, and go on by themselves";
    Finding::new(severity, Kind::Database, format!("{when}{cause}"), remedy)
}

fn left(Room { free, total }: Room) -> String {
    format!("{} of {}", show_bytes(free as usize), show_bytes(total as usize))
}

impl Engine {
    pub(super) fn own_findings(&self) -> Vec<Finding> {
        let (mut findings, node, data) = (Vec::new(), self.store.node_id(), &self.monitor.data);
        if let Some((disk, severity)) = machine::disk(data).and_then(|disk| Some((disk, disk.on_disk()?))) {
            let detail = format!("node {node} has {} free for {}", left(disk), data.display());
            let remedy = "free or add space, or keep less: shorten queues' `retention`, delete dead letters, and move \
                          blobs elsewhere with --blobs";
            findings.push(Finding::new(severity, Kind::Disk, detail, remedy));
        }
        if let Some((memory, severity)) = machine::free_memory().and_then(|memory| Some((memory, memory.in_memory()?)))
        {
            let remedy = "give it more, or lower its --memory-budget or the queues' `concurrency`";
            findings.push(Finding::new(
                severity,
                Kind::Memory,
                format!("node {node} has {} left", left(memory)),
                remedy,
            ));
        }
        if let Some((_, cause)) = self.store.commits().away_at.filter(|(time, _)| time.elapsed() < RECENTLY) {
            findings.push(database_away(Severity::Warning, &cause));
        }
        if let Err(fault) = self.secrets.check_ready() {
            let remedy = "restart it with the right key for secrets";
            findings.push(Finding::new(Severity::Critical, Kind::Node, fault.to_string(), remedy).about(node));
        }
        for health in self.bridges.health.all() {
            let Some(trouble) = health.trouble else { continue };
            let detail = format!("{} is unhealthy on node {node} since {}: {trouble}", health.part, health.since);
            let remedy = "look at the other system and at the bridge's settings; `wharfie bridges list` shows more";
            findings.push(Finding::new(Severity::Warning, Kind::Bridge, detail, remedy).about(health.bridge));
        }
        let catalog = self.jobs.definitions.catalog();
        let workers = catalog.namespaces.values().flat_map(|known| known.workers.values());
        for worker in workers.filter(|worker| worker.hold.is_none() && self.dispatch.is_given(worker)) {
            let cause = self.dispatch.check_runs(worker).err();
            let Some(cause) =
                cause.or_else(|| self.jobs.programs.failure_of(&worker.version.component).map(|it| it.to_string()))
            else {
                continue;
            };
            let (name, detail) = (&worker.manifest.name, format!("node {node} cannot run it: {cause}"));
            let remedy = format!("mend that on the node, deploy again, or run `wharfie workers rollback {name}`");
            let finding = Finding::new(Severity::Critical, Kind::Worker, detail, remedy);
            findings.push(finding.about(name).within(&worker.namespace));
        }
        findings
    }

    pub(super) async fn others_findings(&self, nodes: &[Node]) -> Result<Vec<Finding>> {
        let others = nodes.iter().filter(|node| node.is_up && node.id != self.store.node_id());
        let (scope, keys) = (scope(), Vec::from_iter(others.map(|node| node.id.to_string())));
        let entries = self.store.states(&Vec::from_iter(keys.iter().map(|key| (&scope, key.as_str())))).await?;
        // What another release wrote, and this cannot read, should not hide the rest.
        let read =
            entries.iter().flatten().filter_map(|entry| serde_json::from_slice::<Vec<Finding>>(&entry.value).ok());
        Ok(read.flatten().collect())
    }

    pub(crate) async fn keep_findings_stored(self) {
        let (mut stored, mut stored_at) = (Vec::new(), Instant::now());
        loop {
            sleep(LOOK_EVERY).await;
            if !self.store.nodes().await.is_ok_and(|nodes| nodes.len() > 1) {
                continue;
            }
            let findings = self.own_findings();
            if findings == stored && (findings.is_empty() || stored_at.elapsed() < KEPT_FOR / 2) {
                continue;
            }
            let Ok(value) = serde_json::to_vec(&findings) else { continue };
            let write = Write::Set { value: value.into(), expires_in: Some(KEPT_FOR) };
            if self.store.commit(Change::write(scope(), self.store.node_id().to_string(), write)).await.is_ok() {
                (stored, stored_at) = (findings, Instant::now());
            }
        }
    }
}
