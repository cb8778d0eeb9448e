//! Claims a queue's jobs within its limits, for this node's workers and for outside ones alike.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use wharfie_model::{
    change::{Change, Receipt},
    id::QueueId,
    rate::EARLY_BY,
    time::Time,
};
use wharfie_store::{Claimed, Demand, Store, StoreError};

use crate::{catalog::Queue, outcome::hand_back};

#[derive(Clone)]
pub(crate) struct Intake {
    store: Store,
    /// What each rate last said. It spares claims that would be handed back; the store decides.
    next_starts: Arc<Mutex<HashMap<QueueId, Time>>>,
}

/// What a claim came to.
pub(crate) struct Taken {
    pub jobs: Vec<Claimed>,
    /// When there may be more: at once, or when the rate allows. If absent, only after a signal.
    pub more_in: Option<Duration>,
}

impl Intake {
    pub fn new(store: Store) -> Self {
        Self { store, next_starts: Arc::default() }
    }

    /// Claims up to `most` jobs. The future must be driven to its end.
    pub async fn take(
        &self,
        queue: &Queue,
        mut most: usize,
        outside_for: Option<Duration>,
    ) -> Result<Taken, StoreError> {
        if queue.is_stopped() {
            return Ok(Taken { jobs: Vec::new(), more_in: None });
        }
        if let Some((_, pause)) = self.store.stall(queue.id()).await? {
            return Ok(Taken { jobs: Vec::new(), more_in: Some(pause) });
        }
        // Waking halfway into the allowance makes for batches at high rates, and loses none of it.
        let pause_until = |next: Time| Some(next.before(EARLY_BY / 2).since(self.store.now()));
        if let Some(rate) = queue.policy.rate {
            let now = self.store.now();
            // A wait that is cut short must stay so, or it would move on with the clock.
            let next = self.next_starts.lock().get_mut(&queue.id()).map_or(now, |next| {
                *next = rate.bounded(*next, now);
                *next
            });
            most = most.min(rate.allowed(next, now));
            if most == 0 {
                return Ok(Taken { jobs: Vec::new(), more_in: pause_until(next) });
            }
        }
        let mut jobs = self
            .store
            .claim(Demand { queue: queue.id(), most, limit: queue.policy.shared_limit(), outside_for })
            .await?;
        let is_full = jobs.len() == most;
        let Some(rate) = queue.policy.rate.filter(|_| !jobs.is_empty()) else {
            return Ok(Taken { jobs, more_in: is_full.then_some(Duration::ZERO) });
        };

        // Starts are taken after the claim, so that none is spent on a job that is not there.
        let answer = self.store.commit(Change::TakeStarts(queue.id(), rate, jobs.len())).await;
        let (granted, next) = match answer {
            Ok(Ok(Receipt::Starts { granted, next })) => (granted, next),
            _ => (0, self.store.now()),
        };
        self.note_next_start(queue.id(), next);
        let refused = jobs.split_off(granted);
        let has_more = is_full || !refused.is_empty();
        hand_back(&self.store, refused).await;
        answer.map(|_| Taken { jobs, more_in: pause_until(next).filter(|_| has_more) })
    }

    fn note_next_start(&self, queue: QueueId, next: Time) {
        let (now, mut next_starts) = (self.store.now(), self.next_starts.lock());
        if next_starts.insert(queue, next).is_none() {
            // A time that has passed says no more than none, and its queue may be gone.
            next_starts.retain(|_, next| *next > now);
        }
    }
}
