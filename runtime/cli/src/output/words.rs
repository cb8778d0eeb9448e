//! Values in the words that tables and remarks use.

use std::fmt::Display;

use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;
use wharfie_model::time::Time;

/// A time to the second, in the user's zone.
pub fn time(time: Time) -> String {
    local(time, "%Y-%m-%d %H:%M:%S")
}

/// A time to the millisecond, in the user's zone.
pub fn precise_time(time: Time) -> String {
    local(time, "%Y-%m-%d %H:%M:%S%.3f")
}

fn local(time: Time, format: &str) -> String {
    Timestamp::from(time).to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// The name that the API gives to a variant of an enum.
pub fn variant(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

/// The items, with `separator` between them.
pub fn joined(items: impl IntoIterator<Item: Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// A number with its noun, like `1 job` or `2 jobs`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The value, or nothing at all.
pub fn optional(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The first `most` characters of `text`, marked if there were more.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
