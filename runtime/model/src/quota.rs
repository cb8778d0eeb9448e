//! The quotas on a tenant's writes: what it holds, what it may add, and when its jobs must wait.
//!
//! Work from outside is refused at a ceiling. An attempt's outcome never is: a quota only keeps later
//! attempts from starting.

use std::{fmt, time::Duration};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    blob::BlobStep,
    change::{Change, Effects},
    id::QueueId,
    limits::show_bytes,
    name::Name,
    rate::Rate,
    time::Time,
};

/// What each stored thing counts for beside its content, so that empty ones are not free.
pub const ENTRY_BYTES: u64 = 128;
/// A queue whose attempts add to a backlog that is past its ceiling starts nothing for this long.
pub(crate) const BACKLOG_PAUSE: Duration = Duration::from_secs(1);
/// When to ask again for room that only deleting or retention can make.
pub const STORAGE_PAUSE: Duration = Duration::from_secs(30);
const FREE_STORAGE: &str = "delete finished jobs, state, blobs or workers, or ask the operator to raise it";

/// What a namespace holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Held {
    /// Unfinished jobs.
    pub backlog: u64,
    /// Stored bytes.
    pub storage: u64,
}

/// A tenant's ceilings on writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    /// New jobs in a length of time, on each node.
    pub enqueue_rate: Option<Rate>,
    /// Unfinished jobs.
    pub backlog: u64,
    /// Stored bytes.
    pub storage: u64,
}

/// A tenant, as commits see it.
#[derive(Clone, Debug)]
pub struct Tenant {
    /// When it was made, which tells it from an earlier one of its name.
    pub created_at: Time,
    /// Its ceilings.
    pub allowance: Allowance,
    /// The bytes of its components and manifests, which the store does not count.
    pub code_bytes: u64,
}

/// Whose each queue is, and what each tenant may write.
#[derive(Clone, Debug, Default)]
pub struct Tenancy {
    /// The namespace of every queue.
    pub queues: HashMap<QueueId, Name>,
    /// Every namespace but `default`.
    pub tenants: HashMap<Name, Tenant>,
}

impl Tenancy {
    /// Whether what `queue` holds is counted. One that this node has yet to hear of may be a tenant's.
    pub fn counts(&self, queue: QueueId) -> bool {
        self.queues.get(&queue).is_none_or(|namespace| !namespace.is_default())
    }

    /// The namespace that `change` is made for. The host's own upkeep has none.
    pub fn namespace_of<'a>(&'a self, change: &'a Change) -> Option<&'a Name> {
        let queue = match change {
            Change::Job(job, ..) | Change::Signal(job, ..) => job.queue,
            Change::Revive(jobs) | Change::ReviveToRecord(jobs) => jobs.first()?.0.queue,
            Change::Remove(jobs, _) => jobs.first()?.queue,
            Change::KeepRecording(recording) => recording.queue,
            Change::TakeStarts(queue, ..) => *queue,
            Change::Rejoin(rejoin) => rejoin.parent.0.queue,
            Change::Batch(part, _) if let Some(sequel) = &part.new => sequel.job.queue,
            Change::Blob(_, step) if let BlobStep::Grow { namespace, .. } = &**step => return Some(namespace),
            _ => match change.effects()? {
                Effects { jobs, .. } if let Some(first) = jobs.first() => first.job.queue,
                Effects { state: Some(state), .. } if !state.scope.is_reserved() => {
                    return Some(&state.scope.namespace);
                }
                _ => return None,
            },
        };
        self.queues.get(&queue)
    }

    /// The tenant that `change` is made for.
    pub fn tenant_of(&self, change: &Change) -> Option<(&Name, &Tenant)> {
        if self.tenants.is_empty() { None } else { self.tenants.get_key_value(self.namespace_of(change)?) }
    }
}

/// Where a tenant stands against its quotas on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Account {
    /// What it holds.
    pub held: Held,
    /// When all of its rate will be free again.
    pub rate_free_at: Time,
}

/// What a change would add.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Growth {
    /// New jobs.
    pub jobs: u64,
    /// Bytes.
    pub bytes: u64,
    /// Whether its sender could send it in parts.
    pub is_divisible: bool,
}

