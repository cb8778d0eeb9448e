//! Many attempts on one node's memory, slots and processors.

use std::{
    pin::pin,
    task::{Context, Poll, Waker},
};

use wharfie_model::attempt::Outcome;
use wharfie_sandbox::{Sandbox, Share, Slot};

use crate::rig::{LIMITS, MIB, Rig, assert_done, assert_fatal, soon};

fn hold(mib: usize) -> String {
    format!("(call $grow-mib (i32.const {mib})) (call $read-state)")
}

fn slot_now(sandbox: &Sandbox, share: &Share) -> Option<Slot> {
    match pin!(sandbox.slot(share)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(slot) => Some(slot),
        Poll::Pending => None,
    }
}

#[tokio::test]
async fn a_short_budget_sends_back_the_largest_shares_youngest_attempt() {
    let rig = Rig::with_budget(64 * MIB);
    let (large, small, program) = (rig.sandbox.share(), rig.sandbox.share(), rig.program(&hold(24)).await);
    let oldest = rig.start(&large, &program, LIMITS).blocked().await;
    let youngest = rig.start(&large, &program, LIMITS).blocked().await;
    let newcomer = rig.start(&small, &program, LIMITS).blocked().await;

    assert_eq!(youngest.outcome().await, None);
    assert_done(oldest.unblock().outcome().await);
    assert_done(newcomer.unblock().outcome().await);
    assert_done(rig.start(&large, &program, LIMITS).unblock().outcome().await);
}

#[tokio::test]
async fn the_oldest_attempt_is_never_sent_back_even_from_the_largest_share() {
    let rig = Rig::with_budget(64 * MIB);
    let (larger, smaller) = (rig.program(&hold(40)).await, rig.program(&hold(30)).await);
    let oldest = rig.start(&rig.sandbox.share(), &larger, LIMITS).blocked().await;
    let other = rig.sandbox.share();

    assert_eq!(rig.start(&other, &smaller, LIMITS).unblock().outcome().await, None);
    assert_done(oldest.unblock().outcome().await);
    assert_done(rig.start(&other, &smaller, LIMITS).unblock().outcome().await);
}

#[tokio::test]
async fn a_result_stays_charged_until_its_slot_is_dropped_or_used_again() {
    let rig = Rig::with_budget(64 * MIB);
    let answer = format!("(call $grow-mib (i32.const 40)) (i32.store (i32.const 20) (i32.const {}))", 20 * MIB);
    let (program, small) = (rig.program(&answer).await, rig.program("").await);
    let is_done = async |slot| matches!(rig.run_in(slot, &program).await, Some(Outcome::Done(_)));
    let [first, second, third] = [(); 3].map(|()| slot_now(&rig.sandbox, &rig.sandbox.share()).unwrap());

    assert!(is_done(&first).await);
    assert!(is_done(&second).await, "only a result stays charged, and not its guest's memory");
    assert_eq!(rig.run_in(&third, &program).await, None);
    assert_eq!(rig.run_in(&third, &program).await, None, "no eviction makes a result's charge go away");

    assert_done(rig.run_in(&second, &small).await);
    assert!(is_done(&third).await);
    assert_eq!(rig.run_in(&second, &program).await, None);
    let fourth = slot_now(&rig.sandbox, &rig.sandbox.share()).unwrap();
    drop(first);
    assert!(matches!(rig.run_in(&fourth, &program).await, Some(Outcome::Done(_))));
}

#[tokio::test]
async fn an_attempt_that_cannot_fit_even_alone_is_fatal() {
    assert_fatal(Rig::with_budget(64 * MIB).run(&hold(65), LIMITS).await, "budget of 64 MiB");
}

#[tokio::test]
async fn a_share_that_fills_the_budget_waits_for_its_next_slot() {
    let rig = Rig::with_budget(64 * MIB);
    let share = rig.sandbox.share();
    let running = rig.start(&share, &rig.program(&hold(60)).await, LIMITS).blocked().await;
    assert!(slot_now(&rig.sandbox, &share).is_none());
    assert!(slot_now(&rig.sandbox, &rig.sandbox.share()).is_some());
    drop(running);
    soon(rig.sandbox.slot(&share)).await;
}

#[tokio::test]
async fn greedy_shares_leave_slots_for_the_rest() {
    let Rig { sandbox, .. } = &Rig::new();
    let greedy: Vec<Share> = (0..8).map(|_| sandbox.share()).collect();
    let take_all = |share| std::iter::from_fn(|| slot_now(sandbox, share)).take(10_000).collect();
    let mut held: Vec<Vec<Slot>> = greedy.iter().map(take_all).collect();
    assert!(held[0].len() >= 64 && held.iter().all(|slots| !slots.is_empty()));
    assert_eq!(held[0].len(), sandbox.most_slots_per_share());
    assert!(slot_now(sandbox, &sandbox.share()).is_some());

    let give_back = async { drop(held.remove(0)) };
    soon(async { tokio::join!(biased; sandbox.slot(&greedy[1]), give_back) }).await;
}

#[tokio::test]
async fn one_shares_jobs_finish_while_anothers_spin() {
    let rig = Rig::new();
    let (spinner, quick) = (rig.program("(call $read-state) (loop (br 0))").await, rig.program("").await);
    let (busy, other) = (rig.sandbox.share(), rig.sandbox.share());
    let mut spinning = Vec::new();
    for _ in 0..64 {
        spinning.push(rig.start(&busy, &spinner, LIMITS).blocked().await);
    }
    let _spinning: Vec<_> = spinning.into_iter().map(|running| running.unblock()).collect();
    for _ in 0..50 {
        assert_done(rig.start(&other, &quick, LIMITS).outcome().await);
    }
    assert_done(rig.start(&busy, &quick, LIMITS).outcome().await);
}
