//! Rates of starts, and how many one allows at a given moment.

use std::{fmt, num::NonZeroU32, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    BadInput, quoted,
    time::{Period, Time, serde_as_text},
};

/// A start may come this much before its time, so that a late timer costs none of the rate and a
/// high rate can be claimed in batches.
pub const EARLY_BY: Duration = Duration::from_millis(25);

/// So many starts in a length of time, evenly spaced: `50/s`, `100/min`, `3/10s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, utoipa::ToSchema)]
#[schema(value_type = String, examples("50/s", "100/min", "3/10s"))]
pub struct Rate(Quota);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Quota {
    count: NonZeroU32,
    per: Period,
}

impl Rate {
    /// The length of time that it is stated for.
    pub fn window(self) -> Period {
        self.0.per
    }

    /// How many it allows in that time.
    pub fn count(self) -> u64 {
        self.0.count.get().into()
    }

    /// How long until `more` fit, if a whole window's worth may come at once and those so far are
    /// paid for at `next`.
    pub fn wait_for(self, more: u64, next: Time, now: Time) -> Duration {
        let taken = self.spacing().saturating_mul(u32::try_from(more).unwrap_or(u32::MAX));
        let wait = next.since(now).saturating_add(taken).saturating_sub(self.window().0);
        // Each charge is rounded up, which must not cost the last place in a window.
        if wait < (self.spacing() / 2).min(EARLY_BY) { Duration::ZERO } else { wait }
    }

    /// The time between two starts.
    pub fn spacing(self) -> Duration {
        (self.0.per.0 / self.0.count.get()).max(Duration::from_nanos(1))
    }

    /// Cuts short a wait for `next` that a slower rate has left behind.
    pub fn bounded(self, next: Time, now: Time) -> Time {
        next.min(self.after(1, now + EARLY_BY, now))
    }

    /// How many starts are allowed at `now`, if the next one's time is `next`.
    pub fn allowed(self, next: Time, now: Time) -> usize {
        let room = EARLY_BY.checked_sub(next.since(now));
        room.map_or(0, |room| usize::try_from(room.as_nanos() / self.spacing().as_nanos()).unwrap_or(0) + 1)
    }

    /// The time of the next start, once `starts` more have been made at `now`.
    pub fn after(self, starts: usize, next: Time, now: Time) -> Time {
        let taken = self.spacing().saturating_mul(u32::try_from(starts).unwrap_or(u32::MAX));
        // Times are whole microseconds, and rounding down would raise the rate.
        next.max(now) + taken.saturating_add(Duration::from_nanos(999))
    }
}

impl FromStr for Rate {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let rate = text.split_once('/').and_then(|(count, per)| {
            let per = per.trim();
            let one = if per.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "1" };
            let per = format!("{one}{per}").parse().ok().filter(|per| *per > Period::default())?;
            Some(Self(Quota { count: count.trim().parse().ok()?, per }))
        });
        rate.ok_or_else(|| {
            BadInput::Invalid(format!(
                "{} is not a rate; give a whole number above 0 and a length of time, like 50/s, 100/min or 3/10s",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.per.to_string().as_str() {
            "1s" => write!(f, "{}/s", self.0.count),
            "1m" => write!(f, "{}/min", self.0.count),
            "1h" => write!(f, "{}/h", self.0.count),
            per => write!(f, "{}/{per}", self.0.count),
        }
    }
}

serde_as_text!(Rate, "a rate in quotes, like \"50/s\"");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_read_as_people_write_them() {
        let cases = [
            ("50/s", 20),
            ("50 / second", 20),
            ("100/min", 600),
            ("4/m", 15_000),
            ("3/1.5s", 500),
            ("24/day", 3_600_000),
        ];
        for (text, spacing) in cases {
            let rate: Rate = text.parse().unwrap();
            assert_eq!(rate.spacing(), Duration::from_millis(spacing), "{text}");
            assert_eq!(rate.to_string().parse(), Ok(rate));
        }
        for text in ["50", "0/s", "-1/s", "0.5/s", "5/0s", "5/month", "5/", "/s"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_greedy_consumer_gets_the_rate_and_no_more_whatever_its_rhythm() {
        for (text, each_second) in [("2/s", 2), ("50/s", 50), ("30000/s", 30_000)] {
            for step in [100, 7_000, 25_000] {
                let (rate, mut next, mut starts) = (text.parse::<Rate>().unwrap(), Time(0), 0);
                // It has been idle for an hour, which earns it nothing.
                for now in (3_600_000_000..3_610_000_000).step_by(step).map(Time) {
                    let allowed = rate.allowed(next, now);
                    if allowed > 0 {
                        (next, starts) = (rate.after(allowed, next, now), starts + allowed);
                    }
                }
                let most = each_second * 10 + each_second / 40 + 1;
                assert!((each_second * 99 / 10..=most).contains(&starts), "{text} every {step} µs: {starts}");
            }
        }
    }
}
