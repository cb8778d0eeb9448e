//! The functions of an `errorExpression`. Unlike the others, they fail on an argument of the wrong type.

use jiff::SignedDuration;
use rust_decimal::Decimal;

use super::{Arguments, Function, function};
use crate::error::{Fault, OrNull, Outcome};
use crate::operators::power;
use crate::temporal::Temporal;
use crate::value::{Entries, Value};

const DURATION: &str = "days and time duration";

pub const ALL: &[Function] = &[
    function("bpmnError(errorCode, errorMessage?, variables?)", |a| {
        verdict(a, "bpmnError", [("string", None), ("string", None), ("context", None)])
    }),
    function("jobError(errorMessage, variables?, retries?, retryBackoff?)", |a| {
        let (variables, retries) = (("context", Some(Entries::new().into())), ("number", Some(0_i64.into())));
        verdict(a, "jobError", [("string", None), variables, retries, (DURATION, Some(millis(0)))])
    }),
    function("ignoreError(variables?)", |a| verdict(a, "ignoreError", [("context", None)])),
    function("backoff(attempt, minDelay?, factor?, maxDelay?, jitterFactor?)", backoff),
];

fn millis(millis: i64) -> Value {
    Temporal::Duration(SignedDuration::from_millis(millis)).into()
}

fn typed(a: &Arguments, place: usize, wanted: &str) -> Outcome<Option<Value>> {
    match a.given(place) {
        Some(value) if value.type_name() != wanted => {
            let (signature, found) = (a.function.signature, value.type_name());
            Err(Fault::Stop(format!(
                "argument {} of `{signature}` must be a {wanted}, but its type is {found}",
                place + 1
            )))
        }
        value => Ok(value.cloned()),
    }
}

/// The arguments under their parameters' names. `parameters` gives each one's type and default.
fn verdict<const N: usize>(a: &Arguments, kind: &str, parameters: [(&str, Option<Value>); N]) -> Outcome<Value> {
    a.budget.spend(4 * N)?;
    let mut entries = Entries::from([("errorType".into(), kind.into())]);
    for (place, (name, (wanted, default))) in a.function.parameters().zip(parameters).enumerate() {
        entries.extend(typed(a, place, wanted)?.or(default).map(|value| (name.trim_end_matches('?').into(), value)));
    }
    Ok(entries.into())
}

/// The jitter is checked but not applied, since an expression has no source of chance.
fn backoff(a: &Arguments) -> Outcome<Value> {
    let number = |place, default: Decimal| typed(a, place, "number")?.map_or(Ok(default), |value| value.number());
    let nanos = |place, default| match typed(a, place, DURATION)?.unwrap_or(millis(default)) {
        Value::Temporal(duration) => duration.length().or_null(),
        _ => Err(Fault::Null),
    };
    let (attempt, factor, jitter) =
        (number(0, Decimal::ONE)?, number(2, Decimal::new(16, 1))?, number(4, Decimal::ZERO)?);
    let (min, max) = (nanos(1, 50)?, nanos(3, 5000)?);
    if attempt < Decimal::ONE || factor <= Decimal::ZERO || min > max || jitter < Decimal::ZERO {
        return Err(Fault::Stop(
            "`backoff` needs attempt >= 1, factor > 0, minDelay <= maxDelay and jitterFactor >= 0".into(),
        ));
    }
    let grown = power(a.budget, factor, attempt.trunc() - Decimal::ONE)?.and_then(|growth| growth.checked_mul(min));
    let delay = grown.unwrap_or(if factor > Decimal::ONE { max } else { min }).clamp(min, max);
    Ok(Temporal::Duration(SignedDuration::ZERO).scale(|_| Some(delay)).into())
}
