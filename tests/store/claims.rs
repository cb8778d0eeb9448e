//! Who gets a job, in what order, and for how long.

use std::time::Duration;

use futures_util::future::join_all;
use wharfie_model::{
    attempt::{Ending, Outcome},
    change::Refusal,
    job::{JobOptions, JobState::*},
    life::Event,
    policy::Jitter,
    time::Period,
};

use super::{HOUR, QUEUE, TestStore, done, set, writing};
use crate::support::Db;

on_both_stores!(
    jobs_are_claimed_by_priority_and_then_in_order,
    a_long_line_is_claimed_once_each_and_in_order,
    an_expired_lease_cannot_complete_a_reclaimed_job,
    a_renewed_claim_does_not_lapse,
    a_job_handed_back_keeps_its_place_and_its_attempts,
    a_failed_job_is_not_claimed_before_its_backoff_has_passed,
    a_stopped_nodes_recorded_claim_counts_as_an_interruption,
    a_ttl_ends_only_a_job_that_has_not_started,
);

fn priority(priority: i16) -> JobOptions {
    JobOptions { priority, ..JobOptions::default() }
}

async fn jobs_are_claimed_by_priority_and_then_in_order(db: Db) {
    let store = TestStore::open(db).await;
    let mut ids = Vec::new();
    for rank in [0, i16::MIN, 0, i16::MAX, 0] {
        ids.push(store.enqueue(priority(rank)).await);
    }
    assert_eq!(store.claim_ids(2).await, [ids[3], ids[0]]);
    let urgent = store.enqueue(priority(1)).await;
    assert_eq!(store.claim_ids(10).await, [urgent, ids[2], ids[4], ids[1]]);
    assert_eq!(store.tally().await, [(Running, 6)]);
}

/// The line is longer than SQLite's store keeps in memory.
async fn a_long_line_is_claimed_once_each_and_in_order(db: Db) {
    let store = TestStore::open(db).await;
    assert_eq!(store.claim_ids(1).await, []);
    let payload = "1".repeat(10_000);
    let (mut added, mut claimed) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        added.extend(store.add((0..1_000).map(|_| store.new_job(&payload, JobOptions::default())).collect()).await);
        claimed.extend(store.claim_ids(300).await);
    }
    let mut rest = join_all((0..8).map(|_| store.claim_ids(500))).await.concat();
    rest.sort();
    assert_eq!([claimed, rest].concat(), added);
}

async fn an_expired_lease_cannot_complete_a_reclaimed_job(db: Db) {
    let store = TestStore::open(db).await;
    let id = store.enqueue(JobOptions::default()).await;
    let first = store.claim_one().await;
    store.event(id, Event::Held(first.claim.lease, store.in_an_hour(), None)).await.unwrap();
    store.pass(HOUR).await;
    let second = store.claim_one().await;

    let late = store.ending(&first, done(), writing("late", set("1"), &[]));
    assert_eq!(store.apply(late).await, Err(Refusal::JobMoved));
    assert_eq!(store.end(&first, done()).await, Err(Refusal::JobMoved));
    assert_eq!(store.event(id, Event::Held(first.claim.lease, store.in_an_hour(), None)).await, Err(Refusal::JobMoved));
    assert_eq!((store.state_of(id).await, store.value("late").await), (Running, None));

    assert_eq!(store.end(&second, done()).await, Ok(()));
    assert_eq!(store.end(&second, done()).await, Err(Refusal::JobMoved));
    assert_eq!(store.tally().await, [(Done, 1)]);
}

async fn a_renewed_claim_does_not_lapse(db: Db) {
    let store = TestStore::open(db).await;
    let id = store.enqueue(JobOptions::default()).await;
    let job = store.claim_one().await;
    for _ in 0..5 {
        store.event(id, Event::Held(job.claim.lease, store.in_an_hour(), None)).await.unwrap();
        store.pass(HOUR / 2).await;
    }
    assert_eq!(store.event(id, Event::Woke(Jitter(0.0))).await, Err(Refusal::JobMoved));
    assert_eq!(store.claim_ids(1).await, []);
    assert_eq!(store.end(&job, done()).await, Ok(()));
}

async fn a_job_handed_back_keeps_its_place_and_its_attempts(db: Db) {
    let store = TestStore::open(db).await;
    let first = store.enqueue(JobOptions::default()).await;
    let job = store.claim_one().await;
    store.clock.advance(Duration::from_secs(1));
    let second = store.enqueue(JobOptions::default()).await;
    store.event(first, Event::HandedBack(job.claim.lease, true)).await.unwrap();
    assert_eq!(store.job(first).await.unwrap().unwrap().attempts, []);
    assert_eq!(store.claim_ids(5).await, [first, second]);
}

async fn a_failed_job_is_not_claimed_before_its_backoff_has_passed(db: Db) {
    let store = TestStore::open(db).await;
    let id = store.enqueue(JobOptions::default()).await;
    for seconds in [5, 10, 20] {
        store.end(&store.claim_one().await, Outcome::Retry("no".into())).await.unwrap();
        assert_eq!(store.next_timers().await.unwrap(), [(QUEUE, store.now() + Duration::from_secs(seconds))]);
        store.pass(Duration::from_secs(seconds - 1)).await;
        assert_eq!((store.claim_ids(1).await, store.tally().await), (vec![], vec![(Scheduled, 1)]));
        store.pass(Duration::from_secs(1)).await;
        assert_eq!(store.state_of(id).await, Ready);
    }
}

async fn a_stopped_nodes_recorded_claim_counts_as_an_interruption(db: Db) {
    let mut store = TestStore::open(db).await;
    let id = store.enqueue(JobOptions::default()).await;
    let job = store.claim_one().await;
    store.event(id, Event::Held(job.claim.lease, store.claim_lapses_at(store.now()), None)).await.unwrap();
    store.restart().await;
    store.pass(Duration::from_secs(11)).await;

    let again = store.claim_one().await;
    assert_eq!((again.standing.tally.interruptions, again.standing.tally.failures), (1, 0));
    assert_eq!(store.job(id).await.unwrap().unwrap().attempts[0].outcome, Ending::Interrupted);
    assert!(store.enqueue(JobOptions::default()).await > id);
}

async fn a_ttl_ends_only_a_job_that_has_not_started(db: Db) {
    let store = TestStore::open(db).await;
    let options = JobOptions { ttl: Some(Period::seconds(2)), ..JobOptions::default() };
    let (started, late) = (store.enqueue(options.clone()).await, store.enqueue(options).await);
    store.end(&store.claim_one().await, Outcome::Retry("no".into())).await.unwrap();
    store.pass(HOUR).await;
    assert_eq!(store.state_of(late).await, Expired);
    assert_eq!(store.claim_ids(5).await, [started]);
}