impl Allowance {
    /// Past this many stored bytes, no attempt starts. The room above the ceiling lets accepted jobs end.
    pub fn storage_for_attempts(&self) -> u64 {
        self.storage.saturating_add(self.storage / 4)
    }

    /// Refuses what comes from outside, if it does not fit.
    pub fn admit(&self, account: Account, growth: Growth, now: Time) -> Result<(), Excess> {
        let Growth { jobs, bytes, is_divisible } = growth;
        let rate = self.enqueue_rate.filter(|_| jobs > 0);
        if let Some(rate) = rate.filter(|rate| is_divisible && jobs > rate.count()) {
            return Err(Excess::Rate { rate, jobs, wait: None });
        }
        self.check_backlog(account.held, jobs)?;
        self.check_storage(account.held, bytes)?;
        let Some(rate) = rate else { return Ok(()) };
        // What is too large and cannot be split waits for the whole rate, and leaves a debt.
        match rate.wait_for(jobs.min(rate.count()), account.rate_free_at, now) {
            Duration::ZERO => Ok(()),
            wait => Err(Excess::Rate { rate, jobs, wait: Some(wait) }),
        }
    }

    /// Refuses `jobs` more unfinished jobs, if they do not fit.
    pub fn check_backlog(&self, held: Held, jobs: u64) -> Result<(), Excess> {
        Overrun::check(held.backlog, jobs, self.backlog).map_err(Excess::Backlog)
    }

    /// Refuses `bytes` more, if they do not fit.
    pub fn check_storage(&self, held: Held, bytes: u64) -> Result<(), Excess> {
        Overrun::check(held.storage, bytes, self.storage).map_err(Excess::Storage)
    }

    /// Why none of the namespace's jobs may start, if that is so.
    pub fn stall(&self, held: Held) -> Option<Stall> {
        (held.storage > self.storage_for_attempts())
            .then_some(Stall::Storage { held: held.storage, ceiling: self.storage })
    }
}

/// An amount that does not fit under a ceiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overrun {
    held: u64,
    added: u64,
    ceiling: u64,
}

impl Overrun {
    fn check(held: u64, added: u64, ceiling: u64) -> Result<(), Self> {
        if added == 0 || held.saturating_add(added) <= ceiling { Ok(()) } else { Err(Self { held, added, ceiling }) }
    }

    fn may_ever_fit(self) -> bool {
        self.added <= self.ceiling
    }
}

/// The quota that a change would pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    /// `enqueue_rate`.
    Rate {
        /// The ceiling.
        rate: Rate,
        /// The jobs that were sent.
        jobs: u64,
        /// How long until they fit, if they ever will.
        wait: Option<Duration>,
    },
    /// `backlog`.
    Backlog(Overrun),
    /// `storage`.
    Storage(Overrun),
}

impl Excess {
    /// When the same change is worth sending again, if ever.
    pub fn retry_in(self) -> Option<Duration> {
        match self {
            Self::Rate { wait, .. } => wait,
            Self::Backlog(overrun) => overrun.may_ever_fit().then_some(BACKLOG_PAUSE),
            Self::Storage(overrun) => overrun.may_ever_fit().then_some(STORAGE_PAUSE),
        }
    }
}

