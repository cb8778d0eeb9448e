//! Functions on any value: logic, absence, assertions and conversions.

use super::{Arguments, Function, function};
use crate::error::{Fault, OrNull, Outcome};
use crate::json;
use crate::value::Value;

/// JSON can grow this much when it is read (`[[],[]]`) or written (`\u0000`).
const JSON_GROWTH: usize = 6;

pub const ALL: &[Function] = &[
    function("not(negand)", |a| Ok(a.value(0).truth().map(|truth| !truth).into())),
    function("is defined(value)", |a| Ok((!a.value(0).is_null()).into())),
    function("get or else(value, default)", |a| Ok(a.value(usize::from(a.value(0).is_null())).clone())),
    function("assert(value, condition, cause?)", assert),
    function("string(from)", |a| match a.value(0) {
        text @ (Value::Null | Value::Text(_)) => Ok(text.clone()),
        value => Ok(describe(written(a, value)?).into()),
    }),
    function("to json(value)", |a| Ok(json::write(written(a, a.value(0))?).to_string().into())),
    function("from json(json)", |a| {
        let text = a.text(0)?;
        a.budget.spend_bytes(text.len() * JSON_GROWTH)?;
        a.budget.spend(2 * text.bytes().filter(|byte| b"{[,".contains(byte)).count())?;
        json::read(&serde_json::from_str(text).or_null()?)
    }),
];

/// Pays for writing `value` out.
fn written<'v>(a: &Arguments, value: &'v Value) -> Outcome<&'v Value> {
    a.budget.spend_bytes(value.size() * JSON_GROWTH).map(|()| value)
}

fn assert(a: &Arguments) -> Outcome<Value> {
    if a.value(1).truth() == Some(true) {
        return Ok(a.value(0).clone());
    }
    let cause = a.value(2).text().map_or("the condition is not fulfilled", |cause| cause);
    let cause: String = cause.chars().take(1000).map(|c| if c.is_control() { ' ' } else { c }).collect();
    Err(Fault::Stop(format!("assertion failed: {cause}")))
}

/// A value as Camunda's `string` shows it.
fn describe(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(_) | Value::Wide(_) => json::write(value).to_string(),
        Value::Number(number) => number.normalize().to_string(),
        Value::Text(text) => format!("\"{text}\""),
        Value::Temporal(temporal) => temporal.to_string(),
        Value::List(items) => format!("[{}]", items.iter().map(describe).collect::<Vec<_>>().join(", ")),
        Value::Context(entries) => {
            let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key}:{}", describe(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
    }
}
