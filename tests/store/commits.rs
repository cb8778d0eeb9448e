//! What commits together, and what is refused alone.

use std::time::Duration;

use futures_util::future::join_all;
use wharfie_model::{
    change::{Change, Definitions, Effects, Receipt::Plain, Refusal},
    definition::{Document, Kind, Revision},
    job::{JobOptions, JobState::*},
    name::{Name, Scope},
    state::Write,
};
use wharfie_store::StoreError;

use super::{HOUR, QUEUE, TestStore, done, scope, set, writing};
use crate::support::Db;

on_both_stores!(
    an_outcome_its_writes_and_its_jobs_commit_together_or_not_at_all,
    of_two_writers_that_read_the_same_only_one_commits,
    a_key_set_again_to_the_same_value_has_still_changed,
    adds_in_one_batch_all_count_and_keep_the_expiry,
    a_sweep_spares_a_key_that_was_set_again,
    state_is_kept_apart_by_namespace_worker_and_connection,
    a_change_that_the_database_refuses_fails_alone,
    definitions_commit_only_on_the_revision_they_were_decided_on,
);

async fn an_outcome_its_writes_and_its_jobs_commit_together_or_not_at_all(db: Db) {
    let store = TestStore::open(db).await;
    store.enqueue(JobOptions::default()).await;
    let job = store.claim_one().await;
    store.apply(Change::Apply(writing("read", set("1"), &[]))).await.unwrap();
    let ending = |seen| {
        let jobs = vec![store.new_job("{}", JobOptions::default())];
        store.ending(&job, done(), Effects { jobs, ..writing("written", set("2"), &[("read", seen)]) })
    };

    assert_eq!(store.apply(ending(None)).await, Err(Refusal::Conflict(vec!["read".into()])));
    assert_eq!((store.tally().await, store.value("written").await), (vec![(Running, 1)], None));

    assert_eq!(store.apply(ending(store.value("read").await.map(|(_, version)| version))).await, Ok(()));
    assert_eq!(store.tally().await, [(Ready, 1), (Done, 1)]);
    assert_eq!(store.value("written").await.unwrap().0, "2");
}

async fn of_two_writers_that_read_the_same_only_one_commits(db: Db) {
    let store = TestStore::open(db).await;
    let racers = ["1", "2"].map(|value| store.commit(Change::Apply(writing("key", set(value), &[("key", None)]))));
    assert_eq!(join_all(racers).await, [Ok(Ok(Plain)), Ok(Err(Refusal::Conflict(vec!["key".into()])))]);
    assert_eq!(store.value("key").await.unwrap().0, "1");
}

async fn a_key_set_again_to_the_same_value_has_still_changed(db: Db) {
    let store = TestStore::open(db).await;
    store.apply(Change::Apply(writing("key", set("1"), &[]))).await.unwrap();
    let (_, seen) = store.value("key").await.unwrap();
    for write in [Write::Delete, set("1")] {
        store.apply(Change::Apply(writing("key", write, &[]))).await.unwrap();
        assert!(store.apply(Change::Apply(writing("other", set("1"), &[("key", Some(seen))]))).await.is_err());
    }
}

async fn adds_in_one_batch_all_count_and_keep_the_expiry(db: Db) {
    let store = TestStore::open(db).await;
    let add = |amount| store.commit(Change::Apply(writing("n", Write::Add(amount), &[])));
    store
        .apply(Change::Apply(writing("n", Write::Set { value: "10".into(), expires_in: Some(HOUR) }, &[])))
        .await
        .unwrap();
    let verdicts = join_all([1, i64::MAX, -4].map(add)).await;
    assert!(matches!(verdicts[..], [Ok(Ok(Plain)), Ok(Err(Refusal::BadWrite(_))), Ok(Ok(Plain))]), "{verdicts:?}");
    assert_eq!(store.value("n").await.unwrap().0, "7");

    store.clock.advance(HOUR);
    add(1).await.unwrap().unwrap();
    store.clock.advance(HOUR);
    assert_eq!(store.value("n").await.unwrap().0, "1");
}

async fn a_sweep_spares_a_key_that_was_set_again(db: Db) {
    let store = TestStore::open(db).await;
    for key in ["gone", "back"] {
        let write = Write::Set { value: "1".into(), expires_in: Some(Duration::from_secs(1)) };
        store.apply(Change::Apply(writing(key, write, &[]))).await.unwrap();
    }
    store.clock.advance(HOUR);
    let expired = store.expired_state(10).await.unwrap();
    assert_eq!(expired.len(), 2);
    store.apply(Change::Apply(writing("back", set("2"), &[("back", None)]))).await.unwrap();
    store.apply(Change::SweepState(expired)).await.unwrap();
    assert_eq!(store.expired_state(10).await.unwrap(), []);
    assert_eq!(store.state_keys(&scope(), "", None, 10).await.unwrap().keys, ["back"]);
}

async fn state_is_kept_apart_by_namespace_worker_and_connection(db: Db) {
    let store = TestStore::open(db).await;
    store.apply(Change::Apply(writing("other/key", set("1"), &[]))).await.unwrap();
    let other: Name = "other".parse().unwrap();
    let others = [
        Scope { namespace: other.clone(), ..scope() },
        Scope { worker: other.clone(), ..scope() },
        Scope { connection: Some(other), ..scope() },
    ];
    for scope in others {
        assert_eq!(store.state_keys(&scope, "", None, 10).await.unwrap().keys, [""; 0]);
        assert_eq!(store.state(&scope, "key").await.unwrap(), None);
    }
}

async fn a_change_that_the_database_refuses_fails_alone(db: Db) {
    let store = TestStore::open(db).await;
    let taken = store.new_job("{}", JobOptions::default());
    store.add(vec![taken.clone()]).await;
    let fresh = || store.new_job("{}", JobOptions::default());
    let changes = (0..20).map(|index| vec![fresh(), if index == 13 { taken.clone() } else { fresh() }]);
    let results =
        join_all(changes.map(|jobs| store.commit(Change::Apply(Effects { jobs, ..Effects::default() })))).await;
    assert!(matches!(results[13], Err(StoreError::Rejected(_))), "{results:?}");
    assert_eq!(store.tally().await, [(Ready, 1 + 2 * 19)]);
    assert_eq!(store.claim_ids(100).await.len(), 1 + 2 * 19);
}

async fn definitions_commit_only_on_the_revision_they_were_decided_on(db: Db) {
    let store = TestStore::open(db).await;
    let document = |name: &str| Document {
        kind: Kind::Queue,
        namespace: Name::default_namespace(),
        name: name.parse().unwrap(),
        body: Some(b"{}".into()),
    };
    let define = |name, based_on, require_drained| {
        store.commit(Change::Define(Box::new(Definitions {
            removed_queues: Vec::new(),
            based_on: Revision(based_on),
            documents: vec![document(name)],
            require_drained,
            removed_artifacts: Vec::new(),
            effects: Default::default(),
        })))
    };
    assert_eq!(
        join_all([define("a", 0, vec![]), define("b", 0, vec![])]).await,
        [Ok(Ok(Plain)), Ok(Err(Refusal::StaleDefinitions))]
    );

    store.enqueue(JobOptions::default()).await;
    assert_eq!(define("b", 1, vec![QUEUE]).await, Ok(Err(Refusal::NotDrained(QUEUE, 1))));
    store.end(&store.claim_one().await, done()).await.unwrap();
    assert_eq!(define("b", 1, vec![QUEUE]).await, Ok(Ok(Plain)));
    assert_eq!(store.documents_since(Revision(1)).await.unwrap(), (Revision(2), vec![document("b")]));
}
