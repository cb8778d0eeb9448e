//! From a cell in PostgreSQL's binary form to a guest's value.

use std::net::IpAddr;

use bytes::Buf;
use serde_json::Value as Json;
use wharfie_model::sql::Value;

use super::{numeric, shape::Shape, times};

/// PostgreSQL's own limit on an array's dimensions.
pub(super) const MOST_DIMENSIONS: usize = 6;

pub(super) enum Unreadable {
    TooLarge,
    /// Or not of the form that its type promises.
    OutOfRange,
}

/// Reads a cell, which has no bytes if it is NULL, and takes the memory that it needs from `room`.
pub(super) fn read(shape: &Shape, bytes: Option<&[u8]>, room: &mut usize) -> Result<Value, Unreadable> {
    let value = match (shape, bytes) {
        (_, None) => Value::Null,
        (_, Some(bytes)) if bytes.len() > *room => return Err(Unreadable::TooLarge),
        (Shape::Array(element), Some(bytes)) => Value::Json(array(element, bytes, *room)?),
        (_, Some(bytes)) => scalar(shape, bytes).ok_or(Unreadable::OutOfRange)?,
    };
    let held = match &value {
        Value::Text(text) | Value::Json(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    *room = room.checked_sub(size_of::<Value>() + held).ok_or(Unreadable::TooLarge)?;
    Ok(value)
}

fn scalar(shape: &Shape, mut bytes: &[u8]) -> Option<Value> {
    let text = |bytes| str::from_utf8(bytes).ok().map(str::to_owned);
    Some(match shape {
        Shape::Boolean => Value::Boolean(bytes != [0]),
        Shape::Integer(2) => Value::Integer(bytes.try_get_i16().ok()?.into()),
        Shape::Integer(4) => Value::Integer(bytes.try_get_i32().ok()?.into()),
        Shape::Integer(_) => Value::Integer(bytes.try_get_i64().ok()?),
        Shape::Oid => Value::Integer(bytes.try_get_u32().ok()?.into()),
        // By way of its shortest decimal, so that 0.1 does not become 0.10000000149.
        Shape::Float4 => Value::Float(bytes.try_get_f32().ok()?.to_string().parse().ok()?),
        Shape::Float8 => Value::Float(bytes.try_get_f64().ok()?),
        Shape::Numeric => Value::Text(numeric::read(bytes)?),
        Shape::Text => Value::Text(text(bytes)?),
        Shape::Bytes => Value::Bytes(bytes.to_vec()),
        Shape::Json => Value::Json(text(bytes)?),
        Shape::Jsonb => Value::Json(text(bytes.strip_prefix(&[1])?)?),
        Shape::Uuid => {
            let digits = format!("{:032x}", bytes.try_get_u128().ok()?);
            Value::Text([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"))
        }
        Shape::Date => Value::Text(times::read_date(bytes)?),
        Shape::Time => Value::Text(times::read_time(bytes)?),
        Shape::Timestamp => Value::Text(times::read_timestamp(bytes, "")?),
        Shape::TimestampTz => Value::Text(times::read_timestamp(bytes, "Z")?),
        Shape::Interval => Value::Text(times::read_interval(bytes)?),
        Shape::Network => Value::Text(network(bytes)?),
        Shape::Void => Value::Null,
        Shape::Array(_) | Shape::Other => return None,
    })
}

fn network(bytes: &[u8]) -> Option<String> {
    let (&[_family, bits, is_cidr, _length], octets) = bytes.split_first_chunk()?;
    let address =
        <[u8; 4]>::try_from(octets).map(IpAddr::from).or(<[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()?;
    let is_one_host = is_cidr == 0 && usize::from(bits) == octets.len() * 8;
    Some(if is_one_host { address.to_string() } else { format!("{address}/{bits}") })
}

/// An array as JSON, of at most about `room` bytes.
fn array(element: &Shape, mut bytes: &[u8], room: usize) -> Result<String, Unreadable> {
    let mut number = || bytes.try_get_u32().map(|number| number as usize).map_err(|_| Unreadable::OutOfRange);
    let (dimensions, _flags, _element_type) = (number()?, number()?, number()?);
    if !(1..=MOST_DIMENSIONS).contains(&dimensions) {
        return if dimensions == 0 { Ok("[]".into()) } else { Err(Unreadable::OutOfRange) };
    }
    // Each length is followed by the first index, for which JSON has no place.
    let lengths = (0..dimensions).map(|_| number().and_then(|length| number().map(|_| length)));
    let lengths = lengths.collect::<Result<Vec<_>, _>>()?;
    let mut writer = ArrayWriter { element, bytes, room, json: String::new() };
    writer.write(&lengths)?;
    Ok(writer.json)
}

struct ArrayWriter<'a> {
    element: &'a Shape,
    bytes: &'a [u8],
    room: usize,
    json: String,
}

impl ArrayWriter<'_> {
    fn write(&mut self, lengths: &[usize]) -> Result<(), Unreadable> {
        let Some((&length, inner)) = lengths.split_first() else { return self.write_element() };
        self.json.push('[');
        for index in 0..length {
            self.json.extend((index > 0).then_some(','));
            self.write(inner)?;
            if self.json.len() > self.room {
                return Err(Unreadable::TooLarge);
            }
        }
        self.json.push(']');
        Ok(())
    }

    fn write_element(&mut self) -> Result<(), Unreadable> {
        let length = self.bytes.try_get_i32().map_err(|_| Unreadable::OutOfRange)?;
        let bytes = usize::try_from(length).ok().map(|length| self.bytes.split_off(..length));
        let bytes = bytes.map(|bytes| bytes.ok_or(Unreadable::OutOfRange)).transpose()?;
        let mut room = self.room.saturating_sub(self.json.len());
        self.json += &match read(self.element, bytes, &mut room)? {
            Value::Json(json) => json,
            Value::Null => "null".into(),
            Value::Boolean(value) => value.to_string(),
            Value::Integer(value) => value.to_string(),
            Value::Float(value) if value.is_finite() => Json::from(value).to_string(),
            Value::Float(value) => Json::from(numeric::written_float(value)).to_string(),
            Value::Text(text) => Json::from(text).to_string(),
            Value::Bytes(bytes) => Json::from(format!("\\x{}", hex::encode(bytes))).to_string(),
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::{Shape::*, numeric, read};

    /// Fields are 2, 4 or 8 bytes wide, and go wrong at their ends.
    fn cells() -> impl Strategy<Value = Vec<u8>> {
        let word = prop_oneof![select(vec![0, 1, 2, 4, 8, i32::MAX, i32::MIN, -1]), any::<i32>()];
        prop::collection::vec(word, 0..12).prop_map(|words| words.into_iter().flat_map(i32::to_be_bytes).collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cell_of_any_bytes_is_refused_or_takes_room(bytes in cells()) {
            let numbers = [Boolean, Integer(2), Integer(4), Integer(8), Oid, Float4, Float8, Numeric];
            let others = [Text, Jsonb, Uuid, Date, Time, Timestamp, TimestampTz, Interval, Network];
            for shape in numbers.into_iter().chain(others).flat_map(|shape| [Array(Box::new(shape.clone())), shape]) {
                let mut room = 4096;
                prop_assert!(read(&shape, Some(&bytes), &mut room).is_err() || room < 4096);
            }
        }

        #[test]
        fn a_decimal_is_read_as_it_was_written(text in "-?(0|[1-9][0-9]{0,20})(\\.[0-9]{1,20})?") {
            prop_assert_eq!(numeric::read(&numeric::write(&text).unwrap()), Some(text));
        }
    }
}
