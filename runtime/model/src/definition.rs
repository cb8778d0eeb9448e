//! Definitions: the documents that say which namespaces, workers, queues and the like exist.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    id::QueueId,
    limits::KEPT_VERSIONS,
    manifest::Config,
    name::Name,
    policy::QueueSettings,
    rollout::Rollout,
    schedule::Schedule,
    secret::Template,
    time::{Period, Time},
};

/// Counts the changes to definitions. A change names the revision that it was decided on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub i64);

impl Revision {
    /// A store tells of a deletion for this many revisions. Every node of an installation must agree on it.
    pub const DELETIONS_KEPT: i64 = 1_000;

    /// The latest revision whose deletions a store at this one no longer tells of.
    #[must_use]
    pub fn last_forgotten(self) -> Self {
        Self(self.0 - Self::DELETIONS_KEPT)
    }
}

/// One definition, as it is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// What it defines.
    pub kind: Kind,
    /// The tenant.
    pub namespace: Name,
    /// Its name among those of its kind.
    pub name: Name,
    /// The definition in JSON, or nothing once it is deleted.
    pub body: Option<Vec<u8>>,
}

/// What a document defines. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A [`WorkerDefinition`].
    Worker = 0,
    /// A [`QueueDefinition`].
    Queue = 1,
    /// A [`SealedSecret`].
    Secret = 2,
    /// A [`crate::connection::ConnectionDefinition`].
    Connection = 3,
    /// A [`crate::namespace::NamespaceDefinition`], under the namespace's own name.
    Namespace = 4,
    /// A [`crate::token::TokenDefinition`].
    Token = 5,
}

impl Kind {
    /// Every kind, in the order of their numbers.
    pub const ALL: [Self; 6] =
        [Self::Worker, Self::Queue, Self::Secret, Self::Connection, Self::Namespace, Self::Token];
}

/// A worker's versions, and which of them is active.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerDefinition {
    /// The versions that are kept, oldest first.
    pub versions: Vec<WorkerVersion>,
    /// The versions that were made active, in order and each once. The last one is active now.
    pub activations: Vec<u32>,
    /// The version that takes a share of the runs beside the active one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// For each schedule of the active version, its timing and since when it has had that timing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub schedules: BTreeMap<Name, (String, Time)>,
    /// In a tenant's namespace, what the active version uses of bridges, as a [`crate::grant::BridgeGrant`] names it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub bridge_claims: BTreeSet<String>,
    /// The values that the operator has set in place of the manifest's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub config: Config,
    /// The URLs that the operator has set for upstreams, in place of the manifest's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub upstream_urls: BTreeMap<Name, Template>,
    /// The bytes in its versions' components and manifests, by digest.
    #[serde(default)]
    pub sizes: BTreeMap<String, u64>,
}

/// An immutable pair of a component and a manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct WorkerVersion {
    /// Its number, from 1.
    pub number: u32,
    /// The SHA-256 of the component, in hex.
    pub component: String,
    /// The SHA-256 of the manifest, in hex.
    pub manifest: String,
    /// When it was first uploaded.
    pub created_at: Time,
}

impl WorkerVersion {
    /// Whether its component or its manifest has this digest.
    pub fn has_file(&self, digest: &str) -> bool {
        self.component == digest || self.manifest == digest
    }
}

impl WorkerDefinition {
    /// The version with this number.
    pub fn version(&self, number: u32) -> Option<&WorkerVersion> {
        self.versions.iter().find(|version| version.number == number)
    }

    /// The version that new attempts run on.
    pub fn active(&self) -> Option<&WorkerVersion> {
        self.version(*self.activations.last()?)
    }

    /// The version that is made of these two digests.
    pub fn version_of(&self, component: &str, manifest: &str) -> Option<&WorkerVersion> {
        self.versions.iter().find(|version| version.component == component && version.manifest == manifest)
    }

    /// The versions that were replaced `by` that time, and are neither among the latest to be uploaded or
    /// activated, nor on trial.
    pub fn outdated(&self, by: Time) -> BTreeSet<u32> {
        let recent = self.activations.iter().rev().take(KEPT_VERSIONS).copied();
        let kept = Vec::from_iter(recent.chain(self.rollout.map(|rollout| rollout.version)));
        let older = self.versions.windows(2).take(self.versions.len().saturating_sub(KEPT_VERSIONS));
        older
            .filter(|pair| pair[1].created_at <= by && !kept.contains(&pair[0].number))
            .map(|pair| pair[0].number)
            .collect()
    }

