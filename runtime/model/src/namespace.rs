//! A tenant's namespace, and the ceilings that the operator sets on it.
//!
//! `default` is the operator's own: it has no such definition, and no ceilings.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BadInput,
    grant::BridgeGrant,
    manifest::{Limits, Size},
    name::Name,
    quoted,
    rate::Rate,
    reach::{AddressRange, HostPattern},
    time::{Period, Time},
};

/// What is stored about a tenant's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamespaceDefinition {
    /// When it was made, which tells it from an earlier one of its name.
    pub created_at: Time,
    /// Whether it is in use.
    pub status: Status,
    /// What it may use.
    pub ceilings: Ceilings,
}

/// Whether a namespace is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = NamespaceStatus)]
pub enum Status {
    /// It is.
    Active,
    /// Nothing of it starts, and it takes nothing new. It keeps all that it has.
    Suspended,
    /// What it holds is being removed.
    Deleting,
}

/// The most that a namespace may use, and what its manifests may name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ceilings {
    /// Memory for one attempt.
    #[schema(value_type = String, examples("256 MiB"))]
    pub memory: Size,
    /// Time for one attempt.
    pub timeout: Period,
    /// Attempts at once, on each node.
    pub concurrency: u32,
    /// New jobs in a length of time, on each node; null for no limit.
    pub enqueue_rate: Option<Rate>,
    /// Unfinished jobs.
    pub backlog: u64,
    /// Stored bytes.
    #[schema(value_type = String, examples("10 GiB"))]
    pub storage: Size,
    /// Workers.
    pub workers: u32,
    /// The hosts that it may call: names, `*.example.com`, or `*` for any.
    #[schema(value_type = Vec<String>, examples(json!(["*.example.com"])))]
    pub hosts: Vec<HostPattern>,
    /// The addresses and ranges, such as `10.1.0.0/16`, that those hosts may have beside public ones.
    #[schema(value_type = Vec<String>, examples(json!(["10.1.0.0/16"])))]
    pub private_addresses: Vec<AddressRange>,
    /// The mounted folders that it may ask for.
    pub folders: Vec<Name>,
    /// What it may use of the operator's bridges, each as `BRIDGE:THING`. A `*` at the end stands for any text.
    #[schema(value_type = Vec<String>, examples(json!(["camunda:acme-*"])))]
    pub bridges: Vec<BridgeGrant>,
}

impl Default for Ceilings {
    fn default() -> Self {
        let Limits { memory, timeout, .. } = Limits::default();
        Self {
            memory: Size(memory),
            timeout: Period(timeout),
            concurrency: 64,
            enqueue_rate: None,
            backlog: 1_000_000,
            storage: Size(10 << 30),
            workers: 100,
            hosts: vec![HostPattern::Any],
            private_addresses: Vec::new(),
            folders: Vec::new(),
            bridges: Vec::new(),
        }
    }
}

impl Ceilings {
    /// Refuses a value that is out of range, and names its field.
    pub fn check(&self) -> Result<(), BadInput> {
        const MOST: u64 = 1 << 60;
        let ranges = [
            ("memory", (Limits::LEAST_MEMORY..=Limits::MOST_MEMORY).contains(&self.memory.0), "from 64 KiB to 4 GiB"),
            ("timeout", !self.timeout.0.is_zero(), "longer than 0s"),
            ("concurrency", self.concurrency > 0, "from 1 up; to let nothing run, suspend the namespace"),
            ("backlog", self.backlog <= MOST, "of at most 2^60"),
            ("storage", self.storage.0 as u64 <= MOST, "of at most 1 EiB"),
        ];
        ranges.into_iter().find(|(_, is_within, _)| !is_within).map_or(Ok(()), |(field, _, range)| {
            Err(BadInput::Invalid(format!("field `{field}` is out of range; give a value {range}")))
        })
    }

    /// Refuses a worker's `claims` on bridges unless each is granted.
    pub fn check_claims(&self, claims: &BTreeSet<String>) -> Result<(), String> {
        claims.iter().find(|claim| !self.bridges.iter().any(|grant| grant.covers(claim))).map_or(Ok(()), |claim| {
            Err(format!(
                "the manifest uses {}, which is not among the namespace's `bridges`; \
                 leave it out, or have the operator add it",
                quoted(claim)
            ))
        })
    }
}
