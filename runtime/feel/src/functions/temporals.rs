//! Functions that make dates, times and durations, and read the calendar.

use jiff::Unit;
use jiff::civil::{Date, Time};

use super::{Arguments, Function, function};
use crate::error::{Fault, OrNull, Outcome};
use crate::temporal::Temporal;
use crate::value::Value;

pub const ALL: &[Function] = &[
    function("date(from, month?, day?)", |a| {
        let date = if a.values.len() == 1 {
            date(a, 0)?
        } else {
            Date::new(part(a, 0)?, part(a, 1)?, part(a, 2)?).or_null()?
        };
        Ok(Temporal::Date(date).into())
    }),
    function("time(from, minute?, second?)", |a| {
        let time = if a.values.len() == 1 {
            time(a, 0)?
        } else {
            Time::new(part(a, 0)?, part(a, 1)?, part(a, 2)?, 0).or_null()?
        };
        Ok(Temporal::Time(time).into())
    }),
    function("date and time(from, time?)", |a| {
        let moment = match (temporal(a, 0)?, a.given(1)) {
            (_, Some(Value::Text(_))) => return Err(Fault::unsupported("`date and time` with a named time zone")),
            (_, Some(_)) => Temporal::DateTime(date(a, 0)?.to_datetime(time(a, 1)?), None),
            (Temporal::Date(date), None) => Temporal::DateTime(date.to_datetime(Time::midnight()), None),
            (moment @ Temporal::DateTime(..), None) => moment,
            _ => return Err(Fault::Null),
        };
        Ok(moment.into())
    }),
    function("duration(from)", |a| Ok(Some(temporal(a, 0)?).filter(|duration| duration.length().is_some()).into())),
    function("years and months duration(from, to)", |a| {
        Ok(Temporal::Months(date(a, 0)?.until((Unit::Month, date(a, 1)?)).or_null()?.get_months()).into())
    }),
    function("day of week(date)", |a| Ok(date(a, 0)?.strftime("%A").to_string().into())),
    function("month of year(date)", |a| Ok(date(a, 0)?.strftime("%B").to_string().into())),
    function("day of year(date)", |a| Ok(i64::from(date(a, 0)?.day_of_year()).into())),
    function("week of year(date)", |a| Ok(i64::from(date(a, 0)?.iso_week_date().week()).into())),
    function("last day of month(date)", |a| Ok(Temporal::Date(date(a, 0)?.last_of_month()).into())),
];

fn temporal(a: &Arguments, place: usize) -> Outcome<Temporal> {
    if let Value::Temporal(temporal) = a.value(place) { Ok(*temporal) } else { Temporal::parse(a.text(place)?) }
}

fn date(a: &Arguments, place: usize) -> Outcome<Date> {
    temporal(a, place)?.date().or_null()
}

fn time(a: &Arguments, place: usize) -> Outcome<Time> {
    match temporal(a, place)? {
        Temporal::DateTime(_, Some(_)) => Err(Fault::unsupported("a time of day with an offset")),
        local => local.time().or_null(),
    }
}

fn part<T: TryFrom<i64>>(a: &Arguments, place: usize) -> Outcome<T> {
    T::try_from(a.integer(place)?).or_null()
}
