//! A worker, as its active version describes it.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::Worker;
use wharfie_model::{
    definition::WorkerVersion, hook::Hook, limits::show_bytes, manifest::WantedAccess, name::Name, rollout::Rollout,
    time::Period,
};

use crate::{Origin, namespace};

/// A worker, as its active version describes it.
#[derive(Serialize, ToSchema)]
#[schema(as = Worker)]
pub struct WorkerView<'a> {
    name: &'a Name,
    /// The number of the active version.
    version: u32,
    /// The SHA-256 of its component, in hex.
    component: &'a str,
    /// The queues that it consumes.
    queues: Vec<&'a Name>,
    hooks: Vec<HookView<'a>>,
    limits: LimitsView,
    grants: GrantsView<'a>,
    /// Every version, oldest first.
    versions: &'a [WorkerVersion],
    /// The version that takes a share of its runs; null if none does.
    rollout: Option<Rollout>,
}

/// An endpoint that feeds one of a worker's queues, or that its guest answers.
#[derive(Serialize, ToSchema)]
#[schema(as = Hook)]
pub struct HookView<'a> {
    name: &'a Name,
    /// Where to send requests.
    path: String,
    /// The path at the server's public URL; null if it has none.
    url: Option<String>,
    /// The scheme that its callers are checked by, or `none`.
    verify: &'a str,
    /// Null if the guest replies.
    queue: Option<&'a Name>,
}

impl<'a> HookView<'a> {
    pub fn of(worker: &Worker, name: &'a Name, hook: &'a Hook, public_url: Option<&Origin>) -> Self {
        let path = format!("{}/hooks/{}/{name}", namespace::prefix(&worker.namespace), worker.manifest.name);
        let url = public_url.map(|origin| format!("{origin}{path}"));
        Self { name, path, url, verify: hook.verify.name(), queue: hook.queue.as_ref() }
    }
}

/// What one attempt may use.
#[derive(Serialize, ToSchema)]
#[schema(as = Limits)]
struct LimitsView {
    #[schema(examples("256 MiB"))]
    memory: String,
    timeout: Period,
}

/// What a worker may touch beside its own queues and state.
#[derive(Serialize, ToSchema)]
#[schema(as = Grants)]
struct GrantsView<'a> {
    /// Other queues that it may enqueue to.
    queues: &'a [Name],
    upstreams: Vec<&'a Name>,
    /// Every secret that it needs.
    secrets: Vec<&'a Name>,
    /// Those of them whose values the guest may read.
    readable_secrets: Vec<&'a Name>,
    /// For each mounted folder: `read`, `write` or `as-mounted`.
    #[schema(value_type = BTreeMap<String, String>)]
    folders: &'a BTreeMap<Name, WantedAccess>,
    bridges: Vec<&'a Name>,
}

impl<'a> GrantsView<'a> {
    fn of(worker @ Worker { manifest, .. }: &'a Worker) -> Self {
        Self {
            queues: &manifest.allowed_queues,
            upstreams: manifest.upstreams.keys().collect(),
            secrets: worker.secrets().into_iter().collect(),
            readable_secrets: manifest.readable_secrets.iter().collect(),
            folders: &manifest.folders,
            bridges: manifest.bridges.iter().collect(),
        }
    }
}

impl<'a> WorkerView<'a> {
    pub fn of(worker @ Worker { definition, version, manifest, .. }: &'a Worker, public_url: Option<&Origin>) -> Self {
        let hooks = manifest.hooks.iter().map(|(name, hook)| HookView::of(worker, name, hook, public_url));
        Self {
            name: &manifest.name,
            version: version.number,
            component: &version.component,
            queues: manifest.queues.keys().collect(),
            hooks: hooks.collect(),
            limits: LimitsView { memory: show_bytes(manifest.limits.memory), timeout: Period(manifest.limits.timeout) },
            grants: GrantsView::of(worker),
            versions: &definition.versions,
            rollout: definition.rollout,
        }
    }
}
