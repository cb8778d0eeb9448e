//! One attempt and its limits.

use std::time::Duration;

use wharfie_model::{
    attempt::Outcome,
    limits::{CHECKPOINT_BYTES, ERROR_BYTES, PAYLOAD_BYTES},
    manifest::Limits,
};

use crate::rig::{LIMITS, MIB, Rig, assert_done, assert_fatal, assert_retry};

#[tokio::test]
async fn no_run_sees_what_an_earlier_one_wrote() {
    let rig = Rig::new();
    let steps = "(call $grow-mib (i32.const 1))
        (if (i32.or (i32.load (i32.const 512)) (i32.load (i32.const 900000))) (then unreachable))
        (i32.store (i32.const 512) (i32.const 1)) (i32.store (i32.const 900000) (i32.const 1))";
    let (share, program) = (rig.sandbox.share(), rig.program(steps).await);
    for _ in 0..8 {
        assert_done(rig.start(&share, &program, LIMITS).outcome().await);
    }
}

#[tokio::test]
async fn the_memory_limit_sums_all_memories_and_tables() {
    let (rig, limits) = (Rig::new(), Limits { memory: 2 * MIB, ..LIMITS });
    let memories = "(drop (memory.grow $first (i32.const 12))) (drop (memory.grow $second (i32.const 12)))";
    assert_done(rig.run(memories, limits).await);
    let with_table = format!("{memories} (drop (table.grow $table (ref.null func) (i32.const 100000)))");
    assert_fatal(rig.run(&with_table, limits).await, "memory limit of 2 MiB");
}

#[tokio::test]
async fn a_guest_times_out_whether_it_spins_waits_or_calls_the_host() {
    let (rig, limits) = (Rig::new(), Limits { timeout: Duration::from_millis(50), ..LIMITS });
    let refused_read = "(call $get (i32.const 0) (i32.const 0) (i32.const 128))";
    for steps in ["(loop (br 0))", "(call $read-state)", &format!("(loop {refused_read} (br 0))")] {
        assert_retry(rig.run(steps, limits).await, "limit of 50ms");
    }
}

#[tokio::test]
async fn an_overflow_of_either_stack_says_so() {
    let rig = Rig::new();
    let recurse = "(drop (call $run (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))";
    assert_retry(rig.run(recurse, LIMITS).await, "stack overflow");
    assert_retry(rig.run("(i32.store (i32.const -16) (i32.const 0))", LIMITS).await, "stack overflow");
    assert_retry(rig.run("(i32.store (i32.const 900000) (i32.const 0))", LIMITS).await, "out of bounds");
}

#[tokio::test]
async fn an_answer_past_its_limit_is_fatal_and_a_long_error_is_cut() {
    let rig = Rig::new();
    let answer = async |case: u8, length_at: u8, length: usize| {
        let steps = format!(
            "(call $grow-mib (i32.const 100)) (i32.store8 (i32.const 0) (i32.const {case}))
             (i32.store (i32.const {length_at}) (i32.const {length}))"
        );
        rig.run(&steps, LIMITS).await
    };
    assert!(matches!(answer(0, 20, PAYLOAD_BYTES).await, Some(Outcome::Done(_))));
    assert_fatal(answer(0, 20, PAYLOAD_BYTES + 1).await, "limit of 32 MiB");
    assert_fatal(answer(0, 20, 99 * MIB).await, "limit of 32 MiB");
    assert_fatal(answer(0, 12, 0).await, "not a content type");
    assert_fatal(answer(1, 20, CHECKPOINT_BYTES + 1).await, "the checkpoint");
    assert!(matches!(answer(4, 12, MIB).await, Some(Outcome::Retry(error)) if error.len() == ERROR_BYTES));
}

#[tokio::test]
async fn what_http_holds_for_a_guest_is_bounded() {
    let rig = Rig::new();
    assert_retry(rig.run("(loop (drop (call $fields)) (br 0))", LIMITS).await, "limit of 1024 resources");
    let set_authority = |length: usize| {
        format!(
            "(memory.fill (i32.const 2048) (i32.const 97) (i32.const {length}))
             (if (call $authority (call $request (call $fields)) (i32.const 1) (i32.const 2048) (i32.const {length}))
               (then unreachable))"
        )
    };
    assert_done(rig.run(&set_authority(100), LIMITS).await);
    assert_retry(rig.run(&set_authority(70_000), LIMITS).await, "unreachable");
}
