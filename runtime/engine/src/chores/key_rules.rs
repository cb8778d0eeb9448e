//! Frees the keys that were held back under rules which have since changed.

use tokio::time::sleep;
use wharfie_model::{change::Change, id::QueueId, policy::KeyRules};
use wharfie_store::Store;

use super::{POLL, ROWS_PER_PASS};
use crate::{Result, definitions::Definitions};

pub(super) async fn follow(store: &Store, definitions: &Definitions) {
    let mut catalogs = definitions.subscribe();
    let mut known = catalogs.borrow_and_update().rulebook();
    while catalogs.changed().await.is_ok() {
        let rules = catalogs.borrow_and_update().rulebook();
        for (queue, before) in std::mem::replace(&mut known, rules) {
            let has_changed = known.get(&queue).is_some_and(|now| now.keys != before.keys);
            while has_changed && before.keys != KeyRules::default() && reconsider_keys(store, queue).await.is_err() {
                sleep(POLL).await;
            }
        }
    }
}

async fn reconsider_keys(store: &Store, queue: QueueId) -> Result<()> {
    let mut after = String::new();
    loop {
        let mut keys = store.heads(queue, &after, ROWS_PER_PASS).await?;
        let heads = store.summaries(&Vec::from_iter(keys.iter().filter_map(|(_, head)| *head))).await?;
        store.commit(Change::Reconsider(heads.iter().map(|head| head.job.reference()).collect())).await??;
        let Some((last, _)) = keys.pop() else { return Ok(()) };
        after = last;
    }
}
