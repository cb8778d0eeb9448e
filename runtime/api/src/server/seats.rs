//! A cap on a listener's connections, under which idle ones cannot keep new callers out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

/// How long a connection that was asked to close gets, before the next is asked too.
const TIME_TO_LEAVE: Duration = Duration::from_millis(5);

type Seated = Arc<Mutex<BTreeMap<u64, CancellationToken>>>;

pub struct Seats {
    free: Arc<Semaphore>,
    /// Those that have not been asked to close, oldest first.
    seated: Seated,
    arrivals: u64,
}

/// One connection's place.
pub struct Seat {
    /// Asks it to close as soon as it has no request to answer.
    pub closing: CancellationToken,
    arrival: u64,
    seated: Seated,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Seats {
    pub fn new(count: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS))), seated: Arc::default(), arrivals: 0 }
    }

    /// If all are taken, the oldest connections are asked to close until one has.
    pub async fn take(&mut self) -> Seat {
        let mut permit = self.free.clone().try_acquire_owned().ok();
        while permit.is_none() {
            let oldest = self.seated.lock().pop_first();
            let patience = oldest.map_or(Duration::MAX, |(_, closing)| {
                closing.cancel();
                TIME_TO_LEAVE
            });
            permit = timeout(patience, self.free.clone().acquire_owned()).await.ok().and_then(Result::ok);
        }
        self.arrivals += 1;
        let closing = CancellationToken::new();
        self.seated.lock().insert(self.arrivals, closing.clone());
        Seat { closing, arrival: self.arrivals, seated: self.seated.clone(), _permit: permit }
    }

    /// Asks every connection to close.
    pub fn close(self) {
        self.seated.lock().values().for_each(CancellationToken::cancel);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seated.lock().remove(&self.arrival);
    }
}
