//! All that the host keeps for one instance, and the store that bounds it.

use std::{mem, sync::Arc};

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
    capability::{self, http::Http, jobs::Children, log::Log, page::Findings, steps::Trail},
    ending::Stop,
    host::Host,
    lent::Lent,
    meter::Meter,
    pool::USUAL_STACK_BYTES,
    run::Task,
    ticker::SLICE_TICKS,
};

/// The host's resources that a guest may hold at once.
pub const RESOURCES: usize = 1024;
/// An instance that ends a job with more of them than this is not reused.
const KEPT_RESOURCES: usize = RESOURCES / 8;
/// Handles to those, and to the guest's own resources.
const HANDLES: usize = 16 * RESOURCES;
/// Bytes in one call's arguments. Well above the largest value, so that a guest that passes a limit
/// gets an error which it can handle.
const CALL_BYTES: usize = 2 * PAYLOAD_BYTES + (1 << 20);

/// One attempt's side of every capability.
pub struct Guest {
    pub task: Lent<Task>,
    pub host: Lent<Arc<dyn Host>>,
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
    /// Present from its first step.
    pub trail: Option<Box<Trail>>,
    pub log: Log,
    pub failure: Option<Box<Failure>>,
}

impl Guest {
    fn new(task: Option<Task>, host: Option<Arc<dyn Host>>, meter: Meter) -> Self {
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(RESOURCES);
        Self {
            meter,
            task: Lent(task),
            host: Lent(host),
            resources,
            wasi: None,
            failure: None,
            http: Http::default(),
            state: Draft::default(),
            children: Children::default(),
            blobs: Vec::new(),
            blobs_begun: 0,
            page: None,
            trail: None,
            log: Log::default(),
        }
    }

    pub fn store(engine: &Engine, task: Task, host: Arc<dyn Host>, account: Account) -> Store<Self> {
        let meter = Meter::new(account, task.limits.memory, weight_of(&task));
        let mut store = Store::new(engine, Self::new(Some(task), Some(host), meter));
        store.limiter(|guest| &mut guest.meter);
        store.set_hostcall_fuel(CALL_BYTES);
        store.set_max_component_handles(HANDLES);
        store.set_epoch_deadline(SLICE_TICKS);
        store.epoch_deadline_async_yield_and_update(SLICE_TICKS);
        store
    }

    /// Whether the job that has just ended left nothing open, and enough room for another.
    pub fn is_reusable(&mut self) -> bool {
        self.meter.has_room()
            && self.http.is_quiet()
            && self.resources.iter_mut().count() <= KEPT_RESOURCES
            && !self.resources.iter_mut().any(|resource| capability::is_of_one_job(resource))
    }

    /// Takes out all that belongs to the job that has ended. What stays is the instance's own: its
    /// WASI, and the handles that its language's runtime keeps, such as those of stdout and of folders.
    pub fn vacate(&mut self) -> Self {
        let mut ended = mem::replace(self, Self::new(None, None, Meter::new(self.meter.new_account(), 0, 0)));
        mem::swap(&mut self.resources, &mut ended.resources);
        self.wasi = ended.wasi.take();
        self.log = ended.log.pass_on();
        self.http = ended.http.successor(self.resources.iter_mut().count());
        self.meter.succeed(&ended.meter, self.http.charged());
        ended
    }

    /// Gives a vacated instance its next job.
    pub fn occupy(store: &mut Store<Self>, task: Task, host: Arc<dyn Host>) -> Result<(), Stop> {
        store.set_epoch_deadline(SLICE_TICKS);
        let (guest, weight) = (store.data_mut(), weight_of(&task));
        guest.log.set_clock(&host);
        (guest.task, guest.host) = (Lent(Some(task)), Lent(Some(host)));
        guest.meter.hold(0, weight)
    }
}

/// What the host holds for any run of `task`.
fn weight_of(task: &Task) -> usize {
    let given = task.job.weight() + task.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.len());
    given + USUAL_STACK_BYTES + ATTEMPT_LOG_BYTES
}
