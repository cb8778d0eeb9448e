//! Counts one worker's tasks on this node, so that no more are fetched than it has room for.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

/// Results on their way do not hold up fetching until this many times the concurrency is held in
/// all. That bounds memory while a server is down.
const HELD_PER_SLOT: usize = 2;
/// How long a few free slots wait for more, so that short tasks are not fetched one by one.
const LINGER: Duration = Duration::from_millis(2);

/// Only one poller waits on these.
#[derive(Default)]
pub(super) struct Slots {
    counts: Mutex<Counts>,
    freed: Notify,
}

#[derive(Default)]
struct Counts {
    /// Tasks whose jobs have not ended.
    working: usize,
    /// Those, and the ones whose results are not delivered.
    held: usize,
}

/// One task's place, from its fetch until it is dropped.
pub(super) struct Slot {
    slots: Arc<Slots>,
    is_working: bool,
}

impl Slots {
    pub fn free(&self, concurrency: usize) -> usize {
        let Counts { working, held } = *self.counts.lock();
        concurrency.saturating_sub(working).min((concurrency * HELD_PER_SLOT).saturating_sub(held))
    }

    /// Waits until a fetch is worth making.
    pub async fn until_free(&self, concurrency: usize) {
        let at_least = async |wanted: usize| {
            while self.free(concurrency) < wanted {
                self.freed.notified().await;
            }
        };
        at_least(1).await;
        _ = timeout(LINGER, at_least(concurrency / 2)).await;
    }

    /// Takes a place even if none is free: a task that is here already cannot be refused.
    pub fn take(self: &Arc<Self>) -> Slot {
        let mut counts = self.counts.lock();
        (counts.working, counts.held) = (counts.working + 1, counts.held + 1);
        Slot { slots: self.clone(), is_working: true }
    }
}

impl Slot {
    /// Notes that only the delivery of the result is left.
    pub fn end_work(&mut self) {
        if std::mem::take(&mut self.is_working) {
            self.slots.counts.lock().working -= 1;
            self.slots.freed.notify_one();
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.end_work();
        self.slots.counts.lock().held -= 1;
        self.slots.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undelivered_results_stop_fetching_only_at_twice_the_concurrency() {
        let slots = Arc::<Slots>::default();
        let mut taken = vec![slots.take(), slots.take()];
        assert_eq!((slots.free(2), slots.free(1)), (0, 0));
        taken.iter_mut().for_each(Slot::end_work);
        assert_eq!(slots.free(2), 2);
        taken.extend([slots.take(), slots.take()]);
        taken.iter_mut().for_each(Slot::end_work);
        assert_eq!(slots.free(2), 0);
        taken.pop();
        assert_eq!(slots.free(2), 1);
    }
}
