//! The bounds on an expression and on its evaluation.
//!
//! Whatever takes time or memory spends steps first, so the steps bound both.

use crate::error::{Fault, Outcome};

pub const MAX_SOURCE_BYTES: usize = 64 << 10;
pub const MAX_NESTING: usize = 64;
pub const MAX_VALUE_BYTES: usize = 16 << 20;
pub const MAX_VALUE_DEPTH: usize = 128;
const MAX_STEPS: usize = 2_000_000;
const BYTES_PER_STEP: usize = 32;

/// The steps that one evaluation has spent.
#[derive(Default)]
pub struct Budget {
    spent: std::cell::Cell<usize>,
}

impl Budget {
    pub fn spend(&self, steps: usize) -> Outcome<()> {
        self.spent.set(self.spent.get().saturating_add(steps));
        if self.spent.get() > MAX_STEPS {
            return Err(Fault::Stop(format!("the evaluation takes over {MAX_STEPS} steps; work on less data")));
        }
        Ok(())
    }

    /// Pays for reading or writing `bytes`.
    pub fn spend_bytes(&self, bytes: usize) -> Outcome<()> {
        self.spend(bytes.div_ceil(BYTES_PER_STEP))
    }
}

/// Refuses a value that has, or would have, this size and depth.
pub fn admit(size: usize, depth: usize) -> Outcome<()> {
    if size > MAX_VALUE_BYTES {
        return Err(Fault::Stop(format!("a value is larger than {} MiB; pick a part of it", MAX_VALUE_BYTES >> 20)));
    }
    if depth > MAX_VALUE_DEPTH {
        return Err(Fault::Stop(format!("a value is nested over {MAX_VALUE_DEPTH} levels deep")));
    }
    Ok(())
}
