//! Other ways of writing lengths of time, sizes, rates and times. Every file, flag and query reads them alike.

use std::{fmt::Display, str::FromStr};

use wharfie_model::{
    BadInput,
    manifest::Size,
    name::Name,
    rate::Rate,
    time::{Period, Time},
};

/// Asserts that each of `same` is read as `clean`, and that each of `unclear` is refused by name with the `remedy`.
#[track_caller]
fn assert_spellings<T: FromStr<Err = BadInput> + Display>(clean: &str, same: &[&str], unclear: &[&str], remedy: &str) {
    let read = |text: &str| text.parse::<T>().map(|value| value.to_string()).map_err(|bad| bad.to_string());
    for text in same {
        assert_eq!(read(text), Ok(clean.into()), "{text}");
    }
    for text in unclear {
        assert!(
            read(text).is_err_and(|words| words.contains(&format!("{text:?}")) && words.contains(remedy)),
            "{text}"
        );
    }
}

#[test]
fn a_spelling_gives_the_same_value_or_the_way_to_write_it() {
    let lengths = ["90m", " 90 minutes ", "1.5h", "1,5h", "1 hour, 30 mins", "PT1H30M", "01:30:00", "1h\u{a0}30m"];
    let unclear = ["90", "1:30", "5,400s", "1 month", "-90m", "1043497w 7304484d"];
    assert_spellings::<Period>("1h 30m", &lengths, &unclear, "like");

    let sizes = ["1536MiB", "1.5 gib", " 1.5 Gi ", "1610612736", "1.5\u{a0}GiB"];
    assert_spellings::<Size>("1.5 GiB", &sizes, &["1,5 GiB", "1,536 MiB", "1 536 MiB", "-1 GiB"], "like 128 MiB");

    let rates = ["100/m", "100 / minute", "100/60s", "100/1\u{a0}min"];
    assert_spellings::<Rate>("100/min", &rates, &["100", "1,000/min", "1.000/min", "100 per minute"], "like 50/s");

    let times = ["2030-01-31T09:00Z", "2030-01-31 10:00:00+01:00", "2030-01-31t09:00:00.000z", "20300131T090000Z"];
    let unclear = ["2030-01-31", "2030-01-31 09:00:00", "01/02/2030", "31.01.2030", "31 Jan 2030", "1896080400"];
    assert_spellings::<Time>("2030-01-31T09:00:00.000000Z", &times, &unclear, "like 2030-01-31T09:00:00Z");

    assert_spellings::<Name>("cafe", &["cafe"], &["caf\u{e9}", "cafe\u{301}", "cafe "], "ASCII letters");
}
