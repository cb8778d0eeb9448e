//! The kernel's scheduling policy for the API's and the store's threads. A refusal only costs speed.

#[cfg(target_os = "linux")]
pub use linux::{follow_hogs, prefer_batches};

#[cfg(not(target_os = "linux"))]
pub fn prefer_batches() {}

#[cfg(not(target_os = "linux"))]
pub async fn follow_hogs(_: wharfie_sandbox::Sandbox) {}

#[cfg(target_os = "linux")]
mod linux {
    use std::{ffi::c_int, fs, time::Duration};

    use libc::{SCHED_BATCH, SCHED_OTHER, pid_t};
    use tokio::time::{sleep, timeout};
    use wharfie_sandbox::Sandbox;

    const CALM_AFTER: Duration = Duration::from_millis(500);

    /// Tells the kernel that threads started from now on need not cut in on the thread that wakes them.
    ///
    /// Otherwise each request, answer and row interrupts its sender, and work that could have been done
    /// in batches is done one context switch at a time. Their share of the processor stays the same.
    pub fn prefer_batches() {
        switch(0, SCHED_OTHER, SCHED_BATCH);
    }

    /// Lets those threads cut in again for as long as guests use up whole slices. A commit passes between
    /// them dozens of times, and would take a tenth of a second if each pass waited for a slice to end.
    pub async fn follow_hogs(sandbox: Sandbox) {
        loop {
            sandbox.hogged().await;
            switch_all(SCHED_BATCH, SCHED_OTHER);
            while timeout(CALM_AFTER, sandbox.hogged()).await.is_ok() {
                sleep(CALM_AFTER).await;
            }
            switch_all(SCHED_OTHER, SCHED_BATCH);
        }
    }

    fn switch_all(from: c_int, to: c_int) {
        for thread in fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
            let name = fs::read_to_string(thread.path().join("comm")).unwrap_or_default();
            if !wharfie_sandbox::THREAD_NAMES.contains(&name.trim_end())
                && let Ok(id) = thread.file_name().to_string_lossy().parse()
            {
                switch(id, from, to);
            }
        }
    }

    /// Any other policy than `from` is the operator's choice, and stands.
    #[expect(unsafe_code, reason = "no safe crate in the tree sets a scheduling policy")]
    fn switch(thread: pid_t, from: c_int, to: c_int) {
        // SAFETY: both calls only read their arguments, and the parameter block is a plain integer.
        unsafe {
            if libc::sched_getscheduler(thread) == from {
                libc::sched_setscheduler(thread, to, &std::mem::zeroed());
            }
        }
    }
}
