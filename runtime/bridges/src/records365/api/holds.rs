//! The tenants and connectors that this node leaves alone for now.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use wharfie_model::name::Name;

/// A wait this short costs less to sit out than to put a job off for.
const WORTH_SITTING_OUT: Duration = Duration::from_millis(250);

/// Until when, and why, for each.
#[derive(Default)]
pub struct Holds(Mutex<HashMap<Name, (Instant, String)>>);

impl Holds {
    /// A shorter hold does not replace a longer one.
    pub fn hold(&self, held: &Name, length: Duration, cause: &str) {
        let (now, mut holds) = (Instant::now(), self.0.lock());
        holds.retain(|_, (until, _)| *until > now);
        if holds.get(held).is_none_or(|(until, _)| *until < now + length) {
            holds.insert(held.clone(), (now + length, cause.to_owned()));
        }
    }

    pub fn release(&self, held: &Name) {
        self.0.lock().remove(held);
    }

    /// Fails with the time that is left and the cause, unless the hold is over or all but over.
    pub async fn pass(&self, held: &Name) -> Result<(), (Duration, String)> {
        let hold = self.0.lock().get(held).filter(|(until, _)| *until > Instant::now()).cloned();
        let Some((until, cause)) = hold else { return Ok(()) };
        let left = until.saturating_duration_since(Instant::now());
        if left > WORTH_SITTING_OUT {
            return Err((left, cause));
        }
        sleep(left).await;
        Ok(())
    }
}
