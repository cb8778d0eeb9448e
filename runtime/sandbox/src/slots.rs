//! Dividing the pool's slots among shares.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    budget::{Account, Usage},
    turns::Turns,
};

/// One worker's part of the node's slots, memory and processor time. Clones are the same share.
#[derive(Clone)]
pub struct Share(Arc<Holdings>);

struct Holdings {
    /// Changed only under the lock of [`Slots`].
    slots: AtomicUsize,
    usage: Arc<Usage>,
    turns: Turns,
}

impl Share {
    pub(crate) fn new(turns: usize) -> Self {
        Self(Arc::new(Holdings { slots: AtomicUsize::new(0), usage: Arc::default(), turns: Turns::new(turns) }))
    }

    pub(crate) fn usage(&self) -> &Arc<Usage> {
        &self.0.usage
    }

    pub(crate) fn turns(&self) -> &Turns {
        &self.0.turns
    }
}

/// The right to run one attempt at a time. Dropping it gives it back.
pub struct Slot {
    slots: Arc<Slots>,
    share: Share,
    /// The charge for what its last run gave, which is in memory until it has been committed.
    pub(crate) last_run: Mutex<Option<Account>>,
}

impl Slot {
    pub(crate) fn share(&self) -> &Share {
        &self.share
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut stock = self.slots.stock.lock();
        stock.free += 1;
        self.share.0.slots.fetch_sub(1, Relaxed);
        let is_wanted = std::mem::take(&mut stock.is_wanted);
        drop(stock);
        if is_wanted {
            self.slots.returned.notify_waiters();
        }
    }
}

/// All of a node's slots.
pub struct Slots {
    /// These go only to shares that hold none.
    reserved: usize,
    count: usize,
    stock: Mutex<Stock>,
    returned: Notify,
}

struct Stock {
    free: usize,
    is_wanted: bool,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self {
            reserved: count / 16,
            count,
            stock: Mutex::new(Stock { free: count, is_wanted: false }),
            returned: Notify::new(),
        }
    }

    /// How many [`Self::try_take`] gives to a share that has the node to itself.
    pub fn most_per_share(&self) -> usize {
        (self.count - self.reserved).div_ceil(2)
    }

    /// Waits for a slot.
    pub async fn take(self: &Arc<Self>, share: &Share) -> Slot {
        if !self.try_take(share) {
            loop {
                // Made before looking, so that no return in between is missed.
                let returned = pin!(self.returned.notified());
                if self.try_take(share) {
                    break;
                }
                returned.await;
            }
        }
        Slot { slots: self.clone(), share: share.clone(), last_run: Mutex::default() }
    }

    /// A share leaves as many slots free as it holds, so busy shares settle on equal parts.
    fn try_take(&self, share: &Share) -> bool {
        let mut stock = self.stock.lock();
        let held = share.0.slots.load(Relaxed);
        let must_leave = if held == 0 { 0 } else { held + self.reserved };
        if stock.free <= must_leave {
            stock.is_wanted = true;
            return false;
        }
        stock.free -= 1;
        share.0.slots.fetch_add(1, Relaxed);
        true
    }
}
