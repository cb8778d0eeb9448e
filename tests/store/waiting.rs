//! Jobs that wait on something.

use wharfie_model::{
    attempt::Outcome,
    definition::Revision,
    job::{JobOptions, JobState},
    life::Event,
    wait::{Awaited, Wait},
};

use super::{HOUR, TestStore};
use crate::support::Db;

on_both_stores!(a_wait_ends_with_its_release_or_its_time_and_a_stale_one_never_begins);

async fn a_wait_ends_with_its_release_or_its_time_and_a_stale_one_never_begins(db: Db) {
    let store = TestStore::open(db).await;
    let subjects = [1, 2].map(|id| Awaited::Connection(id, "a".parse().unwrap()));
    let [own, other] = subjects.clone();
    let id = store.enqueue(JobOptions::default()).await;
    let park = async |until, based_on| {
        let wait = Box::new(Wait { on: own.clone(), until, based_on });
        store.end(&store.claim_one().await, Outcome::Parked(wait)).await.unwrap();
        store.state_of(id).await
    };
    let revision = store.revision().await.unwrap();
    assert_eq!(park(None, Some(Revision(revision.0 - 1))).await, JobState::Ready);

    assert_eq!(park(None, Some(revision)).await, JobState::Waiting);
    assert_eq!(store.awaited(&subjects).await.unwrap(), [&own]);
    assert_eq!(store.waiters(&own, 10).await.unwrap()[0].id, id);
    assert!(store.event(id, Event::Released(other)).await.is_err());
    store.event(id, Event::Released(own.clone())).await.unwrap();
    assert!(store.awaited(&subjects).await.unwrap().is_empty());

    assert_eq!(park(Some(store.in_an_hour()), None).await, JobState::Waiting);
    store.pass(HOUR).await;
    assert_eq!(store.claim_one().await.standing.tally.failures, 0);
}
