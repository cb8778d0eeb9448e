//! Holds a tenant's changes to its quotas, and keeps its account up to date through the batch.

use super::Ledger;
use crate::{
    blob::BlobStep,
    change::{Change, Effects, Receipt, Refusal, Verdict},
    id::QueueId,
    job::NewJob,
    life::Event,
    name::Name,
    quota::{Account, Allowance, BACKLOG_PAUSE, ENTRY_BYTES, Excess, Growth, Stall},
    state::{HOST_PREFIX, Write},
};

impl<'a> Ledger<'a, '_> {
    pub(super) fn enter_for(&mut self, tenant: &Name, allowance: &Allowance, change: &'a Change) -> Verdict {
        let Some(mut account) = self.stored.accounts.get(tenant).copied() else { return self.enter(change) };
        let growth = self.growth(change);
        let is_repeat = change.once().is_some_and(|once| self.repeat(once).is_some());
        if !is_repeat {
            self.check_room(allowance, account, change, growth).map_err(Refusal::OverQuota)?;
        }
        let before = self.unfinished;
        let receipt = self.enter(change)?;
        if matches!(receipt, Receipt::Repeat(_)) {
            return Ok(receipt);
        }
        let added = self.unfinished - before;
        account.held.backlog = account.held.backlog.saturating_add_signed(added);
        account.held.storage = account.held.storage.saturating_add(growth.bytes);
        if let Some(rate) = allowance.enqueue_rate.filter(|_| growth.jobs > 0) {
            account.rate_free_at = rate.after(growth.jobs as usize, account.rate_free_at, self.now);
        }
        if let Change::Job(job, ..) = change
            && growth.jobs > 0
        {
            self.slow_down(job.queue, allowance, account, added > 0);
        }
        self.stored.accounts.insert(tenant.clone(), account);
        Ok(receipt)
    }

    fn check_room(
        &self,
        allowance: &Allowance,
        account: Account,
        change: &Change,
        growth: Growth,
    ) -> Result<(), Excess> {
        match change {
            // These carry on with work that has been accepted.
            Change::Job(..) | Change::Rejoin(_) | Change::KeepRecording(_) => Ok(()),
            Change::Exchange(exchange) if !exchange.taken.is_empty() => Ok(()),
            Change::Signal(job, signal, _) if self.is_listening(job.id, &signal.name) => Ok(()),
            Change::Revive(_) | Change::ReviveToRecord(_) => allowance.check_backlog(account.held, 1),
            Change::Blob(_, step) if let BlobStep::Grow { is_attempts: true, .. } = **step => {
                let fits = account.held.storage.saturating_add(growth.bytes) <= allowance.storage_for_attempts();
                if fits { Ok(()) } else { allowance.check_storage(account.held, growth.bytes) }
            }
            _ => allowance.admit(account, growth, self.now),
        }
    }

    /// Has a queue rest whose attempt has just enqueued past a quota.
    fn slow_down(&mut self, queue: QueueId, allowance: &Allowance, account: Account, has_grown: bool) {
        let debt =
            allowance.enqueue_rate.map(|rate| (Stall::Rate(rate), rate.wait_for(0, account.rate_free_at, self.now)));
        let is_past = has_grown && account.held.backlog > allowance.backlog;
        let pauses = debt.into_iter().chain(is_past.then_some((Stall::Backlog(allowance.backlog), BACKLOG_PAUSE)));
        if let Some((stall, pause)) = pauses.filter(|(_, pause)| !pause.is_zero()).max_by_key(|(_, pause)| *pause) {
            self.writes.stalls.insert(queue, (stall, self.now + pause));
        }
    }

    /// What `change` adds, about. What it replaces or removes shows only in the next commit.
    fn growth(&self, change: &Change) -> Growth {
        let mut growth = change.effects().map(|effects| self.growth_by(effects)).unwrap_or_default();
        match change {
            Change::Job(_, Event::Ended(..) | Event::Answered(..) | Event::Stepped(_), _)
            | Change::KeepRecording(_) => {
                growth.bytes = change.weight() as u64;
            }
            Change::Signal(_, signal, _) => growth.bytes = ENTRY_BYTES + signal.payload.bytes.len() as u64,
            Change::Batch(part, _) if let Some(sequel) = &part.new => {
                (growth.jobs, growth.bytes) = (growth.jobs + 1, growth.bytes + job_bytes(sequel));
            }
            Change::Blob(id, step) if let BlobStep::Grow { size, .. } = **step => {
                growth.bytes = self.stored.blobs.get(id).map_or(0, |record| size.saturating_sub(record.blob.size));
            }
            _ => {}
        }
        growth
    }

    fn growth_by(&self, effects: &Effects) -> Growth {
        let mut growth = Growth { is_divisible: effects.state.is_none(), ..Growth::default() };
        for new in &effects.jobs {
            let has_twin = new.job.keys.twin(new.job.queue).is_some_and(|twin| self.stored.marks.contains_key(&twin));
            growth.jobs += u64::from(!has_twin);
            growth.bytes += if has_twin && !new.replaces { 0 } else { job_bytes(new) };
        }
        let writes = effects.state.iter().filter(|state| !state.scope.is_reserved()).flat_map(|state| &state.writes);
        for (key, write) in writes.filter(|(key, _)| !key.starts_with(HOST_PREFIX)) {
            growth.bytes += match write {
                Write::Set { value, .. } => ENTRY_BYTES + (key.len() + value.len()) as u64,
                Write::Add(_) => ENTRY_BYTES + key.len() as u64,
                Write::Delete => 0,
            };
        }
        growth
    }

    /// Notes the queue of each stored job that is counted, before any change takes the job away.
    pub(super) fn note_counted_jobs(&mut self) {
        let unfinished = self.stored.jobs.values().map(|job| (job.id, job.queue));
        let jobs = unfinished.chain(self.stored.finished.values().map(|job| (job.id, job.queue)));
        self.writes.counted.extend(jobs.filter(|(_, queue)| self.stored.tenancy.counts(*queue)));
    }

    /// Hands on what the store needs to keep its counts.
    pub(super) fn close_accounts(&mut self) {
        let (writes, tenancy) = (&mut self.writes, &self.stored.tenancy);
        if writes.counts.keys().any(|(queue, _)| tenancy.counts(*queue)) {
            let added = writes.added.iter().map(|(job, _)| (job.id, job.queue));
            writes.counted.extend(added.filter(|(_, queue)| tenancy.counts(*queue)));
        }
        writes.accounts = std::mem::take(&mut self.stored.accounts);
        writes.tenancy = tenancy.clone();
    }
}

fn job_bytes(new: &NewJob) -> u64 {
    ENTRY_BYTES + (new.weight() - size_of_val(&*new.job)) as u64
}
