//! Values to and from JSON.

use rust_decimal::Decimal;
use serde_json::Value as Json;

use crate::error::Outcome;
use crate::limits::admit;
use crate::value::{Entries, Value};

/// Gives up as soon as the value passes the limits.
pub fn read(json: &Json) -> Outcome<Value> {
    read_within(json, 0, 0)
}

fn read_within(json: &Json, mut size: usize, depth: usize) -> Outcome<Value> {
    admit(size + json.as_str().map_or(0, str::len), depth)?;
    let mut child = |json, key_bytes: usize| {
        size += key_bytes;
        read_within(json, size, depth + 1).inspect(|value| size += value.size())
    };
    Ok(match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => (*truth).into(),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => decimal(&number.to_string()).map_or_else(|| Value::Wide(number.clone()), Value::Number),
        },
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(|item| child(item, 0)).collect::<Outcome<_>>()?,
        Json::Object(entries) => {
            let entries = entries.iter().map(|(key, value)| Ok((key.as_str().into(), child(value, key.len())?)));
            entries.collect::<Outcome<Entries>>()?.into()
        }
    })
}

/// Reads a number such as `-1.5` or `2e3`.
pub fn decimal(text: &str) -> Option<Decimal> {
    // The decimal parser recurses on each digit.
    if text.len() > 64 {
        return None;
    }
    if text.contains(['e', 'E']) { Decimal::from_scientific(text).ok() } else { text.parse().ok() }
}

pub fn write(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(truth) => Json::Bool(*truth),
        Value::Number(number) => write_number(*number),
        Value::Wide(number) => Json::Number(number.clone()),
        Value::Text(text) => Json::String(text.to_string()),
        Value::Temporal(temporal) => Json::String(temporal.to_string()),
        Value::List(items) => items.iter().map(write).collect(),
        Value::Context(entries) => entries.iter().map(|(key, value)| (key.to_string(), write(value))).collect(),
    }
}

fn write_number(number: Decimal) -> Json {
    let digits = number.normalize().to_string();
    // The standard library finds the nearest float; serde_json's own parser may miss it by a bit.
    let whole = digits.parse::<i64>().map(Json::from).or_else(|_| digits.parse::<u64>().map(Json::from));
    whole.unwrap_or_else(|_| digits.parse::<f64>().map_or(Json::Null, Json::from))
}
