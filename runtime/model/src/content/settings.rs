//! How a connection's content is read, and which of it is passed on.

use std::{num::NonZeroU32, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Filters;
use crate::{
    manifest::{Size, Stage},
    policy::{Backoff, RetryPolicy},
    time::Period,
};

/// No wait between polls is shorter, so that no setting makes a busy loop.
const LEAST_POLL_DELAY: Duration = Duration::from_millis(10);

/// What a connection sets in place of its connector's defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ContentSettings {
    /// Its options, over those in the manifest's `[connector]`.
    pub options: ContentOptions,
    /// Which records are passed on.
    pub filters: Filters,
}

/// Options as a manifest or a connection gives them. What is left out falls to the next source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ContentOptions {
    /// Whether content is read and passed on. While it is off, cursors stay where they are. Default: `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submission_enabled: Option<bool>,
    /// Whether binaries are fetched. While it is off, records go on, and the newest version of each binary is noted for
    /// later. Default: `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binaries_enabled: Option<bool>,
    /// Larger binaries are left out, and counted in `skipped_binaries`. Default: 500 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, examples("500 MiB"))]
    pub binary_skip_threshold: Option<Size>,
    /// Whether a call to the source that fails is tried again. Default: `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_on_failure: Option<bool>,
    /// How often, after the first try. A negative number sets no limit. Default: 5, and no limit for a poll, so that
    /// a channel outlasts any outage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_retries: Option<i32>,
    /// The wait after the first failure. Default: 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_delay: Option<Period>,
    /// Whether that wait doubles with each failure. Default: `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exponential_retry_delay: Option<bool>,
    /// The longest that it grows. Default: 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_retry_delay: Option<Period>,
    /// The wait before the next poll, once content has been found. A page's own delay wins. Default: 60s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poll_delay: Option<Period>,
    /// The longest that it grows, by doubling, while nothing is found. Default: 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_poll_delay: Option<Period>,
    /// A channel is not read while this many of its items have yet to arrive. Default: 5000.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub max_pending: Option<NonZeroU32>,
}

/// The options in force for a connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ContentPolicy {
    /// Whether content is read and passed on.
    pub submits: bool,
    /// Whether binaries are fetched.
    pub fetches_binaries: bool,
    /// The bytes in the largest binary that is passed on.
    pub largest_binary: u64,
    /// What follows a failed call to the source.
    pub retry: RetryPolicy,
    /// The tries of a poll. Its death would stop its channel, so by default they never run out.
    pub poll_attempts: u32,
    /// The shortest wait between polls.
    pub poll_delay: Duration,
    /// The longest.
    pub max_poll_delay: Duration,
    /// How many of a channel's items may be on their way before its reading waits.
    pub max_pending: u32,
}

impl ContentPolicy {
    /// Lays a `connection`'s options over the `manifest`'s, and those over the defaults.
    pub fn of(connection: &ContentOptions, manifest: &ContentOptions) -> Self {
        macro_rules! chosen {
            ($option:ident) => {
                connection.$option.or(manifest.$option)
            };
        }
        let attempts = |default_retries| match chosen!(retry_on_failure).unwrap_or(true) {
            true => {
                u32::try_from(chosen!(max_retries).unwrap_or(default_retries)).unwrap_or(u32::MAX).saturating_add(1)
            }
            false => 1,
        };
        let delay = chosen!(retry_delay).unwrap_or(Period::seconds(30));
        let poll_delay = chosen!(poll_delay).unwrap_or(Period::seconds(60)).0.max(LEAST_POLL_DELAY);
        Self {
            submits: chosen!(submission_enabled).unwrap_or(true),
            fetches_binaries: chosen!(binaries_enabled).unwrap_or(true),
            largest_binary: chosen!(binary_skip_threshold).map_or(500 << 20, |size| size.0 as u64),
            poll_attempts: attempts(-1),
            retry: RetryPolicy {
                attempts: attempts(5),
                delay,
                backoff: match chosen!(exponential_retry_delay).unwrap_or(true) {
                    true => Backoff::Exponential,
                    false => Backoff::Fixed,
                },
                max_delay: chosen!(max_retry_delay).unwrap_or(Period::seconds(3600)).max(delay),
                jitter: true,
            },
            poll_delay,
            max_poll_delay: chosen!(max_poll_delay).unwrap_or(Period::seconds(600)).0.max(poll_delay),
            max_pending: chosen!(max_pending).map_or(5_000, NonZeroU32::get),
        }
    }

    /// What follows a failed call to the source in `stage`.
    pub fn retry_in(&self, stage: Stage) -> RetryPolicy {
        match stage {
            Stage::Discover | Stage::Sync => RetryPolicy { attempts: self.poll_attempts, ..self.retry },
            _ => self.retry,
        }
    }

    /// The wait before the next poll, after `idle_polls` in a row that found nothing.
    pub fn delay_after(&self, idle_polls: u32) -> Duration {
        self.poll_delay.saturating_mul(2u32.saturating_pow(idle_polls)).min(self.max_poll_delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(connection: &str, manifest: &str) -> ContentPolicy {
        ContentPolicy::of(&toml::from_str(connection).unwrap(), &toml::from_str(manifest).unwrap())
    }

    #[test]
    fn idle_polls_double_from_one_minute_to_ten() {
        let delays = [0, 1, 2, 3, 4, u32::MAX].map(|idle| policy("", "").delay_after(idle).as_secs());
        assert_eq!(delays, [60, 120, 240, 480, 600, 600]);
    }

    #[test]
    fn a_connections_options_win_over_its_connectors() {
        assert_eq!(policy("", "").retry.attempts, 6);
        assert_eq!([Stage::Fetch, Stage::Sync].map(|stage| policy("", "").retry_in(stage).attempts), [6, u32::MAX]);
        assert_eq!(policy("", "max_retries = 2").retry_in(Stage::Discover).attempts, 3);
        assert_eq!(policy("", "retry_on_failure = false\nmax_retries = 2").retry.attempts, 1);
        assert_eq!(policy("retry_on_failure = true", "retry_on_failure = false\nmax_retries = 2").retry.attempts, 3);
        assert_eq!(policy("max_retries = -1", "max_retries = 2").retry.attempts, u32::MAX);
    }
}
