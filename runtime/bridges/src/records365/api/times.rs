//! Reading Records365's times, whose formats its description leaves open. One without an offset is in UTC.

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    fmt::rfc2822,
    tz::TimeZone,
};
use serde::{Deserialize, Deserializer, de::Error};
use wharfie_model::{quoted, time::Time};

use crate::dotnet::month_first;

/// Reads ISO 8601, an HTTP date, or what .NET prints by default.
pub fn read_time(text: &str) -> Option<Time> {
    let text = text.trim();
    let with_offset = || {
        let of_dotnet = || Timestamp::strptime("%m/%d/%Y %H:%M:%S %:z", text);
        text.parse().or_else(|_| rfc2822::DateTimeParser::new().parse_timestamp(text)).or_else(|_| of_dotnet()).ok()
    };
    let without = || {
        let civil = text.parse().ok().or_else(|| text.parse::<Date>().ok().map(DateTime::from));
        TimeZone::UTC.to_timestamp(civil.or_else(|| month_first(text))?).ok()
    };
    with_offset().or_else(without).map(Time::from)
}

/// For a field that holds such a time. The last day of 9999 is .NET's way of saying "no end".
pub fn optional_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.is_empty() || text.starts_with("9999-12-31") {
        return Ok(None);
    }
    read_time(&text).map(Some).ok_or_else(|| D::Error::custom(format!("{} is not a time", quoted(&text))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_likely_spelling_gives_the_same_time() {
        for text in [
            "2030-02-01T15:04:05.0000000Z",
            "2030-02-01T17:04:05+02:00",
            "2030-02-01T15:04:05",
            "Fri, 01 Feb 2030 15:04:05 GMT",
            "02/01/2030 15:04:05",
            "02/01/2030 16:04:05 +01:00",
            "2/1/2030 3:04:05 PM",
            "2/1/2030 3:04:05\u{202f}PM",
        ] {
            assert_eq!(read_time(text), Some("2030-02-01T15:04:05Z".parse().unwrap()), "{text}");
        }
        assert_eq!(read_time("soon"), None);
    }
}
