//! Dates as .NET prints them by default, which both DropZone's clients and Records365 may send.

use jiff::civil::DateTime;

/// The invariant and US cultures. A space in a format stands for any number of them, or none.
const MONTH_FIRST: [&str; 5] =
    ["%m/%d/%Y %I:%M:%S %p", "%m/%d/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%m/%d/%Y %H:%M", "%m/%d/%Y"];

pub fn month_first(text: &str) -> Option<DateTime> {
    // Newer runtimes put a narrow space before AM and PM.
    let text = text.trim().replace(char::is_whitespace, " ");
    // A short year would be read as one long past.
    text.split(['/', ' ']).nth(2).filter(|year| year.len() == 4)?;
    MONTH_FIRST.iter().find_map(|format| DateTime::strptime(format, &text).ok())
}
