//! How a queue runs its jobs: what the manifest and the operator set, over the defaults.

use std::{num::NonZeroU32, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    id::QueueId,
    job::Job,
    name::Name,
    rate::Rate,
    time::{Period, Time},
};

/// How many of a queue's jobs one node runs at a time, unless the queue says otherwise.
pub const DEFAULT_CONCURRENCY: u32 = 64;

/// A queue's settings as one source gives them. What is left out falls to the next source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    /// How many jobs run at a time, over all nodes. Default: 64 on each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub concurrency: Option<NonZeroU32>,
    /// What follows a failure.
    #[serde(skip_serializing_if = "RetrySettings::is_unset")]
    pub retry: RetrySettings,
    /// How fast jobs start over all nodes, like `50/s`, `100/min` or `3/10s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    /// How fast the jobs of each key start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_rate: Option<Rate>,
    /// Whether a key whose head is dead or cancelled waits until that job is retried or deleted. Default: `false`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_key: Option<bool>,
    /// The queue that gets a job for each job that dies here. In a manifest, the worker's own or one in `allow.queues`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_dead: Option<Name>,
    /// How long finished jobs and their logs are kept. Dead letters stay until someone acts. Default: 7d.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Period>,
    /// How long outside workers may keep a job.
    #[serde(skip_serializing_if = "LeaseTerms::is_unset")]
    pub lease: LeaseTerms,
}

/// Limits on a queue's leases. Once one is set, a lease that lapses is a failure and spends an attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LeaseTerms {
    /// The longest that an outside worker's lease holds unless it is extended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    /// The longest that such a lease holds in all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Period>,
}

impl LeaseTerms {
    /// Whether there is no limit.
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// How long a lease that began at `since` holds from `now`, if its holder asks for `length`.
    /// No limit counts as less than a second.
    pub fn grant(self, length: Duration, since: Time, now: Time) -> Duration {
        let [timeout, total] = [self.timeout, self.total]
            .map(|limit| limit.map_or(Duration::MAX, |limit| limit.max(Period::seconds(1)).0));
        length.min(timeout).min(total.saturating_sub(now.since(since)))
    }
}

/// The parts of a [`RetryPolicy`] that one source gives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetrySettings {
    /// How many tries a job gets, the first included. Default: 12.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub attempts: Option<NonZeroU32>,
    /// The wait after the first failure. Default: 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Period>,
    /// How the wait grows: `exponential`, `linear` or `fixed`. Default: `exponential`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Backoff>,
    /// The longest wait. Default: 1h, or `delay` if that is longer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_delay: Option<Period>,
    /// Whether each wait is spread by up to a fifth, never past `max_delay`. Default: `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jitter: Option<bool>,
}

impl RetrySettings {
    fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

/// The settings in force for a queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueuePolicy {
    /// How many jobs run at a time.
    pub concurrency: u32,
    /// Where that many run.
    pub concurrency_scope: ConcurrencyScope,
    /// What follows a failure.
    pub retry: RetryPolicy,
    /// How fast jobs start, over all nodes.
    pub rate: Option<Rate>,
    /// How fast the jobs of each key start.
    pub key_rate: Option<Rate>,
    /// Whether a key whose head is dead or cancelled waits until that job is retried or deleted.
    pub hold_key: bool,
    /// The queue that gets a job for each job that dies here.
    pub on_dead: Option<Name>,
    /// How long finished jobs and their logs are kept.
    pub retention: Period,
    /// How long outside workers may keep a job.
    #[serde(default, skip_serializing_if = "LeaseTerms::is_unset")]
    pub lease: LeaseTerms,
}

/// What a queue's concurrency counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ConcurrencyScope {
    /// The default: each node's attempts. Outside workers are not limited.
    Node,
    /// Once it is set: all running jobs, wherever they run.
    Cluster,
}

/// The part of each queue's policy that a commit applies.
pub type Rulebook = foldhash::HashMap<QueueId, QueueRules>;

/// The part of a queue's policy that a commit applies.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueRules {
    /// The queue's name.
    pub name: Name,
    /// The rules of its keys.
    pub keys: KeyRules,
    /// The queue that is told of each death.
    pub on_dead: Option<QueueId>,
    /// Whether the end of one job may let another start somewhere else.
    pub has_shared_limit: bool,
}

/// How a queue treats each of its keys.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyRules {
    /// How fast its jobs start.
    pub rate: Option<Rate>,
    /// Whether a dead or cancelled head holds it.
    pub is_held_by_failure: bool,
}

