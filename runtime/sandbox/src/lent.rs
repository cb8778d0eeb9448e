//! What an instance has only while it runs a job.

use std::ops::{Deref, DerefMut};

/// Empty between two jobs, when no guest code runs and so nothing looks at it.
pub struct Lent<T>(pub Option<T>);

impl<T> Deref for Lent<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("an idle instance makes no calls")
    }
}

impl<T> DerefMut for Lent<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("an idle instance makes no calls")
    }
}
