//! A worker, as its active version describes it.

use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::Worker;
use wharfie_model::{definition::WorkerVersion, hook::Hook, limits::show_bytes, name::Name, time::Period};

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
    /// Every version, oldest first.
    versions: &'a [WorkerVersion],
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
            versions: &definition.versions,
        }
    }
}
