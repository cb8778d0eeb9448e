//! Exchanges: ready jobs that give way to effects, and counters that must stay within a ceiling.

use super::{Ledger, ScopedKey};
use crate::{
    change::{Ceiling, Exchange, Refusal, Removal, Verdict},
    job::{JobRef, JobState},
    state::Entry,
};

impl<'a> Ledger<'a, '_> {
    pub(super) fn exchange(&mut self, exchange: &'a Exchange) -> Verdict {
        let is_ready = |job: &JobRef| self.stored.jobs.get(&job.id).is_some_and(|job| job.state == JobState::Ready);
        if !exchange.taken.iter().all(is_ready) {
            return Err(Refusal::JobMoved);
        }
        self.write_within(&exchange.effects, &exchange.ceilings)?;
        for job in &exchange.taken {
            self.tell_of_handover(job);
            self.remove(job, Removal::Unfinished);
        }
        Ok(self.admit_all(&exchange.effects))
    }
}

/// Refuses the `entries` that some writes leave, if one of them is past its ceiling.
pub(super) fn check_ceilings(entries: &[(ScopedKey<'_>, Option<Entry>)], ceilings: &[Ceiling]) -> Result<(), Refusal> {
    let count = |write: usize| serde_json::from_slice::<i64>(&entries.get(write)?.1.as_ref()?.value).ok();
    let passed = ceilings.iter().find(|ceiling| count(ceiling.write).is_some_and(|count| count > ceiling.most));
    passed.map_or(Ok(()), |ceiling| Err(Refusal::PastCeiling(*ceiling)))
}
