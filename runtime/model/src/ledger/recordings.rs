//! Asking for jobs to be recorded, and keeping what comes of it.

use super::Ledger;
use crate::{
    change::{Receipt, Refusal, Verdict},
    job::JobRef,
    recording::SealedRecording,
};

impl<'a> Ledger<'a, '_> {
    pub(super) fn revive_to_record(&mut self, jobs: &[(JobRef, i16)]) -> Receipt {
        let mut count = 0;
        for (job, priority) in jobs {
            if self.revive(job, *priority)
                && let Some(mut standing) = self.stored.jobs.get(&job.id).cloned()
            {
                standing.tally.is_recorded = true;
                self.write(standing);
                count += 1;
            }
        }
        Receipt::Count(count)
    }

    /// Refuses the recording of a job that has ended, which might outlive that job.
    pub(super) fn keep_recording(&mut self, recording: &'a SealedRecording) -> Verdict {
        if recording.replaces.is_some() {
            self.writes.recordings.entry(recording.job).or_insert(recording);
            return Ok(Receipt::Plain);
        }
        if !self.stored.jobs.contains_key(&recording.job) {
            return Err(Refusal::JobMoved);
        }
        self.writes.recordings.insert(recording.job, recording);
        Ok(Receipt::Plain)
    }
}
