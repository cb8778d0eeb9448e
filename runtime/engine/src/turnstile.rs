//! Lets each namespace at a shared thing once at a time, so that its flood waits behind itself.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use wharfie_model::name::Name;

type Line = tokio::sync::Mutex<()>;

#[derive(Clone, Default)]
pub(crate) struct Turnstile(Arc<Mutex<HashMap<Name, Weak<Line>>>>);

impl Turnstile {
    /// How many of `namespace` have the turn or wait for it.
    pub fn crowd(&self, namespace: &Name) -> usize {
        self.0.lock().get(namespace).map_or(0, Weak::strong_count)
    }

    pub async fn turn(&self, namespace: &Name) -> OwnedMutexGuard<()> {
        self.line(namespace).lock_owned().await
    }

    fn line(&self, namespace: &Name) -> Arc<Line> {
        let mut lines = self.0.lock();
        lines.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::default();
            lines.retain(|_, line| line.strong_count() > 0);
            lines.insert(namespace.clone(), Arc::downgrade(&line));
            line
        })
    }
}
