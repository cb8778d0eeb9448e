//! Clocks, chance and sleep for a run that is recorded or replayed. Other runs have the machine's own.

use std::{future, sync::Arc, time::Duration};

use async_trait::async_trait;
use chacha20::ChaCha12Rng;
use futures_util::{FutureExt, future::BoxFuture};
use rand::{RngExt, SeedableRng};
use wasmtime::{
    Result, StoreContextMut,
    component::{Linker, Resource},
};
use wasmtime_wasi::{
    HostMonotonicClock, HostWallClock, WasiCtxBuilder,
    clocks::WasiClocksView,
    p2::{DynPollable, Pollable, bindings::clocks::monotonic_clock::Host as _, subscribe},
};

use crate::guest::Guest;

const MONOTONIC_CLOCK: &str = "wasi:clocks/monotonic-clock@0.2.12";

/// One of a guest's clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// It counts from the Unix epoch.
    Wall,
    /// It counts from any time, and never goes back.
    Monotonic,
}

/// What a guest takes from its surroundings without asking the host.
pub trait Ambient: Send + Sync {
    /// What all of the guest's random numbers follow from.
    fn seed(&self) -> [u8; 32];

    /// A clock's reading, in nanoseconds.
    fn read(&self, clock: Clock) -> u64;

    /// What the guest waits for in place of a real sleep.
    fn sleep(self: Arc<Self>, _length: Duration) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// Ends when the run is to time out ahead of the real clock.
    fn time_is_up(&self) -> BoxFuture<'_, ()> {
        future::pending().boxed()
    }
}

pub(crate) async fn time_is_up(ambient: Option<&dyn Ambient>) {
    match ambient {
        Some(ambient) => ambient.time_is_up().await,
        None => future::pending().await,
    }
}

pub(crate) fn install(ambient: &Arc<dyn Ambient>, wasi: &mut WasiCtxBuilder) {
    // Named by its algorithm, so that a seed gives the same numbers on every release.
    let mut root = ChaCha12Rng::from_seed(ambient.seed());
    wasi.secure_random(ChaCha12Rng::from_rng(&mut root))
        .insecure_random(ChaCha12Rng::from_rng(&mut root))
        .insecure_random_seed(root.random())
        .wall_clock(Dial(ambient.clone()))
        .monotonic_clock(Dial(ambient.clone()));
}

struct Dial(Arc<dyn Ambient>);

impl HostWallClock for Dial {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.read(Clock::Wall))
    }
}

impl HostMonotonicClock for Dial {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.0.read(Clock::Monotonic)
    }
}

/// Replaces the library's timers with ones that ask the run's ambient first.
pub(crate) fn link(linker: &mut Linker<Guest>) -> Result<()> {
    let mut clock = linker.allow_shadowing(true).instance(MONOTONIC_CLOCK)?;
    clock.func_wrap("subscribe-duration", |mut store: StoreContextMut<'_, Guest>, (length,): (u64,)| {
        timer(store.data_mut(), length)
    })?;
    clock.func_wrap("subscribe-instant", |mut store: StoreContextMut<'_, Guest>, (when,): (u64,)| {
        let now = store.data_mut().clocks().now()?;
        timer(store.data_mut(), when.saturating_sub(now))
    })?;
    linker.allow_shadowing(false);
    Ok(())
}

fn timer(guest: &mut Guest, nanoseconds: u64) -> Result<(Resource<DynPollable>,)> {
    let Some(sleep) = guest.host.ambient().and_then(|ambient| ambient.sleep(Duration::from_nanos(nanoseconds))) else {
        return Ok((guest.clocks().subscribe_duration(nanoseconds)?,));
    };
    let timer = guest.resources.push(Timer(Some(sleep)))?;
    Ok((subscribe(&mut guest.resources, timer)?,))
}

/// Empty once it has fired.
struct Timer(Option<BoxFuture<'static, ()>>);

#[async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        if let Some(sleep) = &mut self.0 {
            sleep.await;
            self.0 = None;
        }
    }
}
