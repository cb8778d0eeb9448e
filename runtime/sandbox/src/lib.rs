//! Compiles WebAssembly components and runs each job in a fresh instance, unless its worker opts into reuse.
//!
//! A run returns an outcome and buffered effects. It reaches the rest of Wharfie only through
//! [`Host`], so nothing here knows a store.

mod ambient;
mod budget;
mod cache;
mod capability;
mod compiler;
mod ending;
mod guest;
mod host;
mod lent;
mod logbook;
pub mod machine;
mod meter;
mod own_compiler;
mod pool;
mod program;
mod reply;
mod reuse;
mod run;
pub mod scheduling;
mod sections;
mod share;
mod slots;
mod source;
mod steps;
mod stopwatch;
mod task;
mod ticker;
mod turns;

use std::{collections::HashSet, io, num::NonZero, path::PathBuf, pin::pin, sync::Arc, thread, time::Duration};

use bytes::Bytes;
use tokio::runtime::{self, Handle, Runtime};
use wharfie_model::{
    content::{SourceAnswer, SourceCall},
    shared::Shared,
};

pub use crate::{
    ambient::{Ambient, Clock},
    compiler::{CompileError, CompilerCommand, compile_main},
    host::{Answer, BlobSink, Folder, Host, Outside, Refused, Transaction, Unavailable},
    own_compiler::compile_if_asked,
    program::Program,
    reuse::{Circle, Reusable},
    run::{Task, TaskRun},
    sections::{embed_manifest, embedded_manifest},
    share::{Party, Share},
    slots::{Cost, Slot},
    steps::{BodyEnd, Leg, Pause, Steps},
    turns::Pace,
};
use crate::{
    budget::Budget, cache::Cache, compiler::Compiler, guest::Guest, pool::Pool, program::Loader, reuse::Shelf,
    slots::Slots, ticker::Ticker, turns::Turns,
};

/// How to set up a [`Sandbox`].
#[derive(Clone, Debug)]
pub struct Settings {
    /// The folder for compiled code. It is made if it is absent, and closed to other users.
    pub cache_dir: PathBuf,
    /// The command that calls [`compile_main`].
    pub compiler: CompilerCommand,
    /// Bytes for all guests together; by default, half of what this process may use.
    pub memory_budget: Option<usize>,
}

/// Why the sandbox could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The cache folder is not usable.
    #[error("cannot keep compiled code in {}: {cause}; make that folder writable by this user", .path.display())]
    Cache {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The WebAssembly engine does not work on this machine.
    #[error("cannot start the WebAssembly engine: {0:#}")]
    Engine(wasmtime::Error),
    /// The system refused a thread.
    #[error("cannot start the threads that run guests: {0}; raise the limit on processes or memory")]
    Threads(io::Error),
}

/// One node's means to compile and run guests. Clones share everything.
#[derive(Clone)]
pub struct Sandbox(Shared<Parts>);

struct Parts {
    loader: Arc<Loader>,
    cache: Arc<Cache>,
    compiler: Compiler,
    budget: Arc<Budget>,
    slots: Arc<Slots>,
    shelf: Arc<Shelf>,
    ticker: Ticker,
    turns: Turns,
    threads: Threads,
}

impl Sandbox {
    /// Reserves the pool, tidies the cache and starts the threads.
    pub fn start(settings: Settings) -> Result<Self, StartError> {
        let budget = settings.memory_budget.unwrap_or_else(|| machine::memory() / 2);
        let pool = Pool::reserve(budget).map_err(StartError::Engine)?;
        let cache = Cache::open(&settings.cache_dir, &pool.engine)
            .map_err(|cause| StartError::Cache { path: settings.cache_dir, cause })?;
        let shelf = Arc::new(Shelf::new(Pool::most_idle(pool.slots), budget / 4));
        let threads = Threads::start().map_err(StartError::Threads)?;
        threads.handle.spawn(shelf.clone().sweep());
        Ok(Self(Shared::new(Parts {
            shelf: shelf.clone(),
            loader: Arc::new(Loader::new(&pool.engine).map_err(StartError::Engine)?),
            cache: Arc::new(cache),
            compiler: Compiler::new(settings.compiler, pool.layout),
            slots: Arc::new(Slots::new(pool.slots)),
            ticker: Ticker::start(pool.engine.clone()).map_err(StartError::Threads)?,
            budget: Arc::new(Budget::new(budget, move |room| {
                let in_instances = shelf.fit_in(room.saturating_sub(pool.idle_bytes()));
                in_instances + pool.idle_bytes()
            })),
            turns: Turns::new(threads.handle.metrics().num_workers()),
            threads,
        })))
    }

    /// The runtime whose threads run guests, one per core, apart from the API's.
    pub fn runtime(&self) -> &Handle {
        &self.0.threads.handle
    }

    /// Loads a program from the disk cache. There is none if its file is absent, damaged, or from
    /// another engine version, configuration or CPU.
    pub async fn load(&self, digest: &str) -> Option<Program> {
        let (cache, loader, digest) = (self.0.cache.clone(), self.0.loader.clone(), digest.to_owned());
        self.runtime().spawn_blocking(move || cache.load(&digest, &loader)).await.ok()?
    }

