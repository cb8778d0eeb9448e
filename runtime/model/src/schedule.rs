//! Schedules: when their ticks fall, and which ticks become jobs.

use std::{fmt, str::FromStr, time::Duration};

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::{
    BadInput,
    job::Body,
    name::Name,
    quoted,
    time::{Period, Time, serde_as_text},
};

/// A tick that is noticed later than this was missed.
pub const MISSED_AFTER: Duration = Duration::from_secs(10);
/// The shortest interval.
pub const SHORTEST_INTERVAL: Period = Period::seconds(1);

/// A clock that feeds a queue.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// When it ticks.
    pub timing: Timing,
    /// The queue that takes a job for each tick.
    pub queue: Name,
    /// That job's payload.
    pub payload: Body,
    /// What becomes of ticks that fell while no node was up.
    pub missed: Missed,
    /// What becomes of a tick while the last one's job is unfinished.
    pub overlap: Overlap,
    /// Whether a tick makes a job for each open connection, and none for the worker itself.
    pub is_per_connection: bool,
}

/// What becomes of ticks that fell while no node was up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    /// The latest runs, once.
    #[default]
    Latest,
    /// Each runs.
    All,
    /// None runs.
    Skip,
}

/// What becomes of a tick while the last one's job is unfinished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    /// It makes no job, and is counted as skipped.
    #[default]
    Skip,
    /// Its job waits for that one.
    Wait,
    /// Its job runs beside that one.
    Allow,
}

/// When a schedule ticks.
#[derive(Clone, Debug, PartialEq)]
pub enum Timing {
    /// By the calendar of a time zone.
    Cron(CronLine, Zone),
    /// At each multiple of a length since the schedule was first deployed.
    Every(Period),
}

impl Timing {
    /// The first tick after `time`, for a schedule that began at `since`.
    pub fn after(&self, time: Time, since: Time) -> Option<Time> {
        let time = time.max(since);
        match self {
            Self::Cron(line, zone) => Some(line.0.find_next_occurrence(&zone.at(time), false).ok()?.timestamp().into()),
            Self::Every(interval) => {
                Some(last_multiple(*interval, time, since) + interval.0).filter(|tick| *tick > time)
            }
        }
    }

    /// The last tick up to `now`, given that `first` is one.
    fn latest(&self, first: Time, now: Time) -> Time {
        match self {
            Self::Cron(line, zone) => {
                let found = line.0.find_previous_occurrence(&zone.at(now), true);
                found.map_or(first, |tick| Time::from(tick.timestamp()).max(first))
            }
            Self::Every(interval) => last_multiple(*interval, now, first),
        }
    }
}

fn last_multiple(interval: Period, time: Time, origin: Time) -> Time {
    let past = time.since(origin).as_micros() % interval.0.as_micros().max(1);
    time.before(Duration::from_micros(u64::try_from(past).unwrap_or(0)))
}

/// The same text means the same ticks.
impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron(line, zone) => write!(f, "{line} in {zone}"),
            Self::Every(interval) => write!(f, "every {interval}"),
        }
    }
}

/// The ticks that have fallen since a schedule was last looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Due {
    /// Those that are to run, oldest first.
    pub ticks: Vec<Time>,
    /// The last tick that this accounts for, run or not.
    pub through: Time,
}

impl Schedule {
    /// Up to `most` of the ticks after `handled` that are due at `now`. Nothing, if none has fallen.
    pub fn due(&self, handled: Time, since: Time, now: Time, most: usize) -> Option<Due> {
        let following = |time: Time| self.timing.after(time, since).filter(|tick| *tick <= now);
        let first = following(handled)?;
        let late_until = now.before(MISSED_AFTER);
        let (start, through) = match self.missed {
            _ if first >= late_until => (Some(first), first),
            Missed::All => (Some(first), first),
            Missed::Latest => (Some(self.timing.latest(first, now)), first),
            Missed::Skip => (following(late_until), self.timing.latest(first, late_until)),
        };
        let ticks: Vec<Time> = std::iter::successors(start, |tick| following(*tick)).take(most).collect();
        Some(Due { through: ticks.last().copied().unwrap_or(through), ticks })
    }
}

/// A cron expression of five fields, or six with seconds first.
#[derive(Clone, Debug)]
pub struct CronLine(Box<Cron>);

impl PartialEq for CronLine {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl FromStr for CronLine {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        // As in Vixie cron, `30 2,14 * * *` names fixed times, each of which runs once a day.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
        let refuse = |cause: &dyn fmt::Display| {
            BadInput::Invalid(format!(
                "{} is not a cron line ({cause}); write minute, hour, day, month and weekday, like \"30 2 * * MON-FRI\"",
                quoted(text)
            ))
        };
        let cron = parser.parse(text).map_err(|error| refuse(&error))?;
        let ever = cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), true);
        ever.map(|_| Self(Box::new(cron))).map_err(|_| refuse(&"no date matches it"))
    }
}

