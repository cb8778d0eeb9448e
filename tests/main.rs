//! Black-box tests of the binary, with real guests and databases, and the suite that both stores
//! must pass. One binary, because each links the whole of wasmtime.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

#[macro_use]
mod support;

mod api;
mod cli;
mod cluster;
mod crashes;
mod deploys;
mod guests;
mod jobs;
mod leases;
mod queueing;
mod schedules;
mod state;
mod store;
