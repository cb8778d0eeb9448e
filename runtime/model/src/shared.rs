//! A shared handle that keeps compile times down.

use std::{borrow::Borrow, ops::Deref, sync::Arc};

/// An [`Arc`] that the compiler need not look into to see that it is `Send` and `Sync`.
///
/// The compiler cannot cache that proof for types with cycles, such as a runtime's or an engine's,
/// and would repeat it for every future that holds one.
pub struct Shared<T>(Arc<dyn Borrow<T> + Send + Sync>);

impl<T: Send + Sync + 'static> Shared<T> {
    /// Shares `value`.
    pub fn new(value: T) -> Self {
        Arc::new(value).into()
    }
}

impl<T> Shared<T> {
    /// Whether there is another handle on the same value.
    pub fn has_others(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl<T: Send + Sync + 'static> From<Arc<T>> for Shared<T> {
    fn from(value: Arc<T>) -> Self {
        Self(value)
    }
}

impl<T: Default + Send + Sync + 'static> Default for Shared<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}
