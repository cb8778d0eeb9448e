//! Cancels the children of jobs that were cancelled or purged while they awaited them.
//!
//! The commit that ends a parent lists its children, so a crash loses none. Cancelling those lists
//! theirs in turn.

use futures_util::future::join_all;
use wharfie_model::{change::Change, life::Event};
use wharfie_store::Store;

use super::{POLL, ROWS_PER_PASS};
use crate::Result;

pub(super) async fn cancel(store: &Store) {
    loop {
        match pass(store).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::debug!("cannot cancel the children of cancelled jobs: {error}"),
        }
        _ = tokio::time::timeout(POLL, store.signals().new_strays()).await;
    }
}

/// Says whether there were any.
async fn pass(store: &Store) -> Result<bool> {
    let strays = store.strays(ROWS_PER_PASS).await?;
    if strays.is_empty() {
        return Ok(false);
    }
    let cancels = store.summaries(&strays).await?.into_iter().map(|stray| {
        store.commit(Change::event(stray.job.reference(), Event::Cancelled("the job that awaited it was cancelled")))
    });
    // One that is refused has ended already.
    join_all(cancels).await.into_iter().try_for_each(|verdict| verdict.map(drop))?;
    store.commit(Change::ForgetStrays(strays)).await??;
    Ok(true)
}
