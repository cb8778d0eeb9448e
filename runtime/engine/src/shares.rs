//! A tenant's share of something that all tenants draw on.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use wharfie_model::name::Name;

/// One `T` for each tenant, for as long as any of its requests holds it.
pub struct Shares<T>(Mutex<HashMap<Name, Weak<T>>>);

impl<T> Default for Shares<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shares<T> {
    /// The share of `namespace`, made by `new` if none is in use. `default` is held to none.
    pub fn of(&self, namespace: &Name, new: impl FnOnce() -> T) -> Option<Arc<T>> {
        if namespace.is_default() {
            return None;
        }
        let mut shares = self.0.lock();
        shares.get(namespace).and_then(Weak::upgrade).or_else(|| {
            let share = Arc::new(new());
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(namespace.clone(), Arc::downgrade(&share));
            Some(share)
        })
    }
}
