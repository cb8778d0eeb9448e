//! All that the host keeps for one instance, and the store that bounds it.

use std::sync::Arc;

use wasmtime::{Engine, Store, component::ResourceTable};
use wasmtime_wasi::WasiCtx;
use wharfie_model::{
    blob::Blob,
    failure::Failure,
    limits::{ATTEMPT_LOG_BYTES, PAYLOAD_BYTES},
    state::Draft,
};

use crate::{
    budget::Account,
    capability::{http::Http, jobs::Children, log::Log, page::Findings},
    host::Host,
    meter::Meter,
    pool::USUAL_STACK_BYTES,
    run::Task,
    ticker::SLICE_TICKS,
};

/// The host's resources that a guest may hold at once.
pub const RESOURCES: usize = 1024;
/// Handles to those, and to the guest's own resources.
const HANDLES: usize = 16 * RESOURCES;
/// Bytes in one call's arguments. Well above the largest value, so that a guest that passes a limit
/// gets an error which it can handle.
const CALL_BYTES: usize = 2 * PAYLOAD_BYTES + (1 << 20);

/// One attempt's side of every capability.
pub struct Guest {
    pub task: Task,
    pub host: Arc<dyn Host>,
    pub meter: Meter,
    /// Dropped before the resources, so that a request's body cannot seem to end in good order.
    pub http: Http,
    pub resources: ResourceTable,
    /// Made on first use, since seeding its generators would be felt by a short job.
    pub wasi: Option<WasiCtx>,
    pub state: Draft,
    pub children: Children,
    /// The blobs that it has finished.
    pub blobs: Vec<Blob>,
    pub blobs_begun: usize,
    /// Present while a connector lists a page.
    pub page: Option<Findings>,
    pub log: Log,
    pub failure: Option<Box<Failure>>,
}

impl Guest {
    pub fn store(engine: &Engine, task: Task, host: Arc<dyn Host>, account: Account) -> Store<Self> {
        let given = task.job.weight() + task.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.len());
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(RESOURCES);
        let guest = Self {
            meter: Meter::new(account, task.limits.memory, given + USUAL_STACK_BYTES + ATTEMPT_LOG_BYTES),
            task,
            host,
            resources,
            wasi: None,
            failure: None,
            http: Http::default(),
            state: Draft::default(),
            children: Children::default(),
            blobs: Vec::new(),
            blobs_begun: 0,
            page: None,
            log: Log::default(),
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.meter);
        store.set_hostcall_fuel(CALL_BYTES);
        store.set_max_component_handles(HANDLES);
        store.set_epoch_deadline(SLICE_TICKS);
        store.epoch_deadline_async_yield_and_update(SLICE_TICKS);
        store
    }
}
