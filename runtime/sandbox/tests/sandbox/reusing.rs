//! What keeps an instance from being reused, and its jobs from paying for earlier ones.

use std::sync::Arc;

use wharfie_model::{attempt::Outcome, manifest::Limits};
use wharfie_sandbox::{Program, TaskRun};

use crate::rig::{Gate, LIMITS, MIB, Rig, assert_done, assert_fatal, soon, task};

const REUSING: Limits = Limits { memory: 16 * MIB, jobs_per_instance: 100, ..LIMITS };
/// Leaks a MiB for each byte of the payload.
const LEAKS: &str = "(call $grow-mib (local.get 3))";

/// Says how the job ended, and whether its instance was kept.
async fn run(rig: &Rig, program: &Program, size: usize) -> (Option<Outcome>, bool) {
    let slot = rig.sandbox.slot(&rig.sandbox.share()).await;
    let run = rig.sandbox.run_task(&slot, program, task(&"1".repeat(size), REUSING), Arc::<Gate>::default());
    let TaskRun { outcome, instance, .. } = soon(run).await;
    (outcome, instance.map(|instance| instance.keep()).is_some())
}

#[tokio::test]
async fn no_job_dies_for_the_leaks_of_earlier_ones() {
    let rig = Rig::new();
    let program = rig.program(LEAKS).await;
    for is_kept in [true, true, false, true] {
        let (outcome, was_kept) = run(&rig, &program, 5).await;
        assert_done(outcome);
        assert_eq!(was_kept, is_kept);
    }
    assert_eq!(run(&rig, &program, 11).await, (None, false), "it goes back unspent");
    assert_done(run(&rig, &program, 11).await.0);

    assert_eq!(run(&rig, &program, 17).await, (None, false));
    assert_fatal(run(&rig, &program, 17).await.0, "memory limit");
}

#[tokio::test]
async fn an_instance_that_gathers_handles_is_retired_long_before_their_limit() {
    let rig = Rig::new();
    let program = rig.program(&"(drop (call $fields))".repeat(100)).await;
    assert!(run(&rig, &program, 1).await.1);
    assert!(!run(&rig, &program, 1).await.1);
}
