//! What a server sets up for its whole process: limits, threads and signals.

use std::{process, thread};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

/// Allows as many open files as the system will, since every connection is one.
pub fn raise_open_files_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS calls the maximum unlimited, yet refuses more than this.
    let wanted = maximum.unwrap_or(10_240);
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// The runtime for the API and the store. Guests have a thread on every core, so this takes half as
/// many; more would only pass the same work back and forth.
pub fn runtime() -> Builder {
    wharfie_sandbox::scheduling::prefer_batches();
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)));
    builder
}

/// A token that the first SIGTERM or Ctrl-C cancels. The second ends the process.
pub fn stop_on_signal() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let asked = stop.clone();
    tokio::spawn(async move {
        loop {
            let kind = tokio::select! {
                _ = terminate.recv() => SignalKind::terminate(),
                _ = interrupt.recv() => SignalKind::interrupt(),
            };
            if asked.is_cancelled() {
                tracing::warn!("stopping at once; the jobs that were running will run again");
                process::exit(128 + kind.as_raw_value());
            }
            asked.cancel();
        }
    });
    Ok(stop)
}
