//! Black-box tests of the binary, with real guests and databases, and the suite that both stores
//! must pass. One binary, because each links the whole of wasmtime.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

#[macro_use]
mod support;

mod api;
mod blobs;
mod cli;
mod cluster;
mod conductor_api;
mod conductor_worker;
mod crashes;
mod deploys;
mod dropzone;
mod examples;
mod folders;
mod guests;
mod hooks;
mod jobs;
mod leases;
mod outbound;
mod queueing;
mod replies;
mod schedules;
mod secrets;
mod sql;
mod state;
mod store;
