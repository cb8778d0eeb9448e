//! Dates, times and durations: reading, writing, ordering and arithmetic. Offsets are fixed, so no zone database is read.

use std::cmp::Ordering;
use std::fmt;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::{Pieces, SpanParser};
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use rust_decimal::Decimal;

use crate::error::{Fault, OrNull, Outcome};
use crate::value::Value;

#[derive(Clone, Copy)]
pub enum Temporal {
    Date(Date),
    Time(Time),
    DateTime(DateTime, Option<Offset>),
    Duration(SignedDuration),
    Months(i32),
}

impl Temporal {
    /// Reads any of the kinds from ISO 8601 text.
    pub fn parse(text: &str) -> Outcome<Self> {
        if text.trim_start_matches('-').starts_with('P') {
            let span = SpanParser::new().parse_span(text).or_null()?;
            if text.ends_with(['Y', 'M']) && !text.contains(['T', 'D', 'W']) {
                return Ok(Self::Months(i32::from(span.get_years()) * 12 + span.get_months()));
            }
            return span.to_duration(SpanRelativeTo::days_are_24_hours()).map(Self::Duration).or_null();
        }
        if text.contains(['@', '[']) {
            return Err(Fault::unsupported("a named time zone"));
        }
        if text.get(2..3) == Some(":") {
            if text.contains(['Z', '+', '-']) {
                return Err(Fault::unsupported("a time of day with an offset"));
            }
            return text.parse().map(Self::Time).or_null();
        }
        let pieces = Pieces::parse(text).or_null()?;
        Ok(match pieces.time() {
            Some(time) => Self::DateTime(pieces.date().to_datetime(time), pieces.to_numeric_offset()),
            None => Self::Date(pieces.date()),
        })
    }

    pub fn type_name(self) -> &'static str {
        match self {
            Self::Date(_) => "date",
            Self::Time(_) => "time",
            Self::DateTime(..) => "date and time",
            Self::Duration(_) => "days and time duration",
            Self::Months(_) => "years and months duration",
        }
    }

    pub fn date(self) -> Option<Date> {
        match self {
            Self::Date(date) => Some(date),
            Self::DateTime(moment, _) => Some(moment.date()),
            _ => None,
        }
    }

    pub fn time(self) -> Option<Time> {
        match self {
            Self::Time(time) => Some(time),
            Self::DateTime(moment, _) => Some(moment.time()),
            _ => None,
        }
    }

    pub fn property(self, name: &str) -> Option<Value> {
        let number: i64 = match (self, name) {
            (Self::Duration(duration), "days") => duration.as_hours() / 24,
            (Self::Duration(duration), "hours") => duration.as_hours() % 24,
            (Self::Duration(duration), "minutes") => duration.as_mins() % 60,
            (Self::Duration(duration), "seconds") => duration.as_secs() % 60,
            (Self::Months(months), "years") => (months / 12).into(),
            (Self::Months(months), "months") => (months % 12).into(),
            (Self::DateTime(_, offset), "time offset") => return Some(Self::Duration(east(offset?)).into()),
            (_, "year") => self.date()?.year().into(),
            (_, "month") => self.date()?.month().into(),
            (_, "day") => self.date()?.day().into(),
            (_, "weekday") => self.date()?.weekday().to_monday_one_offset().into(),
            (_, "hour") => self.time()?.hour().into(),
            (_, "minute") => self.time()?.minute().into(),
            (_, "second") => self.time()?.second().into(),
            _ => return None,
        };
        Some(number.into())
    }

    pub fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Duration(a), Self::Duration(b)) => Some(a.cmp(&b)),
            (Self::Months(a), Self::Months(b)) => Some(a.cmp(&b)),
            _ => Some(self.since(other)?.cmp(&SignedDuration::ZERO)),
        }
    }

    fn since(self, other: Self) -> Option<SignedDuration> {
        match (self, other) {
            (Self::Date(a), Self::Date(b)) => Some(a.duration_since(b)),
            (Self::Time(a), Self::Time(b)) => Some(a.duration_since(b)),
            (Self::DateTime(a, None), Self::DateTime(b, None)) => Some(a.duration_since(b)),
            (Self::DateTime(a, Some(here)), Self::DateTime(b, Some(there))) => {
                Some(a.duration_since(b) - east(here) + east(there))
            }
            _ => None,
        }
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        let months = |months: i32| Span::new().try_months(months).ok();
        Some(match (self, other) {
            (Self::Duration(a), Self::Duration(b)) => Self::Duration(a.checked_add(b)?),
            (Self::Months(a), Self::Months(b)) => Self::Months(a.checked_add(b)?),
            (Self::Date(a), Self::Duration(b)) => {
                Self::Date(a.to_datetime(Time::midnight()).checked_add(b).ok()?.date())
            }
            (Self::Date(a), Self::Months(b)) => Self::Date(a.checked_add(months(b)?).ok()?),
            (Self::Time(a), Self::Duration(b)) => Self::Time(a.wrapping_add(b)),
            (Self::DateTime(a, offset), Self::Duration(b)) => Self::DateTime(a.checked_add(b).ok()?, offset),
            (Self::DateTime(a, offset), Self::Months(b)) => Self::DateTime(a.checked_add(months(b)?).ok()?, offset),
            (Self::Duration(_) | Self::Months(_), Self::Date(_) | Self::Time(_) | Self::DateTime(..)) => {
                other.plus(self)?
            }
            _ => return None,
        })
    }

    pub fn minus(self, other: Self) -> Option<Self> {
        self.since(other).map(Self::Duration).or_else(|| self.plus(other.scale(|length| Some(-length))?))
    }

    /// A duration in its own unit: nanoseconds or months.
    pub fn length(self) -> Option<Decimal> {
        match self {
            Self::Duration(duration) => Decimal::try_from_i128_with_scale(duration.as_nanos(), 0).ok(),
            Self::Months(months) => Some(months.into()),
            _ => None,
        }
    }

    /// A duration of the same kind, with its length changed.
    pub fn scale(self, change: impl FnOnce(Decimal) -> Option<Decimal>) -> Option<Self> {
        let length = i128::try_from(change(self.length()?)?).ok()?;
        match self {
            Self::Months(_) => i32::try_from(length).ok().map(Self::Months),
            _ => SignedDuration::try_from_nanos_i128(length).map(Self::Duration),
        }
    }
}

fn east(offset: Offset) -> SignedDuration {
    SignedDuration::from_secs(offset.seconds().into())
}

impl fmt::Display for Temporal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Date(date) => write!(f, "{date}"),
            Self::Time(time) => write!(f, "{time}"),
            Self::DateTime(moment, None) => write!(f, "{moment}"),
            Self::DateTime(moment, Some(Offset::UTC)) => write!(f, "{moment}Z"),
            Self::DateTime(moment, Some(offset)) => write!(f, "{}", Pieces::from(moment).with_offset(offset)),
            Self::Duration(duration) => write!(f, "{duration}"),
            Self::Months(months) => {
                let sign = if months < 0 { "-" } else { "" };
                match (months.unsigned_abs() / 12, months.unsigned_abs() % 12) {
                    (0, months) => write!(f, "{sign}P{months}M"),
                    (years, 0) => write!(f, "{sign}P{years}Y"),
                    (years, months) => write!(f, "{sign}P{years}Y{months}M"),
                }
            }
        }
    }
}
