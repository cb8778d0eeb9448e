//! Ready jobs that are read, taken away or rejected without a claim.

use futures_util::future::join_all;
use wharfie_model::{
    change::{Ceiling, Change, Effects, Exchange, Refusal},
    id::JobId,
    job::{JobOptions, JobRef, JobState::*, Keys},
    life::{Event, Fate},
    state::Write,
};
use wharfie_store::Strand;

use super::{QUEUE, TestStore, writing};
use crate::support::Db;

on_both_stores!(
    an_exchange_takes_all_of_its_jobs_once_or_changes_nothing,
    a_ceiling_counts_the_adds_before_it_in_its_batch,
    only_a_ready_job_can_be_rejected,
    each_strand_lists_its_ready_jobs_in_order,
);

const AT_MOST_TWO: Ceiling = Ceiling { write: 0, most: 2 };

/// Takes `ids` away, for one new job and one more in the counter `n`.
fn exchange(store: &TestStore, ids: &[JobId]) -> Change {
    let taken = ids.iter().map(|id| JobRef { id: *id, queue: QUEUE, keys: Keys::default() }).collect();
    let jobs = vec![store.new_job("{}", JobOptions::default())];
    let effects = Effects { jobs, ..writing("n", Write::Add(1), &[]) };
    Change::Exchange(Box::new(Exchange { taken, ceilings: vec![AT_MOST_TWO], effects }))
}

async fn add_three(store: &TestStore) -> [JobId; 3] {
    store.add(Vec::from_iter((0..3).map(|_| store.new_job("{}", JobOptions::default())))).await.try_into().unwrap()
}

async fn an_exchange_takes_all_of_its_jobs_once_or_changes_nothing(db: Db) {
    let store = TestStore::open(db).await;
    let [claimed, first, second] = add_three(&store).await;
    store.claim_one().await;
    assert_eq!(store.apply(exchange(&store, &[first, claimed])).await, Err(Refusal::JobMoved));
    assert_eq!((store.tally().await, store.value("n").await), (vec![(Ready, 2), (Running, 1)], None));

    let racers = [&[first, second][..], &[second]].map(|ids| store.apply(exchange(&store, ids)));
    assert_eq!(join_all(racers).await, [Ok(()), Err(Refusal::JobMoved)]);
    assert_eq!(store.value("n").await.unwrap().0, "1");
    assert!(store.job(first).await.unwrap().is_none() && store.job(second).await.unwrap().is_none());
    assert!(matches!(store.claim_ids(10).await[..], [new] if new > second));
}

async fn a_ceiling_counts_the_adds_before_it_in_its_batch(db: Db) {
    let store = TestStore::open(db).await;
    let ids = add_three(&store).await;
    let verdicts = join_all(ids.map(|id| store.apply(exchange(&store, &[id])))).await;
    assert_eq!(verdicts, [Ok(()), Ok(()), Err(Refusal::PastCeiling(AT_MOST_TWO))]);
    assert_eq!(store.value("n").await.unwrap().0, "2");
    assert_eq!((store.state_of(ids[2]).await, store.tally().await), (Ready, vec![(Ready, 3)]));
}

async fn only_a_ready_job_can_be_rejected(db: Db) {
    let store = TestStore::open(db).await;
    let [claimed, rejected, spared] = add_three(&store).await;
    store.claim_one().await;
    for (id, verdict) in [(claimed, Err(Refusal::JobMoved)), (rejected, Ok(())), (rejected, Err(Refusal::JobMoved))] {
        assert_eq!(store.event(id, Event::Rejected("no such zone".into())).await, verdict);
    }
    let record = store.job(rejected).await.unwrap().unwrap();
    assert!(matches!(&record.fate, Fate::Finished(end) if end.error.as_deref() == Some("no such zone")));
    assert_eq!(store.tally().await, [(Ready, 1), (Running, 1), (Dead, 1)]);
    assert_eq!(store.claim_ids(10).await, [spared]);
}

async fn each_strand_lists_its_ready_jobs_in_order(db: Db) {
    let store = TestStore::open(db).await;
    let jobs = [(0, "to:é"), (1, "to:é"), (0, "TO:é"), (0, "to:é")].map(|(priority, tag)| {
        store.new_job("{}", JobOptions { priority, tags: vec![tag.into()], ..JobOptions::default() })
    });
    let [first, urgent, other, dead] = store.add(jobs.into()).await.try_into().unwrap();
    store.event(dead, Event::Rejected("no".into())).await.unwrap();
    for (strand, expected) in [
        (Strand::All, &[urgent, first, other][..]),
        (Strand::Priority(0), &[first, other]),
        (Strand::Tag("to:é"), &[first, urgent]),
    ] {
        let (mut listed, mut after) = (Vec::new(), None);
        while let Some(ready) = store.ready_jobs(QUEUE, strand, after.as_ref(), 1).await.unwrap().pop() {
            listed.push(ready.job.id);
            after = Some(ready.standing);
        }
        assert_eq!(listed, expected, "{strand:?}");
    }
    assert_eq!(store.ready_by_tag(QUEUE, "to:").await.unwrap(), [("é".to_owned(), 2)]);
}