impl QueuePolicy {
    /// Lays the operator's `overrides` over the `manifest`, and that over the defaults.
    pub fn of(overrides: &QueueSettings, manifest: &QueueSettings) -> Self {
        let (over, under) = (&overrides.retry, &manifest.retry);
        let delay = over.delay.or(under.delay).unwrap_or(Period::seconds(5));
        let concurrency = overrides.concurrency.or(manifest.concurrency);
        Self {
            concurrency: concurrency.map_or(DEFAULT_CONCURRENCY, NonZeroU32::get),
            concurrency_scope: if concurrency.is_some() { ConcurrencyScope::Cluster } else { ConcurrencyScope::Node },
            rate: overrides.rate.or(manifest.rate),
            key_rate: overrides.key_rate.or(manifest.key_rate),
            hold_key: overrides.hold_key.or(manifest.hold_key).unwrap_or(false),
            on_dead: overrides.on_dead.as_ref().or(manifest.on_dead.as_ref()).cloned(),
            retention: overrides.retention.or(manifest.retention).unwrap_or(Period::seconds(7 * 24 * 3600)),
            lease: LeaseTerms {
                timeout: overrides.lease.timeout.or(manifest.lease.timeout),
                total: overrides.lease.total.or(manifest.lease.total),
            },
            retry: RetryPolicy {
                attempts: over.attempts.or(under.attempts).map_or(12, NonZeroU32::get),
                delay,
                backoff: over.backoff.or(under.backoff).unwrap_or(Backoff::Exponential),
                // The default cap must not cut short a longer delay that was asked for.
                max_delay: over.max_delay.or(under.max_delay).unwrap_or(Period::seconds(3600).max(delay)),
                jitter: over.jitter.or(under.jitter).unwrap_or(true),
            },
        }
    }

    /// The limit on running jobs that holds over all nodes and outside workers.
    pub fn shared_limit(&self) -> Option<u32> {
        (self.concurrency_scope == ConcurrencyScope::Cluster).then_some(self.concurrency)
    }
}

impl Default for QueuePolicy {
    fn default() -> Self {
        Self::of(&QueueSettings::default(), &QueueSettings::default())
    }
}

/// How the wait between tries grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Backoff {
    /// It stays the same.
    Fixed,
    /// It grows by the first wait each time.
    Linear,
    /// It doubles each time.
    Exponential,
}

/// How often, and how far apart, a failing job is tried.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RetryPolicy {
    /// How many tries a job gets, the first included.
    pub attempts: u32,
    /// The wait after the first failure.
    pub delay: Period,
    /// How the wait grows.
    pub backoff: Backoff,
    /// The longest wait.
    pub max_delay: Period,
    /// Whether each wait is lengthened by up to a fifth, so that jobs which failed together part.
    pub jitter: bool,
}

/// A draw of chance, from 0 up to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jitter(pub f64);

impl RetryPolicy {
    /// The policy for `job`, which may have a number of attempts of its own.
    #[must_use]
    pub fn of_job(self, job: &Job) -> Self {
        Self { attempts: job.max_attempts.map_or(self.attempts, NonZeroU32::get), ..self }
    }

    /// The wait after a job's `failures`-th failure.
    pub fn delay_after(&self, failures: u32, jitter: Jitter) -> Duration {
        let factor = match self.backoff {
            Backoff::Fixed => 1,
            Backoff::Linear => failures,
            Backoff::Exponential => 2_u32.saturating_pow(failures.saturating_sub(1)),
        };
        let cap = self.max_delay.0;
        let wait = self.delay.0.saturating_mul(factor).min(cap);
        let spread = if self.jitter { wait.mul_f64(jitter.0 / 5.0) } else { Duration::ZERO };
        // At the cap the spread goes downwards, or jobs that reached it would march in step.
        if wait + spread <= cap { wait + spread } else { wait - spread }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(policy: RetryPolicy, jitter: f64) -> Vec<u64> {
        [1, 2, 3, 11, u32::MAX].map(|failures| policy.delay_after(failures, Jitter(jitter)).as_secs()).to_vec()
    }

    #[test]
    fn waits_grow_by_their_backoff_up_to_the_cap() {
        let default = QueuePolicy::default().retry;
        assert_eq!(default.attempts, 12);
        assert_eq!(waits(default, 0.0), [5, 10, 20, 3600, 3600]);
        assert_eq!(waits(RetryPolicy { backoff: Backoff::Linear, ..default }, 0.0), [5, 10, 15, 55, 3600]);
        assert_eq!(waits(RetryPolicy { backoff: Backoff::Fixed, ..default }, 0.0), [5; 5]);
    }

    #[test]
    fn jitter_spreads_waits_without_passing_the_cap() {
        let default = QueuePolicy::default().retry;
        assert_eq!(waits(default, 1.0), [6, 12, 24, 2880, 2880]);
        assert_eq!(waits(RetryPolicy { jitter: false, ..default }, 1.0), waits(default, 0.0));
    }

    #[test]
    fn an_override_replaces_only_what_it_names() {
        let manifest = toml::from_str("concurrency = 4\nretry = { attempts = 3, delay = '2h' }").unwrap();
        let overrides = toml::from_str("retry = { attempts = 9 }").unwrap();
        let policy = QueuePolicy::of(&overrides, &manifest);
        assert_eq!((policy.concurrency, policy.retry.attempts), (4, 9));
        assert_eq!(policy.retry.delay_after(1, Jitter(0.0)), Duration::from_secs(7200));
    }
}
