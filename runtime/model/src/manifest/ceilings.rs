//! A manifest under its namespace's ceilings. Each refusal gives the cause and the remedy.

use std::time::Duration;

use super::{Limits, Manifest, Size};
use crate::{limits, namespace::Ceilings, time::Period};

/// The limits that a manifest names outright.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AskedLimits {
    pub(super) memory: Option<usize>,
    pub(super) timeout: Option<Duration>,
}

impl Manifest {
    /// Makes each limit the lower of its ceiling and what the manifest asks for, or else the default.
    pub fn fit_under(&mut self, ceilings: &Ceilings) {
        let usual = Limits::default();
        self.limits.memory = self.asked.memory.unwrap_or(usual.memory).min(ceilings.memory.0);
        self.limits.timeout = self.asked.timeout.unwrap_or(usual.timeout).min(ceilings.timeout.0);
    }

    /// Refuses a manifest that asks for more than a tenant with these ceilings may have.
    pub fn check_under(&self, ceilings: &Ceilings) -> Result<(), String> {
        let past = |field: &str, asked: String, ceiling: String| {
            Err(format!(
                "the manifest asks for a `{field}` of {asked}, past the namespace's ceiling of {ceiling}; \
                 lower it under [limits], or have the operator raise the ceiling"
            ))
        };
        if let Some(memory) = self.asked.memory.filter(|memory| *memory > ceilings.memory.0) {
            return past("memory", Size(memory).to_string(), ceilings.memory.to_string());
        }
        if let Some(timeout) = self.asked.timeout.filter(|timeout| *timeout > ceilings.timeout.0) {
            return past("timeout", Period(timeout).to_string(), ceilings.timeout.to_string());
        }
        for (what, count, most) in [
            ("hooks", self.hooks.len(), limits::TENANT_WORKER_HOOKS),
            ("schedules", self.schedules.len(), limits::TENANT_WORKER_SCHEDULES),
        ] {
            if count > most {
                return Err(format!("the manifest has {count} {what}, past the limit of {most}; split the worker"));
            }
        }
        self.check_folders_under(ceilings)
    }

    /// Refuses a manifest that asks for a folder which is not among the ceilings'.
    pub fn check_folders_under(&self, ceilings: &Ceilings) -> Result<(), String> {
        self.folders.keys().find(|folder| !ceilings.folders.contains(folder)).map_or(Ok(()), |folder| {
            Err(format!(
                "the manifest asks for folder \"{folder}\", which is not among the namespace's `folders`; \
                 leave it out, or have the operator add it"
            ))
        })
    }
}
