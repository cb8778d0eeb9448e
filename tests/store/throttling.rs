//! What an upstream's requests for a pause cost a job.

use std::time::Duration;

use wharfie_model::{
    attempt::Outcome,
    job::{JobOptions, JobState},
};

use super::{HOUR, TestStore};
use crate::support::Db;

on_both_stores!(being_throttled_is_free_for_a_day_and_then_spends_attempts);

async fn being_throttled_is_free_for_a_day_and_then_spends_attempts(db: Db) {
    let store = TestStore::open(db).await;
    let id = store.enqueue(JobOptions::default()).await;
    let throttled = || Outcome::Throttled { delay: HOUR, error: "slow down".into() };
    for failures in [[0; 25].as_slice(), &[1, 2]].concat() {
        let job = store.claim_one().await;
        assert_eq!(job.standing.tally.failures, failures);
        store.end(&job, throttled()).await.unwrap();
        store.pass(HOUR - Duration::from_secs(1)).await;
        assert_eq!(store.state_of(id).await, JobState::Scheduled, "the pause outlasts any backoff");
        store.pass(Duration::from_secs(1)).await;
    }
}
