//! How the kernel schedules the server's threads. It has effect only on Linux, and a refusal only costs speed.

use std::{fs, time::Duration};

use rustix::process::{getpid, getpriority_process, setpriority_process};
use tokio::time::{sleep, timeout};

use crate::Sandbox;

pub(crate) const GUEST_THREAD: &str = "wharfie-guest";
pub(crate) const TICKER_THREAD: &str = "wharfie-ticker";
const THIS_THREAD: i32 = 0;
const CALM_AFTER: Duration = Duration::from_millis(500);

/// Whether a thread that is woken cuts in on the one that runs.
#[derive(Clone, Copy)]
enum Waking {
    CutsIn,
    Waits,
}

/// Tells the kernel that threads started from now on need not cut in on the thread that wakes them.
///
/// Otherwise each request, answer and row interrupts its sender, and work that could have been done
/// in batches is done one context switch at a time. Their share of the processor stays the same.
pub fn prefer_batches() {
    switch(THIS_THREAD, Waking::Waits);
}

/// Lets the API's and the store's threads cut in again for as long as guests use up whole slices. A commit passes
/// between them dozens of times, and would take a tenth of a second if each pass waited for a slice to end.
pub async fn follow_hogs(sandbox: Sandbox) {
    let turns = &sandbox.0.turns;
    loop {
        turns.hogged().await;
        switch_all(Waking::CutsIn);
        while timeout(CALM_AFTER, turns.hogged()).await.is_ok() {
            sleep(CALM_AFTER).await;
        }
        switch_all(Waking::Waits);
    }
}

/// Lets the calling thread cut in. The ticker must, or the slices of the guests that it interrupts would last several
/// times as long.
pub(crate) fn wake_on_time() {
    switch(THIS_THREAD, Waking::CutsIn);
}

/// Gives the calling thread a third of the main one's weight, so that guests cannot crowd out the API and the store.
pub(crate) fn step_back() {
    // Elsewhere the weight is the whole process's.
    if cfg!(target_os = "linux") {
        _ = getpriority_process(Some(getpid())).and_then(|main| setpriority_process(None, main + 5));
    }
}

fn switch_all(to: Waking) {
    for thread in fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
        let name = fs::read_to_string(thread.path().join("comm")).unwrap_or_default();
        if ![GUEST_THREAD, TICKER_THREAD].contains(&name.trim_end())
            && let Ok(id) = thread.file_name().to_string_lossy().parse()
        {
            switch(id, to);
        }
    }
}

/// A third policy is the operator's choice, and stands.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe crate in the tree sets a scheduling policy")]
fn switch(thread: i32, to: Waking) {
    let (from, to) = match to {
        Waking::CutsIn => (libc::SCHED_BATCH, libc::SCHED_OTHER),
        Waking::Waits => (libc::SCHED_OTHER, libc::SCHED_BATCH),
    };
    // SAFETY: both calls only read their arguments, and the parameter block is a plain integer.
    unsafe {
        if libc::sched_getscheduler(thread) == from {
            libc::sched_setscheduler(thread, to, &std::mem::zeroed());
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn switch(_: i32, _: Waking) {}
