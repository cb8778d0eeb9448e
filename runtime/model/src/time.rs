//! Instants and lengths of time, and how users write them.

use std::{fmt, ops::Add, str::FromStr, time::Duration};

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{BadInput, quoted, text::with_plain_spaces};

/// An instant, in microseconds since the Unix epoch. Written as RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub i64);

impl Time {
    /// The start of the year 9999. Sums stop here, so that every time can be written.
    pub const LATEST: Self = Self(253_370_764_800_000_000);

    /// The time from `earlier` to this one, or zero if this one comes first.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    /// The time that lies `length` before this one.
    #[must_use]
    pub fn before(self, length: Duration) -> Self {
        Self(self.0.saturating_sub(micros(length)).max(0))
    }
}

fn micros(length: Duration) -> i64 {
    i64::try_from(length.as_micros()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        Self(self.0.saturating_add(micros(length))).min(Self::LATEST)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond())
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        Self::from_microsecond(time.0).unwrap_or(Self::MAX)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", Timestamp::from(*self))
    }
}

impl FromStr for Time {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        text.trim().parse::<Timestamp>().map(Self::from).map_err(|_| {
            BadInput::Invalid(format!(
                "{} is not a time with an offset; write it like 2030-01-31T09:00:00Z or \
                 2030-01-31T10:00:00+01:00 (in a URL, write `+` as %2B)",
                quoted(text)
            ))
        })
    }
}

/// A length of time as users write it: `90s`, `1h 30m`, `7d`. A day is 24 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, utoipa::ToSchema)]
#[schema(value_type = String, examples("90s", "1h 30m"))]
pub struct Period(pub Duration);

impl Period {
    /// A whole number of seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX))
    }
}

impl FromStr for Period {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        if text.trim() == "0" {
            return Ok(Self::default());
        }
        // The parser takes a comma for a decimal point, which makes 1,500ms a thousandth of what some mean.
        let may_be_thousands = |after: &str| after.bytes().take_while(u8::is_ascii_digit).count() == 3;
        if text.split(',').skip(1).any(may_be_thousands) {
            return Err(BadInput::Invalid(format!(
                "the comma in {} may mark thousands or decimals; write it like 1500ms or 1.5s",
                quoted(text)
            )));
        }
        let span = with_plain_spaces(text).parse::<Span>().ok();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|length| Duration::try_from(length).ok())
            // A longer one may be printed with more hours than can be read back.
            .filter(|length| *length <= Time::LATEST.since(Time(0)))
            .map(Self)
            .ok_or_else(|| {
                BadInput::Invalid(format!(
                    "{} is not a length of time; give a number and a unit from ms to weeks, like \
                     500ms, 90s, 1h 30m or 7d",
                    quoted(text)
                ))
            })
    }
}

/// Reads a value from its text, naming the `expected` form if it is given as anything else.
pub(crate) fn from_text<'de, T, D>(deserializer: D, expected: &'static str) -> Result<T, D::Error>
where
    T: FromStr<Err: fmt::Display>,
    D: Deserializer<'de>,
{
    struct Text<T>(&'static str, std::marker::PhantomData<T>);

    impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    deserializer.deserialize_str(Text(expected, std::marker::PhantomData))
}

/// Serialises a type by its `Display` and reads it back by its `FromStr`.
macro_rules! serde_as_text {
    ($type:ty, $expected:literal) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::time::from_text(deserializer, $expected)
            }
        }
    };
}
pub(crate) use serde_as_text;

serde_as_text!(Time, "a time in quotes, like \"2030-01-31T09:00:00Z\"");
serde_as_text!(Period, "a length of time in quotes, with a unit, like \"90s\"");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_read_as_people_write_them() {
        let cases = [
            ("90s", 90),
            ("1h 30m", 5400),
            (" 1.5h ", 5400),
            ("2 minutes", 120),
            ("7d", 604_800),
            ("PT1M", 60),
            ("0", 0),
        ];
        for (text, seconds) in cases {
            let period = Period::seconds(seconds);
            assert_eq!(text.parse(), Ok(period), "{text}");
            assert_eq!(period.to_string().parse(), Ok(period));
        }
    }

    #[test]
    fn a_length_that_is_negative_or_has_no_fixed_unit_is_refused() {
        for text in ["", "30", "-5s", "1 month", "soon"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_needs_an_offset() {
        assert!("2030-01-31T09:00:00".parse::<Time>().is_err());
        assert_eq!("2030-01-31 10:00:00+01:00".parse::<Time>(), "2030-01-31T09:00:00Z".parse());
    }

    #[test]
    fn an_endless_delay_still_gives_a_time_that_can_be_written() {
        assert_eq!((Time(1) + Duration::MAX).to_string(), "9999-01-01T00:00:00.000000Z");
    }
}
