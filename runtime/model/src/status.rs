//! What is wrong with an installation, as an operator or a tenant is told of it.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::name::Name;

/// Past this many findings of one kind, the rest are only counted.
const MOST_OF_A_KIND: usize = 50;

/// How bad a finding is, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Work is refused or cannot run.
    Critical,
    /// Somebody should look.
    Warning,
    /// It is as somebody chose, and may explain something else.
    Info,
}

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = FindingKind)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Kind {
    Database,
    Disk,
    Memory,
    Node,
    Namespace,
    Quota,
    Worker,
    Secret,
    Bridge,
    Connection,
    Queue,
    DeadLetters,
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// How bad it is.
    pub severity: Severity,
    /// What it is about.
    pub kind: Kind,
    /// Null if it concerns the whole installation.
    pub namespace: Option<Name>,
    /// The queue, worker, secret, connection, bridge, node or ceiling.
    pub name: Option<String>,
    /// The same in words, such as `queue mail`.
    pub subject: String,
    /// What is wrong.
    pub detail: String,
    /// What to do about it.
    pub remedy: String,
}

impl Finding {
    /// One about the whole installation.
    pub fn new(severity: Severity, kind: Kind, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (subject, detail, remedy) = (kind.noun().to_owned(), detail.into(), remedy.into());
        Self { severity, kind, namespace: None, name: None, subject, detail, remedy }
    }

    /// Names the thing of its kind that it is about.
    #[must_use]
    pub fn about(self, name: impl fmt::Display) -> Self {
        Self { subject: format!("{} {name}", self.kind.noun()), name: Some(name.to_string()), ..self }
    }

    /// Makes it one namespace's.
    #[must_use]
    pub fn within(self, namespace: &Name) -> Self {
        Self { namespace: Some(namespace.clone()), ..self }
    }
}

impl Kind {
    fn noun(self) -> &'static str {
        match self {
            Self::Database => "database",
            Self::Disk => "disk",
            Self::Memory => "memory",
            Self::Node => "node",
            Self::Namespace => "namespace",
            Self::Quota => "quota",
            Self::Worker => "worker",
            Self::Secret => "secret",
            Self::Bridge => "bridge",
            Self::Connection => "connection",
            Self::Queue | Self::DeadLetters => "queue",
        }
    }
}

/// All that was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Status)]
pub struct Diagnosis {
    /// Whether nothing is critical or a warning.
    pub healthy: bool,
    /// Worst first, and up to 50 of each kind.
    pub findings: Vec<Finding>,
    /// How many were left out for that.
    pub omitted: usize,
}

impl FromIterator<Finding> for Diagnosis {
    fn from_iter<I: IntoIterator<Item = Finding>>(findings: I) -> Self {
        let mut findings = Vec::from_iter(findings);
        // The operator's own come first, so that no tenant can crowd them out.
        let default = Name::default_namespace();
        findings.sort_by_key(|it| (it.severity, it.kind, it.namespace.as_ref().is_some_and(|name| *name != default)));
        let (found, mut seen) = (findings.len(), [0; Kind::DeadLetters as usize + 1]);
        findings.retain(|finding| {
            seen[finding.kind as usize] += 1;
            seen[finding.kind as usize] <= MOST_OF_A_KIND
        });
        let healthy = findings.iter().all(|finding| finding.severity == Severity::Info);
        Self { healthy, omitted: found - findings.len(), findings }
    }
}

/// How much there is of something, in bytes, and how much of that is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    /// What is left.
    pub free: u64,
    /// All of it.
    pub total: u64,
}

impl Room {
    /// How bad it is for a disk. A tenth of a large one is still plenty.
    pub fn on_disk(self) -> Option<Severity> {
        self.judged((self.total / 50).clamp(64 << 20, 1 << 30), (self.total / 10).clamp(128 << 20, 10 << 30))
    }

    /// How bad it is for memory.
    pub fn in_memory(self) -> Option<Severity> {
        self.judged(self.total / 50, self.total / 10)
    }

    fn judged(self, critical: u64, low: u64) -> Option<Severity> {
        (self.free < low).then_some(if self.free < critical { Severity::Critical } else { Severity::Warning })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_kind_hides_neither_the_worst_of_it_nor_another_kind() {
        let finding = |severity, kind| Finding::new(severity, kind, "", "");
        let flood = std::iter::repeat_n(finding(Severity::Info, Kind::Queue), 60);
        assert!(Diagnosis::from_iter(flood.clone()).healthy);
        let worse = [finding(Severity::Warning, Kind::Queue), finding(Severity::Critical, Kind::Disk)];
        let Diagnosis { healthy, findings, omitted } = flood.chain(worse.clone()).collect();
        assert_eq!((healthy, findings.len(), omitted), (false, 51, 11));
        assert_eq!([&findings[1], &findings[0]], worse.each_ref());
    }

    #[test]
    fn room_is_low_by_its_share_unless_the_disk_is_large() {
        let room = |free_mib: u64, total_gib: u64| Room { free: free_mib << 20, total: total_gib << 30 };
        let disks = [room(3_000, 20), room(1_000, 20), room(300, 20), room(50_000, 4_000)].map(Room::on_disk);
        assert_eq!(disks, [None, Some(Severity::Warning), Some(Severity::Critical), None]);
        let memories = [room(500, 4), room(300, 4), room(50, 4)].map(Room::in_memory);
        assert_eq!(memories, [None, Some(Severity::Warning), Some(Severity::Critical)]);
    }
}
