//! Fails one child in each circle of flows that wait behind each other's keys.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::sleep;
use wharfie_model::{change::Change, deadlock};
use wharfie_store::Store;

use crate::Result;

const EVERY: Duration = Duration::from_secs(2);
/// Looking takes at most one part in this many of the time, however many flows hold keys.
const REST: u32 = 50;
const CHILDREN_PER_PASS: usize = 50_000;

pub(super) async fn open(store: &Store) {
    let mut pause = EVERY;
    loop {
        sleep(pause).await;
        let began = Instant::now();
        if let Err(error) = pass(store).await {
            tracing::debug!("cannot look for deadlocked flows: {error}");
        }
        pause = (began.elapsed() * REST).clamp(EVERY, EVERY * REST);
    }
}

async fn pass(store: &Store) -> Result<()> {
    let suspects = store.deadlock_suspects(CHILDREN_PER_PASS).await?;
    let failures = deadlock::victims(&suspects)
        .into_iter()
        .map(|(job, event)| store.commit(Change::event(job.reference(), event)));
    // One that is refused has moved on.
    Ok(join_all(failures).await.into_iter().try_for_each(|verdict| verdict.map(drop))?)
}
