//! Ids, which a node mints by itself before it writes anything.

use std::{
    fmt,
    str::FromStr,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    BadInput, quoted,
    time::{Time, serde_as_text},
};

/// How many nodes can mint ids at one time.
pub const NODE_NUMBERS: i64 = 1 << 10;
/// Ids count milliseconds from 2026 in 41 bits, which lasts until 2095.
const EPOCH_MILLIS: i64 = 1_767_225_600_000;
const MILLIS_SHIFT: u32 = 22;

/// Mints numbers that rise with time and are never given twice: the millisecond, a sequence and
/// the node's number. Rising ids keep inserts at the end of an index.
#[derive(Debug)]
pub struct Mint {
    last: AtomicI64,
    node_number: i64,
}

impl Mint {
    /// A mint whose numbers all lie above `floor`, whatever the clock says.
    pub fn new(node_number: i64, floor: i64) -> Self {
        let node_number = node_number % NODE_NUMBERS;
        Self { last: AtomicI64::new(floor - floor % NODE_NUMBERS + node_number), node_number }
    }

    /// The next number.
    pub fn next(&self, now: Time) -> i64 {
        let by_clock = Self::first_at(now) + self.node_number;
        let after = |last: i64| by_clock.max(last + NODE_NUMBERS);
        after(self.last.update(Relaxed, Relaxed, after))
    }

    /// The next `length` numbers.
    pub fn run(&self, now: Time, length: u32) -> IdRun {
        let by_clock = Self::first_at(now) + self.node_number;
        let after = |last: i64| by_clock.max(last + NODE_NUMBERS);
        let rest = i64::from(length.saturating_sub(1)) * NODE_NUMBERS;
        IdRun { first: after(self.last.update(Relaxed, Relaxed, |last| after(last) + rest)), length }
    }

    /// The lowest number that any mint gives at `time`.
    pub fn first_at(time: Time) -> i64 {
        (time.0 / 1000 - EPOCH_MILLIS).clamp(0, i64::MAX >> (MILLIS_SHIFT + 1)) << MILLIS_SHIFT
    }
}

/// Ids that one node minted one after the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdRun {
    first: i64,
    /// How many.
    pub length: u32,
}

impl IdRun {
    /// The one at `index`, from 0.
    pub fn id(self, index: u32) -> JobId {
        JobId(self.first + i64::from(index) * NODE_NUMBERS)
    }
}

/// A job's id, written like `job_01d7f3a2c4000400`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, examples("job_01d7f3a2c4000400"))]
pub struct JobId(pub i64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job_{:016x}", self.0)
    }
}

impl FromStr for JobId {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        text.strip_prefix("job_")
            .filter(|digits| digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .and_then(|digits| i64::from_str_radix(digits, 16).ok())
            .map(Self)
            .ok_or_else(|| {
                BadInput::Invalid(format!("{} is not a job id; those look like job_01d7f3a2c4000400", quoted(text)))
            })
    }
}

serde_as_text!(JobId, "a job id");

/// A queue's id. It stands for the queue's namespace and name in every row of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(pub i64);

/// Proof of one claim on a job. Every write by the claim's holder must show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease(pub i64);

impl Lease {
    /// The millisecond in which the claim was made.
    pub fn since(self) -> Time {
        Time(((self.0 >> MILLIS_SHIFT) + EPOCH_MILLIS) * 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(1_800_000_000_000_000);

    #[test]
    fn ids_rise_even_when_the_clock_goes_back() {
        let mint = Mint::new(7, 0);
        let before_restart = [mint.next(NOW), mint.next(NOW), mint.next(Time(0))];
        assert!(before_restart.is_sorted_by(|a, b| a < b));
        assert!(Mint::new(3, before_restart[2]).next(Time(0)) > before_restart[2]);
    }

    #[test]
    fn two_nodes_never_mint_the_same_id() {
        let mints = [Mint::new(1, 0), Mint::new(2, 0)];
        let ids: std::collections::HashSet<_> =
            (0..10_000).flat_map(|_| mints.each_ref().map(|mint| mint.next(NOW))).collect();
        assert_eq!(ids.len(), 20_000);
    }

    #[test]
    fn an_id_is_read_back_only_from_its_own_form() {
        assert_eq!(JobId(255).to_string().parse(), Ok(JobId(255)));
        for text in ["255", "job_ff", "job_-000000000000001", "job_ffffffffffffffff"] {
            assert!(text.parse::<JobId>().is_err(), "{text}");
        }
    }
}
