//! A namespace's share of something that all of them draw on.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use wharfie_model::name::Name;

/// One `T` for each namespace, for as long as any of its requests holds it.
pub struct Shares<T>(Mutex<HashMap<Name, Weak<T>>>);

impl<T> Default for Shares<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shares<T> {
    /// The share of a tenant, made by `new` if none is in use. `default` is held to none.
    pub fn of(&self, namespace: &Name, new: impl FnOnce() -> T) -> Option<Arc<T>> {
        (!namespace.is_default()).then(|| self.of_any(namespace, new))
    }

    fn of_any(&self, namespace: &Name, new: impl FnOnce() -> T) -> Arc<T> {
        let mut shares = self.0.lock();
        shares.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(new());
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(namespace.clone(), Arc::downgrade(&share));
            share
        })
    }
}

/// Lets each namespace at a shared thing once at a time, so that its flood waits behind itself.
#[derive(Clone, Default)]
pub(crate) struct Turnstile(Arc<Shares<tokio::sync::Mutex<()>>>);

impl Turnstile {
    /// How many of `namespace` have the turn or wait for it.
    pub fn crowd(&self, namespace: &Name) -> usize {
        self.0.0.lock().get(namespace).map_or(0, Weak::strong_count)
    }

    pub async fn turn(&self, namespace: &Name) -> OwnedMutexGuard<()> {
        self.0.of_any(namespace, Default::default).lock_owned().await
    }
}
