//! What was written is what is read.

use std::time::Duration;

use futures_util::future::join_all;
use wharfie_model::{
    attempt::Outcome,
    change::Change,
    id::JobId,
    job::{Body, JobOptions, JobState::*, Lineage, NewJob},
    state::Write,
    time::Period,
};
use wharfie_store::JobFilter;

use super::{HOUR, QUEUE, TestStore, done, scope, writing};
use crate::support::Db;

on_both_stores!(
    every_part_of_a_job_survives_a_restart,
    pages_list_each_job_once_unfinished_first,
    the_log_can_be_followed_by_cursor,
    keys_that_are_read_at_once_each_get_their_own_value,
);

async fn every_part_of_a_job_survives_a_restart(db: Db) {
    let mut store = TestStore::open(db).await;
    let options = JobOptions {
        priority: -3,
        attempts: Some(u32::MAX),
        connection: Some("acme".parse().unwrap()),
        headers: [("x".into(), "'; DROP TABLE jobs; \u{0}".into())].into(),
        ..JobOptions::default()
    };
    let (id, lineage) = (JobId(store.mint(store.now())), Lineage { parent: JobId(2), root: JobId(1) });
    let new =
        NewJob::new(id, QUEUE, Body::new("image/png", vec![0, 255]), options, Some(lineage), store.now()).unwrap();
    store.add(vec![new.clone()]).await;
    let again = Outcome::Again { delay: Duration::ZERO, checkpoint: vec![0, 1].into() };
    store.end(&store.claim_one().await, again).await.unwrap();

    store.restart().await;
    let claimed = store.claim_one().await;
    assert_eq!(claimed.job, Some(new.job.clone()));
    assert_eq!(store.checkpoint(id).await.unwrap(), Some(vec![0, 1].into()));
    store.end(&claimed, Outcome::Fatal("bad \u{0} byte".into())).await.unwrap();

    let record = store.job(id).await.unwrap().unwrap();
    assert_eq!((record.job, record.attempts[1].error.as_deref()), (new.job, Some("bad \u{0} byte")));
    // A dead job keeps its checkpoint for a retry; one that is done does not.
    assert_eq!(store.checkpoint(id).await.unwrap(), Some(vec![0, 1].into()));
    store.apply(Change::Revive(vec![(claimed.standing.reference(), 0)])).await.unwrap();
    store.end(&store.claim_one().await, done()).await.unwrap();
    assert_eq!(store.checkpoint(id).await.unwrap(), None);
}

async fn pages_list_each_job_once_unfinished_first(db: Db) {
    let store = TestStore::open(db).await;
    let later = store.enqueue(JobOptions { delay: Some(Period::seconds(60)), ..JobOptions::default() }).await;
    let ids = store.add((0..10).map(|_| store.new_job("{}", JobOptions::default())).collect()).await;
    for outcome in [done(), Outcome::Fatal("no".into()), done(), done()] {
        store.clock.advance(Duration::from_millis(1));
        store.end(&store.claim_one().await, outcome).await.unwrap();
    }
    store.claim_ids(3).await;

    let all = [4, 5, 6, 7, 8, 9].map(|index| ids[index]).into_iter().chain([later, ids[3], ids[2], ids[1], ids[0]]);
    let cases = [
        (None, all.collect()),
        (Some(Running), ids[4..7].to_vec()),
        (Some(Ready), ids[7..].to_vec()),
        (Some(Dead), vec![ids[1]]),
    ];
    for (state, expected) in cases {
        let (filter, mut listed, mut after) =
            (JobFilter { queues: vec![QUEUE], state, ..JobFilter::default() }, Vec::new(), None);
        loop {
            let page = store.list_jobs(&filter, after, 2).await.unwrap();
            listed.extend(page.jobs.iter().map(|summary| summary.job.id));
            let Some(next) = page.next else { break };
            after = Some(next.to_string().parse().unwrap());
        }
        assert_eq!(listed, expected, "{state:?}");
    }
}

async fn the_log_can_be_followed_by_cursor(db: Db) {
    let store = TestStore::open(db).await;
    for outcome in [Outcome::Fatal("a".into()), done(), Outcome::Fatal("b".into()), Outcome::Fatal("c".into())] {
        store.enqueue(JobOptions::default()).await;
        store.end(&store.claim_one().await, outcome).await.unwrap();
    }
    let read = async |after, limit| {
        let entries = store.logged_attempts(&[QUEUE], after, limit).await.unwrap();
        (entries.iter().map(|entry| entry.attempt.error.clone().unwrap()).collect::<String>(), entries[0].cursor)
    };
    assert_eq!(read(None, 2).await.0, "bc");
    let (first, cursor) = read(Some(0), 1).await;
    assert_eq!((first, read(Some(cursor), 5).await.0), ("a".into(), "bc".into()));
}

async fn keys_that_are_read_at_once_each_get_their_own_value(db: Db) {
    let (store, scope, large) = (TestStore::open(db).await, scope(), "x".repeat(100_000));
    for (key, value, expires_in) in
        [("small", "1", None), ("empty", "", None), ("large", &large, None), ("expired", &large, Some(HOUR))]
    {
        let write = Write::Set { value: value.to_owned().into(), expires_in };
        store.apply(Change::Apply(writing(key, write, &[]))).await.unwrap();
    }
    store.clock.advance(2 * HOUR);

    let cases =
        [("small", Some("1")), ("absent", None), ("large", Some(&*large)), ("empty", Some("")), ("expired", None)];
    let cases = cases.repeat(120);
    let entries = join_all(cases.iter().map(|(key, _)| store.state(&scope, key))).await;
    for ((key, value), entry) in cases.into_iter().zip(entries) {
        assert!(entry.unwrap().as_ref().map(|entry| &*entry.value) == value.map(str::as_bytes), "{key}");
    }
}
