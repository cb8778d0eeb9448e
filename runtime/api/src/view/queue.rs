//! A queue, with its policy and counts.

use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::QueueStatus;
use wharfie_model::{
    job::Counts,
    name::Name,
    policy::{QueuePolicy, QueueSettings},
};

/// A queue.
#[derive(Serialize, ToSchema)]
#[schema(as = Queue)]
pub struct QueueView<'a> {
    name: &'a Name,
    /// The worker that consumes it.
    worker: Option<&'a Name>,
    /// Whether it takes new jobs. A queue that a deploy dropped stays only for its finished ones.
    declared: bool,
    /// Whether its jobs are kept from starting. It takes new ones either way.
    paused: bool,
    /// The overrides, over the manifest, over the defaults.
    policy: &'a QueuePolicy,
    /// What an operator has set.
    overrides: QueueSettings,
    /// How many jobs it has in each of the nine states.
    #[schema(value_type = BTreeMap<String, u64>)]
    counts: &'a Counts,
}

impl<'a> QueueView<'a> {
    pub fn of(QueueStatus { queue, counts }: &'a QueueStatus) -> Self {
        Self {
            name: &queue.name,
            worker: queue.worker.as_ref().map(|worker| &worker.manifest.name),
            declared: queue.is_declared(),
            paused: queue.definition.is_paused,
            policy: &queue.policy,
            overrides: queue.definition.overrides.clone().unwrap_or_default(),
            counts,
        }
    }
}
