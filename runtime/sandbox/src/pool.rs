//! The engine's configuration, and the pool that makes a fresh instance cheap.

use std::num::NonZero;

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, WasmBacktraceDetails};
use wharfie_model::manifest::Limits;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Linear memories in one component: enough for one composed of several.
pub const MEMORIES: u32 = 4;
/// Tables in one component.
pub const TABLES: u32 = 8;
/// Core instances in one component. Python has one for each native library.
pub const CORE_INSTANCES: u32 = 256;
/// Bytes of native stack for a guest's calls.
pub const STACK_BYTES: usize = 512 * KIB;
/// About how much of a fiber's stack an ordinary job touches.
pub const USUAL_STACK_BYTES: usize = 64 * KIB;

/// One share may take nearly half, which must cover a queue's default concurrency.
const FEWEST_SLOTS: usize = 160;
const MOST_SLOTS: usize = 2048;

/// How guests' memory lies in the address space. Code is compiled for one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Reserved at start, 4 GiB for each memory, so that code needs no bounds checks.
    Pooled,
    /// Mapped for each job, and no larger than it must be.
    Compact,
}

impl Layout {
    /// The name by which the compiler's process is told.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pooled => "pooled",
            Self::Compact => "compact",
        }
    }

    /// The layout of that name.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Pooled, Self::Compact].into_iter().find(|layout| layout.name() == name)
    }

    /// All that the compiler and the server must agree on.
    pub fn config(self) -> Config {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .max_wasm_stack(STACK_BYTES)
            .wasm_backtrace_details(WasmBacktraceDetails::Disable)
            // A Rust panic's own machinery takes a dozen frames.
            .wasm_backtrace_max_frames(NonZero::new(48));
        if self == Self::Compact {
            config.memory_reservation(0).memory_reservation_for_growth(16 << 20).memory_guard_size(64 << 10);
        }
        config
    }
}

/// An engine with room for `slots` instances of the largest component that it admits.
pub struct Pool {
    pub engine: Engine,
    pub layout: Layout,
    pub slots: usize,
}

impl Pool {
    /// Reserves a pool that suits a memory budget, or does without where address space is short.
    pub fn reserve(budget: usize) -> wasmtime::Result<Self> {
        let slots = (budget / (4 * MIB)).clamp(FEWEST_SLOTS, MOST_SLOTS);
        match Engine::new(Layout::Pooled.config().allocation_strategy(pooling(slots, budget))) {
            Ok(engine) => Ok(Self { engine, layout: Layout::Pooled, slots }),
            Err(error) => {
                tracing::warn!(
                    "cannot reserve address space for the pool of sandboxes ({error:#}), so jobs will start more \
                     slowly and fewer will run at once; lift the limit on virtual memory (`ulimit -v`) for full speed"
                );
                let engine = Engine::new(&Layout::Compact.config())?;
                Ok(Self { engine, layout: Layout::Compact, slots: FEWEST_SLOTS })
            }
        }
    }

    /// How many instances may wait to be reused. They have room in the pool beside the slots.
    pub fn most_idle(slots: usize) -> usize {
        slots / 4
    }

    /// The bytes that unused slots keep resident.
    pub fn idle_bytes(&self) -> usize {
        self.engine.pooling_allocator_metrics().map_or(0, |pool| {
            let stacks = pool.unused_warm_stacks() as usize * USUAL_STACK_BYTES;
            pool.unused_memory_bytes_resident() + pool.unused_table_bytes_resident() + stacks
        })
    }
}

fn pooling(slots: usize, budget: usize) -> PoolingAllocationConfig {
    // Without the scan for dirty pages, all that stays resident is wiped after every job.
    let most_resident = if PoolingAllocationConfig::is_pagemap_scan_available() { 16 * MIB } else { 2 * MIB };
    // A slot never gives these pages back, so all slots together get half of the budget.
    let resident = (budget / 2 / (slots + Pool::most_idle(slots))).min(most_resident);
    let (warm, slots) = (slots as u32 / 4, (slots + Pool::most_idle(slots)) as u32);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .total_core_instances(slots * CORE_INSTANCES)
        .total_memories(slots * MEMORIES)
        .total_tables(slots * TABLES)
        .max_core_instances_per_component(CORE_INSTANCES)
        .max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .max_component_instance_size(8 * MIB)
        .max_core_instance_size(8 * MIB)
        .max_memory_size(Limits::MOST_MEMORY)
        .table_elements(128 * KIB)
        .max_unused_warm_slots(warm)
        .linear_memory_keep_resident(resident)
        .table_keep_resident(resident / 8)
        .pagemap_scan(Enabled::Auto);
    pool
}
