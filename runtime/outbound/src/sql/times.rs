//! Dates and times, between RFC 3339 text and their binary forms, which count from the year 2000.

use bytes::Buf;
use jiff::{
    SignedDuration, Timestamp,
    civil::{self, Date, DateTime, Time},
    tz::Offset,
};

const EPOCH: DateTime = civil::datetime(2000, 1, 1, 0, 0, 0, 0);
const DAY: SignedDuration = SignedDuration::from_hours(24);

pub(super) fn read_date(mut bytes: &[u8]) -> Option<String> {
    Some(match bytes.try_get_i32().ok()? {
        i32::MAX => "infinity".into(),
        i32::MIN => "-infinity".into(),
        days => after_epoch(DAY.checked_mul(days)?)?.date().to_string(),
    })
}

pub(super) fn read_time(mut bytes: &[u8]) -> Option<String> {
    match SignedDuration::from_micros(bytes.try_get_i64().ok()?) {
        DAY => Some("24:00:00".into()),
        length => Some(Time::midnight().checked_add(length).ok()?.to_string()),
    }
}

pub(super) fn read_timestamp(mut bytes: &[u8], zone: &str) -> Option<String> {
    Some(match bytes.try_get_i64().ok()? {
        i64::MAX => "infinity".into(),
        i64::MIN => "-infinity".into(),
        micros => format!("{}{zone}", after_epoch(SignedDuration::from_micros(micros))?),
    })
}

/// As ISO 8601, like `P1Y2M3DT4.5S`, in which each part has its own sign.
pub(super) fn read_interval(mut bytes: &[u8]) -> Option<String> {
    let (micros, days, months) = (bytes.try_get_i64().ok()?, bytes.try_get_i32().ok()?, bytes.try_get_i32().ok()?);
    match (micros, days, months) {
        (i64::MAX, i32::MAX, i32::MAX) => return Some("infinity".into()),
        (i64::MIN, i32::MIN, i32::MIN) => return Some("-infinity".into()),
        (0, 0, 0) => return Some("PT0S".into()),
        _ => {}
    }
    let part = |count: i64, unit: char| if count == 0 { String::new() } else { format!("{count}{unit}") };
    let (minutes, micros) = (micros / 60_000_000, micros % 60_000_000);
    let seconds = if micros == 0 { String::new() } else { format!("{}S", micros as f64 / 1e6) };
    let date = [part((months / 12).into(), 'Y'), part((months % 12).into(), 'M'), part(days.into(), 'D')].concat();
    let time = [part(minutes / 60, 'H'), part(minutes % 60, 'M'), seconds].concat();
    Some(format!("P{date}{}{time}", if time.is_empty() { "" } else { "T" }))
}

/// RFC 3339 has the years from 1 to 9999 in common with PostgreSQL.
fn after_epoch(length: SignedDuration) -> Option<DateTime> {
    EPOCH.checked_add(length).ok().filter(|time| time.year() > 0)
}

pub(super) fn write_date(text: &str) -> Option<Vec<u8>> {
    let days = text.parse::<Date>().ok()?.duration_since(EPOCH.date()).as_hours() / 24;
    Some(i32::try_from(days).ok()?.to_be_bytes().into())
}

pub(super) fn write_timestamp(text: &str) -> Option<Vec<u8>> {
    write_micros(text.parse().ok()?)
}

pub(super) fn write_timestamp_tz(text: &str) -> Option<Vec<u8>> {
    write_micros(Offset::UTC.to_datetime(text.parse::<Timestamp>().ok()?))
}

/// Rounds to the nearest microsecond, as the server would.
fn write_micros(time: DateTime) -> Option<Vec<u8>> {
    let micros = (time.duration_since(EPOCH).as_nanos() + 500).div_euclid(1_000);
    Some(i64::try_from(micros).ok()?.to_be_bytes().into())
}