impl fmt::Display for CronLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

serde_as_text!(CronLine, "a cron line in quotes, like \"30 2 * * *\"");

/// A time zone, by its IANA name.
#[derive(Clone, Debug, PartialEq)]
pub struct Zone(TimeZone);

impl Zone {
    /// The whole second that `time` lies in, since ticks fall on whole seconds.
    fn at(&self, time: Time) -> jiff::ZonedDateTime {
        Timestamp::from(Time(time.0 - time.0.rem_euclid(1_000_000))).to_zoned_datetime(self.0.clone())
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl FromStr for Zone {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        TimeZone::get(text.trim()).ok().filter(|zone| !zone.is_unknown()).map(Self).ok_or_else(|| {
            let known: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
            let near = crate::name::nearest(text, known.iter().map(String::as_str)).unwrap_or("America/New_York");
            BadInput::Invalid(format!("{} is not a time zone; give an IANA name, like \"{near}\"", quoted(text)))
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

serde_as_text!(Zone, "a time zone in quotes, like \"Europe/Paris\"");

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Time {
        text.parse().unwrap()
    }

    fn schedule(timing: Timing, missed: Missed) -> Schedule {
        let (queue, payload) = ("q".parse().unwrap(), Body::json("{}"));
        Schedule { timing, queue, payload, missed, overlap: Overlap::Skip, is_per_connection: false }
    }

    fn in_new_york(line: &str) -> Timing {
        Timing::Cron(line.parse().unwrap(), "America/New_York".parse().unwrap())
    }

    /// The ticks that run if the schedule is looked at every `step`, for three days.
    fn ticks(schedule: &Schedule, from: &str, step: Duration) -> Vec<Time> {
        let (since, mut handled, mut ticks) = (time(from), Time(0), Vec::new());
        for look in 1..=3 * 86_400 / step.as_secs() {
            if let Some(due) = schedule.due(handled, since, since + step * look as u32, 100) {
                handled = due.through;
                ticks.extend(due.ticks);
            }
        }
        ticks
    }

    #[test]
    fn a_daily_time_that_daylight_saving_skips_or_repeats_runs_once() {
        let cases = [
            (
                "30 2 * * *",
                "2030-03-09T00:00:00-05:00",
                ["2030-03-09T02:30:00-05:00", "2030-03-10T03:00:00-04:00", "2030-03-11T02:30:00-04:00"],
            ),
            (
                "30 1 * * *",
                "2030-11-02T00:00:00-04:00",
                ["2030-11-02T01:30:00-04:00", "2030-11-03T01:30:00-04:00", "2030-11-04T01:30:00-05:00"],
            ),
        ];
        for (line, from, expected) in cases {
            for (missed, minutes) in [
                (Missed::Skip, 10),
                (Missed::Latest, 10),
                (Missed::Latest, 47),
                (Missed::Latest, 160),
                (Missed::All, 4320),
            ] {
                let found = ticks(&schedule(in_new_york(line), missed), from, Duration::from_secs(60 * minutes));
                assert_eq!(found, expected.map(time), "{line} with {missed:?} every {minutes} minutes");
            }
        }
    }

    #[test]
    fn missed_ticks_follow_the_policy() {
        let (since, now) = (time("2030-01-01T00:00:00Z"), time("2030-01-01T03:30:00Z"));
        let hours = |hours: &[u64]| Vec::from_iter(hours.iter().map(|hour| since + Duration::from_secs(3600 * hour)));
        for timing in [in_new_york("0 * * * *"), Timing::Every(Period::seconds(3600))] {
            for (missed, run) in [(Missed::Latest, &[3][..]), (Missed::All, &[1, 2, 3]), (Missed::Skip, &[])] {
                let schedule = schedule(timing.clone(), missed);
                assert_eq!(
                    schedule.due(Time(0), since, now, 10),
                    Some(Due { ticks: hours(run), through: hours(&[3])[0] })
                );
                assert_eq!(schedule.due(hours(&[3])[0], since, now, 10), None);
            }
        }
    }

    #[test]
    fn a_line_that_never_matches_and_a_misspelt_zone_are_refused() {
        for line in ["0 0 30 2 *", "61 * * * *", "* * *", "", "@reboot"] {
            assert!(line.parse::<CronLine>().is_err(), "{line}");
        }
        assert!("America/NewYork".parse::<Zone>().unwrap_err().to_string().ends_with("like \"America/New_York\""));
    }
}
