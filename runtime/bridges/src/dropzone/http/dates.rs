//! Dates as .NET writes them, which are in the server's time zone unless they have an offset.

use jiff::{Timestamp, civil, fmt::temporal::Pieces, tz::TimeZone};
use wharfie_model::{BadInput, quoted, time::Time};

use crate::dotnet::month_first;

const NOT_YET: &str = "0001-01-01T00:00:00";
pub const NEVER: &str = "9999-12-31T23:59:59.9999999";

pub struct Calendar(pub TimeZone);

impl Calendar {
    /// Nothing for never, which is any time in the year 9999.
    pub fn read_expiry(&self, text: &str) -> Result<Option<Time>, BadInput> {
        let unreadable = || {
            BadInput::Invalid(format!(
                "expiresOn is {}, which is not a date; write it like 2030-01-31T09:00:00 or 1/31/2030 9:00:00 AM \
                 (in a URL, write `+` as %2B)",
                quoted(text)
            ))
        };
        let (wall_clock, zone) = match Pieces::parse(text.trim()) {
            Ok(iso) => {
                let time = iso.time().unwrap_or(civil::Time::midnight());
                (iso.date().to_datetime(time), iso.to_numeric_offset().map(TimeZone::fixed))
            }
            Err(_) => (month_first(text).ok_or_else(unreadable)?, None),
        };
        match wall_clock.year() {
            9999 => Ok(None),
            ..1 => Err(unreadable()),
            _ => {
                let instant = zone.as_ref().unwrap_or(&self.0).to_timestamp(wall_clock);
                Ok(Some(instant.map_err(|_| unreadable())?.into()))
            }
        }
    }

    /// An absent time is one that has not come yet.
    pub fn write(&self, time: Option<Time>) -> String {
        time.map_or_else(|| NOT_YET.into(), |time| self.format(time, "%Y-%m-%dT%H:%M:%S%.f%:z"))
    }

    pub fn format(&self, time: Time, format: &str) -> String {
        Timestamp::from(time).to_zoned_datetime(self.0.clone()).strftime(format).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_york() -> Calendar {
        Calendar(TimeZone::get("America/New_York").unwrap())
    }

    #[test]
    fn every_form_that_clients_send_is_read_in_the_servers_zone() {
        for text in [
            "2025-09-26T13:05:09",
            "2025-09-26 13:05:09.0000000",
            "2025-09-26T17:05:09Z",
            "2025-09-26T19:05:09+02:00",
            "9/26/2025 1:05:09 PM",
            "9/26/2025 1:05:09\u{202f}PM",
            "9/26/2025 1:05:09PM",
            "09/26/2025 13:05:09",
        ] {
            let read = new_york().read_expiry(text).unwrap();
            assert_eq!(new_york().write(read), "2025-09-26T13:05:09-04:00", "{text}");
        }
        assert_eq!(new_york().read_expiry("1/2/2030"), new_york().read_expiry("2030-01-02"));
    }

    #[test]
    fn the_last_year_is_never_and_the_first_is_past() {
        for text in ["9999-12-31T23:59:59", NEVER, "9999-12-31T23:59:59-12:00", "12/31/9999 11:59:59 PM"] {
            assert_eq!(new_york().read_expiry(text), Ok(None), "{text}");
        }
        let first = new_york().read_expiry(NOT_YET).unwrap().unwrap();
        assert!(first < Time(0) && first.to_string().parse() == Ok(first));
    }

    #[test]
    fn what_is_not_a_date_is_refused_and_never_read_as_never() {
        for text in ["soon", "26/09/2025 13:05:09", "26.09.2025", "9/26/25", "2025-02-30", "-000001-01-01", " "] {
            assert!(new_york().read_expiry(text).is_err(), "{text}");
        }
    }
}
