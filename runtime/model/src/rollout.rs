//! A gradual rollout: which runs a worker's candidate version gets.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{BadInput, job::Job, life::Standing, time::Time};

/// A version that takes a share of its worker's runs, beside the active one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Rollout {
    /// The candidate's number.
    pub version: u32,
    /// Its share of new jobs and of requests to reply hooks.
    pub share: Percent,
    /// When it began, which tells it from another rollout of the same version.
    pub started_at: Time,
}

/// A whole number from 0 to 100.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Percent(u8);

impl TryFrom<i64> for Percent {
    type Error = BadInput;

    fn try_from(number: i64) -> Result<Self, BadInput> {
        let percent = u8::try_from(number).ok().filter(|number| *number <= 100);
        percent
            .map(Self)
            .ok_or_else(|| BadInput::Invalid(format!("{number} is no share; give a percentage from 0 to 100")))
    }
}

impl std::str::FromStr for Percent {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let number = text.strip_suffix('%').unwrap_or(text).parse::<i64>();
        number.map_err(|_| BadInput::Invalid("a share is a whole percentage, such as 10".into()))?.try_into()
    }
}

impl std::fmt::Display for Percent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}%", self.0)
    }
}

impl utoipa::PartialSchema for Percent {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let integer = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::Integer);
        integer.minimum(Some(0)).maximum(Some(100)).description(Some("A percentage.")).into()
    }
}

impl ToSchema for Percent {}

impl Rollout {
    /// Whether the candidate gets what `lot` stands for, such as a job's id. Every node answers alike,
    /// and a larger share takes all that a smaller one did.
    pub fn takes(&self, lot: u64) -> bool {
        // Ids come in runs and share most of their bits, so they are stirred first.
        let stir = |bits: u64| (bits ^ (bits >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (stir(stir(lot ^ self.started_at.0.cast_unsigned())) >> 32) % 100 < u64::from(self.share.0)
    }

    /// Whether either version may have a job's next attempt: it is the first, and another can follow.
    /// Only such attempts are compared, or the active version would answer for all the retries.
    pub fn is_open_to(standing: &Standing, job: Option<&Job>) -> bool {
        let is_in_mid_flow = standing.flow.as_ref().is_some_and(|flow| flow.version.is_some());
        let has_next =
            || job.and_then(|job| job.relay.as_ref()).is_some_and(|it| it.attempt == 1 && it.max_attempts > 1);
        standing.tally.failures == 0
            && standing.tally.interruptions == 0
            && !is_in_mid_flow
            && (!standing.is_relayed || has_next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_met_on_runs_of_ids_and_grows_without_losing_any() {
        let at = |share| Rollout { version: 2, share: Percent(share), started_at: Time(1_700_000_000_000) };
        for stride in [1, 100, 1 << 12, 1 << 22] {
            let ids = (0..10_000).map(|number| (1 << 60) + number * stride);
            let taken = |share| ids.clone().filter(|id| at(share).takes(*id)).count();
            assert_eq!((taken(0), taken(100)), (0, 10_000));
            assert!((880..1_120).contains(&taken(10)), "{stride}: {}", taken(10));
            assert!(ids.clone().all(|id| !at(10).takes(id) || at(11).takes(id)));
        }
    }
}
