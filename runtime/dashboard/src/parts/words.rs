//! Numbers, lengths of time and long texts, as people read them.

use jiff::Timestamp;
pub use wharfie_model::cut;

/// With its thousands marked.
pub fn number(value: u64) -> String {
    let digits = value.to_string();
    let mut text = String::new();
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// `value` in the largest of `units` that it fills, to two or three figures.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let (size, unit) = units.iter().rfind(|(size, _)| value >= *size).or(units.first()).copied().unwrap_or((1.0, ""));
    let places = match value / size {
        ..0.1 => 2,
        ..10.0 => 1,
        _ => 0,
    };
    let figures = format!("{:.places$}", value / size);
    format!("{}{unit}", if places > 0 { figures.trim_end_matches('0').trim_end_matches('.') } else { &figures })
}

pub fn compact(value: f64) -> String {
    scaled(value, &[(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G")])
}

pub fn bytes(value: f64) -> String {
    scaled(value, &[(1.0, " B"), (1024.0, " KiB"), (1_048_576.0, " MiB"), (1_073_741_824.0, " GiB")])
}

pub fn duration(seconds: f64) -> String {
    scaled(seconds, &[(1e-3, " ms"), (1.0, " s"), (60.0, " min"), (3600.0, " h"), (86_400.0, " d")])
}

pub fn seconds_between(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64()
}

pub fn relative(time: Timestamp, now: Timestamp) -> String {
    let ago = now.duration_since(time).as_secs();
    let span = match ago.abs() {
        0 => return "now".into(),
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3510 => format!("{} min", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{} h", (seconds + 1800) / 3600),
        seconds => format!("{} d", (seconds + 43_200) / 86_400),
    };
    if ago > 0 { format!("{span} ago") } else { format!("in {span}") }
}

/// The name of one of the API's fields, as a heading.
pub fn heading(field: &str) -> String {
    let mut text = field.replace('_', " ");
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!([0, 999, 1000, 5_000_000].map(number), ["0", "999", "1,000", "5,000,000"]);
        assert_eq!([0.0, 0.05, 2.5, 10.0, 120_000.0].map(compact), ["0", "0.05", "2.5", "10", "120k"]);
        assert_eq!([0.0004, 0.25, 1.0, 90.0].map(duration), ["0.4 ms", "250 ms", "1 s", "1.5 min"]);
    }
}