    /// Drops the versions with these numbers.
    pub fn forget(&mut self, numbers: &BTreeSet<u32>) {
        self.versions.retain(|version| !numbers.contains(&version.number));
        self.activations.retain(|number| !numbers.contains(number));
        self.sizes.retain(|digest, _| self.versions.iter().any(|version| version.has_file(digest)));
    }

    /// Activates the version made of these two digests. Gives it, and whether it had to be added.
    pub fn deploy(&mut self, component: &str, manifest: &str, now: Time) -> (WorkerVersion, bool) {
        let known = self.version_of(component, manifest);
        let is_new = known.is_none();
        let version = known.cloned().unwrap_or_else(|| WorkerVersion {
            number: self.versions.last().map_or(1, |last| last.number + 1),
            component: component.to_owned(),
            manifest: manifest.to_owned(),
            created_at: now,
        });
        self.versions.extend(is_new.then(|| version.clone()));
        // Deploying what is active, as a restart or a pipeline may, leaves a rollout alone.
        if self.activations.last() != Some(&version.number) {
            self.activate(version.number);
        }
        (version, is_new)
    }

    /// Makes a known version the active one, which ends any rollout.
    pub fn activate(&mut self, number: u32) {
        self.rollout = None;
        self.activations.retain(|&earlier| earlier != number);
        self.activations.push(number);
    }

    /// Notes the schedules of the version that has just been made active. A new or retimed one
    /// starts at `now`, and owes no tick from before.
    pub fn start_schedules(&mut self, schedules: &BTreeMap<Name, Schedule>, now: Time) {
        let started = schedules.iter().map(|(name, schedule)| {
            let timing = schedule.timing.to_string();
            let since = self.schedules.get(name).filter(|(known, _)| *known == timing).map_or(now, |(_, since)| *since);
            (name.clone(), (timing, since))
        });
        self.schedules = started.collect();
    }

    /// Goes back to the version that was active before this one; a second time, to the one before
    /// that. A rollout is the latest change, so it is undone first. Says whether there was anything to undo.
    pub fn roll_back(&mut self) -> bool {
        self.rollout.take().is_some() || (self.activations.len() > 1 && self.activations.pop().is_some())
    }
}

/// What is stored about a queue apart from any manifest, so that it survives deploys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueDefinition {
    /// What its jobs know it by.
    pub id: QueueId,
    /// What the operator has set. Present, though perhaps empty, once the operator declares it.
    pub overrides: Option<QueueSettings>,
    /// Whether no job may start.
    #[serde(default)]
    pub is_paused: bool,
    /// The retention that it had when it was last dropped, which its finished jobs keep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_retention: Option<Period>,
    /// The worker that consumed it and when that was deleted, until its jobs and state have been cleared away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_worker: Option<(Name, Time)>,
}

impl QueueDefinition {
    /// A queue that the operator has not touched.
    pub fn new(id: QueueId) -> Self {
        Self { id, overrides: None, is_paused: false, last_retention: None, deleted_worker: None }
    }
}

/// A secret as it is stored. It is of no use without a key that the store never sees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedSecret {
    /// The id of the key that opens it.
    pub key: String,
    /// The nonce and the encrypted value, in hex.
    pub sealed: String,
    /// When it was last set.
    pub set_at: Time,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn active(worker: &WorkerDefinition) -> u32 {
        worker.active().unwrap().number
    }

    #[test]
    fn a_known_pair_is_activated_and_makes_no_new_version() {
        let mut worker = WorkerDefinition::default();
        assert!(worker.deploy("a", "m", Time(0)).1);
        assert!(worker.deploy("a", "n", Time(0)).1);
        assert!(!worker.deploy("a", "m", Time(0)).1);
        assert_eq!((active(&worker), worker.versions.len()), (1, 2));
    }

    #[test]
    fn rollback_never_returns_to_a_version_that_was_rolled_back() {
        let mut worker = WorkerDefinition::default();
        worker.deploy("good", "m", Time(0));
        worker.deploy("bad", "m", Time(0));
        assert!(worker.roll_back());
        worker.deploy("worse", "m", Time(0));
        assert!(worker.roll_back());
        assert_eq!(active(&worker), 1);
        assert!(!worker.roll_back());
    }
}
