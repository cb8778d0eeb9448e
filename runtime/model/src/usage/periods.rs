//! The steps that time is counted in. All of them start at whole multiples since the Unix epoch, and so in UTC.

use std::{ops::Range, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::time::Time;

/// A length of time that figures are summed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step(pub Duration);

impl Step {
    /// An hour.
    pub const HOUR: Self = Self(Duration::from_hours(1));
    /// A day.
    pub const DAY: Self = Self(Duration::from_hours(24));

    /// The start of the step that holds `time`.
    pub fn start_of(self, time: Time) -> Time {
        Time(time.0 - time.0.rem_euclid(self.0.as_micros() as i64))
    }

    /// The start of the first step that does not begin before `time`.
    pub fn first_from(self, time: Time) -> Time {
        if self.start_of(time) == time { time } else { self.start_of(time) + self.0 }
    }
}

/// How far back a series of activity reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Window {
    /// In steps of 5 seconds.
    #[serde(rename = "5m")]
    Minutes,
    /// In steps of a minute.
    #[default]
    #[serde(rename = "1h")]
    Hour,
    /// In steps of 15 minutes.
    #[serde(rename = "24h")]
    Day,
    /// In steps of an hour.
    #[serde(rename = "7d")]
    Week,
}

impl Window {
    /// Every window.
    pub const ALL: [Self; 4] = [Self::Minutes, Self::Hour, Self::Day, Self::Week];

    /// The time between its points.
    pub const fn step(self) -> Step {
        Step(Duration::from_secs([5, 60, 900, 3_600][self as usize]))
    }

    /// How many points it has.
    pub const fn points(self) -> u32 {
        [60, 60, 96, 168][self as usize]
    }
}

/// What a report of usage is broken down by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Breakdown {
    /// Hours.
    Hour,
    /// Days in UTC.
    Day,
}

impl Breakdown {
    /// The length of its parts.
    pub fn step(self) -> Step {
        if self == Self::Hour { Step::HOUR } else { Step::DAY }
    }
}

/// The start of the month, in UTC, that holds `time`.
pub fn start_of_month(time: Time) -> Time {
    let days_gone = Timestamp::from(time).to_zoned_datetime(TimeZone::UTC).day().unsigned_abs() - 1;
    Step::DAY.start_of(time).before(Step::DAY.0 * days_gone.into())
}

/// Covers whole `hours` with as many whole days as they hold, and hours for the rest.
pub fn cover(hours: Range<Time>) -> Vec<(Step, Range<Time>)> {
    let days = Step::DAY.first_from(hours.start)..Step::DAY.start_of(hours.end);
    if days.is_empty() {
        return vec![(Step::HOUR, hours)];
    }
    let parts = [(Step::HOUR, hours.start..days.start), (Step::DAY, days.clone()), (Step::HOUR, days.end..hours.end)];
    parts.into_iter().filter(|(_, part)| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_hour_of_a_period_is_covered_once() {
        let hour = |number: i64| Time(number * 3_600_000_000);
        for (from, to) in (0..50).flat_map(|from| (from..100).map(move |to| (from, to))) {
            let parts = cover(hour(from)..hour(to));
            for number in 0..100 {
                let covering = parts.iter().filter(|(step, part)| part.contains(&step.start_of(hour(number))));
                assert_eq!(covering.count(), usize::from((from..to).contains(&number)), "{from}..{to}: {number}");
            }
        }
    }

    #[test]
    fn a_month_starts_at_midnight_in_utc() {
        let time = |text: &str| text.parse::<Time>().unwrap();
        assert_eq!(start_of_month(time("2030-03-01T00:30:00+01:00")), time("2030-02-01T00:00:00Z"));
    }
}
