//! A task definition as queue policy, and back.

use std::num::NonZeroU32;

use serde_json::Value;
use wharfie_engine::Queue;
use wharfie_model::{
    BadInput,
    policy::{Backoff, LeaseTerms, QueueSettings, RetrySettings},
    quoted,
    rate::Rate,
    time::Period,
};

use super::task::{DEFAULT_RESPONSE_TIMEOUT, lease_length};
use crate::conductor::shapes::{RetryLogic, TaskDef, TimeoutPolicy};

const DEFAULT_RETRIES: u32 = 3;
const DEFAULT_RETRY_DELAY: Period = Period::seconds(60);

/// A queue's `current` overrides, once `new` replaces the definition that was registered `earlier`.
///
/// What `new` says applies. For the rest, what an operator has set stays, and what only the earlier
/// definition set goes back to Conductor's default.
pub fn registered(new: &TaskDef, earlier: Option<&TaskDef>, current: QueueSettings) -> QueueSettings {
    let (new, earlier) = (stated(new), earlier.map(stated).unwrap_or_default());
    macro_rules! settled {
        ($($field:ident).+) => {
            new.$($field).+.or(current.$($field).+.filter(|value| Some(*value) != earlier.$($field).+))
        };
    }
    QueueSettings {
        concurrency: settled!(concurrency),
        rate: settled!(rate),
        retry: RetrySettings {
            attempts: settled!(retry.attempts).or(Some(attempts(DEFAULT_RETRIES))),
            delay: settled!(retry.delay).or(Some(DEFAULT_RETRY_DELAY)),
            backoff: settled!(retry.backoff).or(Some(Backoff::Fixed)),
            max_delay: settled!(retry.max_delay),
            jitter: settled!(retry.jitter).or(Some(false)),
        },
        lease: LeaseTerms {
            timeout: settled!(lease.timeout).or(Some(Period(DEFAULT_RESPONSE_TIMEOUT))),
            total: settled!(lease.total),
        },
        ..current
    }
}

/// Refuses a definition that counts on something that no queue does. The SDKs fill in `pollTimeoutSeconds` and
/// `TIME_OUT_WF` unasked, so those pass, and [`in_force`] shows what has become of them.
pub fn check(definition: &TaskDef) -> Result<(), BadInput> {
    let field = |name| definition.other.get(name).unwrap_or(&Value::Null);
    let (name, remedy) = if field("inputTemplate").as_object().is_some_and(|values| !values.is_empty()) {
        ("inputTemplate", "put its values in each job's payload")
    } else if field("totalTimeoutSeconds").as_f64() > Some(0.0) {
        ("totalTimeoutSeconds", "limit the tries with `retryCount` and `timeoutSeconds`")
    } else if *field("enforceSchema") == true && ["inputSchema", "outputSchema"].iter().any(|it| !field(it).is_null()) {
        ("enforceSchema", "check the input and the output in the worker")
    } else {
        return Ok(());
    };
    let task = quoted(&definition.name);
    Err(BadInput::Invalid(format!("task definition {task} has `{name}`, which Wharfie does not apply; {remedy}")))
}

/// What a definition says outright. A limit of 0 says nothing.
fn stated(definition: &TaskDef) -> QueueSettings {
    let limit = |number: Option<u32>| number.and_then(NonZeroU32::new);
    let length = |seconds| limit(seconds).map(|seconds| Period::seconds(seconds.get().into()));
    let scale =
        limit(definition.backoff_scale_factor).filter(|_| definition.retry_logic == Some(RetryLogic::LinearBackoff));
    let delay = definition.retry_delay_seconds.or(scale.map(|_| whole_seconds(DEFAULT_RETRY_DELAY)));
    let window = limit(definition.rate_limit_frequency_in_seconds).unwrap_or(NonZeroU32::MIN);
    QueueSettings {
        concurrency: limit(definition.concurrent_exec_limit),
        rate: limit(definition.rate_limit_per_frequency).and_then(|count| format!("{count}/{window}s").parse().ok()),
        retry: RetrySettings {
            attempts: definition.retry_count.map(attempts),
            delay: delay.map(|delay| Period::seconds(delay.saturating_mul(scale.map_or(1, NonZeroU32::get)).into())),
            backoff: definition.retry_logic.map(|logic| match logic {
                RetryLogic::Fixed => Backoff::Fixed,
                RetryLogic::LinearBackoff => Backoff::Linear,
                RetryLogic::ExponentialBackoff => Backoff::Exponential,
            }),
            max_delay: length(definition.max_retry_delay_seconds),
            jitter: definition
                .other
                .get("backoffJitterMs")
                .and_then(|ms| ms.as_u64())
                .filter(|ms| *ms > 0)
                .map(|_| true),
        },
        lease: LeaseTerms {
            timeout: length(definition.response_timeout_seconds),
            total: length(definition.timeout_seconds)
                .filter(|_| definition.timeout_policy != Some(TimeoutPolicy::AlertOnly)),
        },
        ..QueueSettings::default()
    }
}

/// The policy in force for `queue`, over the rest of the definition that was `registered` for it.
pub fn in_force(queue: &Queue, mut registered: TaskDef) -> TaskDef {
    registered.other.entry("pollTimeoutSeconds").and_modify(|seconds| *seconds = 0.into());
    let (policy, stated) = (&queue.policy, stated(&registered));
    let retry = policy.retry;
    let scale = registered.backoff_scale_factor.filter(|scale| {
        *scale > 0
            && registered.retry_logic == Some(RetryLogic::LinearBackoff)
            && stated.retry.delay == Some(retry.delay)
    });
    let (count, window) = policy.rate.map_or((0, 1), per_whole_seconds);
    let is_alert = registered.timeout_policy == Some(TimeoutPolicy::AlertOnly) && policy.lease.total.is_none();
    TaskDef {
        retry_count: Some(retry.attempts.saturating_sub(1)),
        retry_delay_seconds: Some(whole_seconds(retry.delay) / scale.unwrap_or(1)),
        retry_logic: Some(match retry.backoff {
            Backoff::Fixed => RetryLogic::Fixed,
            Backoff::Linear => RetryLogic::LinearBackoff,
            Backoff::Exponential => RetryLogic::ExponentialBackoff,
        }),
        backoff_scale_factor: scale.or(Some(1)),
        max_retry_delay_seconds: Some(whole_seconds(retry.max_delay)),
        response_timeout_seconds: Some(whole_seconds(Period(lease_length(queue)))),
        timeout_seconds: policy
            .lease
            .total
            .map(whole_seconds)
            .or(registered.timeout_seconds.filter(|_| is_alert))
            .or(Some(0)),
        timeout_policy: Some(if is_alert { TimeoutPolicy::AlertOnly } else { TimeoutPolicy::Retry }),
        concurrent_exec_limit: policy.shared_limit().or(Some(0)),
        rate_limit_per_frequency: Some(count),
        rate_limit_frequency_in_seconds: Some(window),
        ..registered
    }
}

fn attempts(retries: u32) -> NonZeroU32 {
    NonZeroU32::MIN.saturating_add(retries)
}

fn whole_seconds(length: Period) -> u32 {
    length.0.as_secs_f64().ceil() as u32
}

fn per_whole_seconds(rate: Rate) -> (u32, u32) {
    let window = whole_seconds(rate.window());
    ((f64::from(window) / rate.spacing().as_secs_f64()).round() as u32, window)
}