fn size(bytes: u64) -> String {
    show_bytes(usize::try_from(bytes).unwrap_or(usize::MAX))
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RAISE: &str = "or ask the operator to raise it";
        match *self {
            Self::Rate { rate, jobs, wait: None } => write!(
                f,
                "{jobs} jobs at once can never pass the namespace's `enqueue_rate` quota of {rate}; \
                 send batches of at most {}, {RAISE}",
                rate.count()
            ),
            Self::Rate { rate, jobs, wait: Some(wait) } => write!(
                f,
                "{jobs} more job(s) would pass the namespace's `enqueue_rate` quota of {rate}; \
                 try again in {:.3}s, {RAISE}",
                wait.as_secs_f64()
            ),
            Self::Backlog(overrun @ Overrun { added, ceiling, .. }) if !overrun.may_ever_fit() => write!(
                f,
                "{added} job(s) at once can never fit in the namespace's `backlog` quota of {ceiling}; \
                 send fewer, {RAISE}"
            ),
            Self::Backlog(Overrun { held, added, ceiling }) => write!(
                f,
                "the namespace has {held} unfinished job(s), and {added} more would pass its `backlog` quota of \
                 {ceiling}; wait for some to end, cancel some, {RAISE}"
            ),
            Self::Storage(overrun @ Overrun { added, ceiling, .. }) if !overrun.may_ever_fit() => write!(
                f,
                "{} can never fit in the namespace's `storage` quota of {}; send less, {RAISE}",
                size(added),
                size(ceiling)
            ),
            Self::Storage(Overrun { held, added, ceiling }) => write!(
                f,
                "the namespace stores {}, and {} more would pass its `storage` quota of {}; {FREE_STORAGE}",
                size(held),
                size(added),
                size(ceiling)
            ),
        }
    }
}

impl std::error::Error for Excess {}

/// The quota that keeps a queue's jobs from starting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// Its attempts have enqueued more than this rate allows.
    Rate(Rate),
    /// Its attempts add to a backlog that is past this ceiling.
    Backlog(u64),
    /// Its namespace has used up the room above its ceiling.
    Storage {
        /// The bytes that it stores.
        held: u64,
        /// The ceiling.
        ceiling: u64,
    },
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Rate(rate) => write!(
                f,
                "its queue's jobs enqueue faster than the namespace's `enqueue_rate` quota of {rate}, so they start \
                 only as that allows"
            ),
            Self::Backlog(ceiling) => write!(
                f,
                "its queue's jobs add to a backlog that is past the namespace's `backlog` quota of {ceiling}, so they \
                 start slowly"
            ),
            Self::Storage { held, ceiling } => write!(
                f,
                "the namespace stores {}, too far past its `storage` quota of {} for any job to start; {FREE_STORAGE}",
                size(held),
                size(ceiling)
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(1_000_000_000);

    fn allowance(rate: &str) -> Allowance {
        Allowance { enqueue_rate: rate.parse().ok(), backlog: 100, storage: 1_000 }
    }

    fn jobs(jobs: u64) -> Growth {
        Growth { jobs, bytes: 0, is_divisible: true }
    }

    #[test]
    fn a_ceiling_is_reached_but_not_passed_and_what_can_never_fit_gets_no_retry() {
        let account = Account { held: Held { backlog: 98, storage: 990 }, rate_free_at: NOW };
        let answer = |growth| allowance("").admit(account, growth, NOW).map_err(Excess::retry_in);
        assert_eq!(answer(Growth { bytes: 10, ..jobs(2) }), Ok(()));
        assert_eq!(answer(jobs(3)), Err(Some(BACKLOG_PAUSE)));
        assert_eq!(answer(jobs(101)), Err(None));
        assert_eq!(answer(Growth { bytes: 11, ..jobs(0) }), Err(Some(STORAGE_PAUSE)));
        assert_eq!(answer(Growth { bytes: 1_001, ..jobs(0) }), Err(None));
    }

    #[test]
    fn a_rate_gives_one_window_at_once_and_then_says_how_long_to_wait() {
        let allowance = allowance("3/s");
        let rate = allowance.enqueue_rate.unwrap();
        let answer = |rate_free_at, growth, now| {
            allowance.admit(Account { held: Held::default(), rate_free_at }, growth, now).map_err(Excess::retry_in)
        };
        let mut free_at = Time(0);
        for _ in 0..3 {
            assert_eq!(answer(free_at, jobs(1), NOW), Ok(()));
            free_at = rate.after(1, free_at, NOW);
        }
        let wait = answer(free_at, jobs(1), NOW).unwrap_err().unwrap();
        assert!((332..=334).contains(&wait.as_millis()), "{wait:?}");
        assert_eq!(answer(free_at, jobs(1), NOW + wait + Duration::from_micros(1)), Ok(()));
        assert_eq!(answer(Time(0), jobs(4), NOW), Err(None));
        assert_eq!(answer(Time(0), Growth { is_divisible: false, ..jobs(4) }, NOW), Ok(()));
    }
}