    /// Compiles `component` in a child process, links it, and caches it under `digest`, its SHA-256
    /// in hex. Dropping the future kills the child.
    pub async fn compile(&self, digest: &str, component: Bytes) -> Result<Program, CompileError> {
        sections::check_component(&component).map_err(|fault| CompileError::Rejected(fault.to_string()))?;
        let code = self.0.cache.scratch_file()?;
        self.0.compiler.run(&component, code.path()).await?;
        let (cache, loader, digest) = (self.0.cache.clone(), self.0.loader.clone(), digest.to_owned());
        let admitted = self.runtime().spawn_blocking(move || cache.admit(&digest, code, &loader)).await;
        admitted.map_err(|error| CompileError::Failed(format!("cannot link the component: {error}")))?
    }

    /// Whether the disk cache has a file for `digest`, which may yet prove damaged.
    pub async fn has_code(&self, digest: &str) -> bool {
        let (cache, digest) = (self.0.cache.clone(), digest.to_owned());
        self.runtime().spawn_blocking(move || cache.has(&digest)).await.unwrap_or(false)
    }

    /// Removes the cached code of `digest`. Programs that are loaded go on working.
    pub async fn remove_code(&self, digest: &str) -> io::Result<()> {
        let (cache, digest) = (self.0.cache.clone(), digest.to_owned());
        self.runtime().spawn_blocking(move || cache.remove(&digest)).await?
    }

    /// Removes the cached code that is older than `age`, unless its digest is among those `kept`.
    pub async fn prune(&self, kept: HashSet<String>, age: Duration) -> io::Result<()> {
        let cache = self.0.cache.clone();
        self.runtime().spawn_blocking(move || cache.prune(&kept, age)).await?
    }

    /// The only share of a new party with no ceiling.
    pub fn share(&self) -> Share {
        Party::new(None).share()
    }

    /// Changes how many attempts `party` may run at once. Those that are running go on.
    pub fn set_ceiling(&self, party: &Party, ceiling: usize) {
        self.0.slots.set_ceiling(party, ceiling);
    }

    /// The means for one task on [`Self::runtime`] to work within `share`'s part of the processor.
    pub fn pace<'a>(&'a self, share: &'a Share) -> Pace<'a> {
        Pace::new(&self.0.turns, share)
    }

    /// The most slots that one share can hold, which it gets only while no other holds any.
    pub fn most_slots_per_share(&self) -> usize {
        self.0.slots.most_per_share()
    }

    /// Waits until `share` may run one more attempt. Cancel-safe.
    ///
    /// This is also where a share waits out a shortage of memory, so after a run with no outcome,
    /// drop the slot and ask again.
    pub async fn slot(&self, share: &Share) -> Slot {
        self.0.budget.room_for(share.usage()).await;
        self.0.slots.take(share).await
    }

    /// Like [`Self::slot`], unless that would have to wait.
    pub fn try_slot(&self, share: &Share) -> Option<Slot> {
        self.0.budget.has_room_for(share.usage()).then(|| self.0.slots.try_take(share))?
    }

    /// Runs one job, in a fresh instance unless it may share one. Poll it through a [`Pace`]; dropping it stops the guest.
    /// A slot serves any number of runs, one after another.
    ///
    /// What the run gives stays charged to the budget until the slot is dropped or used again, so
    /// keep the slot until the outcome has been committed, and no longer.
    pub async fn run_task(&self, slot: &Slot, program: &Program, task: Task, host: Arc<dyn Host>) -> TaskRun {
        // A run that is recorded must not depend on earlier ones.
        let may_share = task.limits.jobs_per_instance > 1 && host.ambient().is_none();
        if let Some(circle) = may_share.then(|| host.circle()).flatten() {
            return slot.timed(Box::pin(task::run_reusing(self, slot, program, task, host, circle)).as_mut()).await;
        }
        slot.timed(pin!(task::run(&self.0.ticker, slot, program, self.new_store(slot, program, task, host)))).await
    }

    /// Like [`Self::run_task`], but has the guest answer `request`. If it does, the outcome is `Done`
    /// with the response's body, and the response's head comes beside it.
    pub async fn run_reply(
        &self,
        slot: &Slot,
        program: &Program,
        task: Task,
        request: http::Request<Bytes>,
        host: Arc<dyn Host>,
    ) -> (TaskRun, Option<http::response::Parts>) {
        let store = self.new_store(slot, program, task, host);
        let account = self.0.budget.open(slot.share().usage());
        slot.timed(pin!(reply::run(&self.0.ticker, slot, program, store, request, account))).await
    }

    /// Like [`Self::run_task`], but puts `call` to a connector. If it answers, the outcome is an empty
    /// `Done`, and the answer comes beside it. A back-off, `Gone` and `Unsupported` have no effects.
    pub async fn run_source(
        &self,
        slot: &Slot,
        program: &Program,
        task: Task,
        call: SourceCall,
        host: Arc<dyn Host>,
    ) -> (TaskRun, Option<SourceAnswer>) {
        let store = self.new_store(slot, program, task, host);
        slot.timed(pin!(source::run(&self.0.ticker, slot, program, store, call))).await
    }

    fn new_store(&self, slot: &Slot, program: &Program, task: Task, host: Arc<dyn Host>) -> wasmtime::Store<Guest> {
        slot.last_run.lock().take();
        Guest::store(program.engine(), task, host, self.0.budget.open(slot.share().usage()))
    }
}

/// The runtime for guests, which unlike a bare one may be dropped from async code.
struct Threads {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Threads {
    fn start() -> io::Result<Self> {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(thread::available_parallelism().map_or(1, NonZero::get))
            .thread_name(scheduling::GUEST_THREAD)
            .on_thread_start(scheduling::step_back)
            // A poll here can last a whole slice, so look for timers and outside wake-ups often.
            .event_interval(16)
            .global_queue_interval(2)
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
