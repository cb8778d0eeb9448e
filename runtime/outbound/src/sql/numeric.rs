//! `numeric`, between exact decimal text and its binary form.
//!
//! That form is four 16-bit fields (a count of digits, the power of the first, a sign, and the number
//! of decimal places) and then the digits, in base 10,000.

use bytes::Buf;

const NEGATIVE: u16 = 0x4000;
/// Longer numbers are left to the server, which knows its own limits.
const MOST_WRITTEN_BYTES: usize = 1_000;

pub(super) fn read(mut bytes: &[u8]) -> Option<String> {
    let mut field = || bytes.try_get_u16().ok();
    let (count, power, sign, places) = (field()?, i32::from(field()?.cast_signed()), field()?, field()?);
    let digits = (0..count).map(|_| field()).collect::<Option<Vec<_>>>()?;
    let digit =
        |of_power: i32| usize::try_from(power - of_power).ok().and_then(|index| digits.get(index)).unwrap_or(&0);
    let mut text = match sign {
        0 => String::new(),
        NEGATIVE => "-".into(),
        0xC000 => return Some("NaN".into()),
        0xD000 => return Some("Infinity".into()),
        0xF000 => return Some("-Infinity".into()),
        _ => return None,
    };
    text += &digit(power.max(0)).to_string();
    text.extend((0..power).rev().map(|of_power| format!("{:04}", digit(of_power))));
    if places > 0 {
        let end = text.len() + 1 + usize::from(places);
        text.push('.');
        text.extend((1..=places.div_ceil(4)).map(|below| format!("{:04}", digit(-i32::from(below)))));
        text.truncate(end);
    }
    Some(text)
}

/// The binary form of a plain decimal like `-12.50`.
pub(super) fn write(text: &str) -> Option<Vec<u8>> {
    let (sign, unsigned) = text.strip_prefix('-').map_or((0, text), |rest| (NEGATIVE, rest));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    if !is_plain || whole.is_empty() || text.len() > MOST_WRITTEN_BYTES {
        return None;
    }
    let (above, below) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    let padded = format!("{whole:0>0$}{fraction:0<1$}", above * 4, below * 4);
    let digits =
        padded.as_bytes().chunks(4).map(|four| four.iter().fold(0, |sum, byte| sum * 10 + u16::from(byte - b'0')));
    let fields = [(above + below) as u16, above as u16 - 1, sign, fraction.len() as u16];
    Some(fields.into_iter().chain(digits).flat_map(u16::to_be_bytes).collect())
}

/// A float as PostgreSQL writes it.
pub(super) fn written_float(value: f64) -> String {
    value.to_string().replace("inf", "Infinity")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_keeps_every_digit_and_its_places() {
        for text in ["0", "0.000", "-0.00001", "10000", "12345678901234567890.123456789", "-9999.9999", "100000000.10"]
        {
            assert_eq!(read(&write(text).unwrap()).unwrap(), text);
        }
    }
}
