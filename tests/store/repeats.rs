//! Telling repeats, however many there are to remember.

use futures_util::future::join_all;
use wharfie_model::change::{Change, Effects, Once, Receipt};

use super::{HOUR, QUEUE, TestStore};
use crate::support::Db;

/// How many of the deliveries with these `numbers` were known.
async fn deliver(store: &TestStore, numbers: impl Iterator<Item = u32>) -> usize {
    let mut known = 0;
    for numbers in Vec::from_iter(numbers).chunks(1000) {
        let deliveries = numbers.iter().map(|number| {
            let once = Once { queue: QUEUE, key: number.reverse_bits().to_string().into(), fingerprint: None };
            store.commit(Change::ApplyOnce(Box::new(once), Effects::default()))
        });
        let verdicts = join_all(Vec::from_iter(deliveries)).await;
        known += verdicts.iter().filter(|verdict| matches!(verdict, Ok(Ok(Receipt::Repeat(_))))).count();
    }
    known
}

/// SQLite gathers 32,768 ids before it moves them to its index.
#[tokio::test]
async fn delivery_ids_are_known_for_30_days_before_during_and_after_their_move_to_the_index() {
    let mut store = TestStore::open(Db::Sqlite).await;
    for (from, to) in [(0, 1000), (1000, 40_000), (40_000, 70_000)] {
        assert_eq!(deliver(&store, from..to).await, 0);
        assert_eq!(deliver(&store, (0..to).step_by(10)).await, to as usize / 10);
        store.restart().await;
        assert_eq!(deliver(&store, (5..to).step_by(10)).await, to as usize / 10);
    }
    store.clock.advance(30 * 24 * HOUR - HOUR);
    assert_eq!(deliver(&store, (0..70_000).step_by(100)).await, 700);
    assert!(store.expired_state(100_000).await.unwrap().is_empty());
    store.clock.advance(2 * HOUR);
    assert_eq!(deliver(&store, (0..70_000).step_by(100)).await, 0);
    assert!(store.expired_state(100_000).await.unwrap().len() > 32_768, "they did not reach the index");
}
