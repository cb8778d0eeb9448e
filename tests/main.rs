//! Black-box tests of the binary, with real guests and databases, and the suite that both stores
//! must pass. One binary, because each links the whole of wasmtime.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

#[macro_use]
mod support;

mod access;
mod amqp;
mod api;
mod backups;
mod blobs;
mod camunda;
mod cli;
mod cluster;
mod conductor_api;
mod conductor_worker;
mod connections;
mod connectors;
mod crashes;
mod dashboard;
mod deploys;
mod discovery;
mod dropzone;
mod examples;
mod fairness;
mod files;
mod flows;
mod folders;
mod guests;
mod hooks;
mod javascript;
mod jobs;
mod languages;
mod leases;
mod limits;
mod metrics;
mod namespaces;
mod oauth;
mod outbound;
mod parsers;
mod python;
mod queueing;
mod quotas;
mod reach;
mod records365;
mod release;
mod replay;
mod replies;
mod rollouts;
mod schedules;
mod secrets;
mod sql;
mod state;
mod steps;
mod store;
mod traces;
