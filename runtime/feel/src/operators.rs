//! Comparison, logic and arithmetic on values. `None` stands for FEEL's null.

use std::cmp::Ordering;

use rust_decimal::{Decimal, MathematicalOps};

use crate::error::{Fault, OrNull, Outcome};
use crate::limits::Budget;
use crate::syntax::{Arithmetic, Comparison};
use crate::value::{Value, too_wide};

/// What a fractional power costs: it sums two series.
const SERIES_STEPS: usize = 500;

pub fn and(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    if a == Some(false) || b == Some(false) { Some(false) } else { a.and(b) }
}

pub fn or(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    if a == Some(true) || b == Some(true) { Some(true) } else { a.and(b) }
}

pub fn compare(budget: &Budget, comparison: Comparison, a: &Value, b: &Value) -> Outcome<Option<bool>> {
    let holds = match comparison {
        Comparison::Equal => return equal(budget, a, b),
        Comparison::NotEqual => return Ok(equal(budget, a, b)?.map(|equal| !equal)),
        Comparison::Less => Ordering::is_lt,
        Comparison::AtMost => Ordering::is_le,
        Comparison::Greater => Ordering::is_gt,
        Comparison::AtLeast => Ordering::is_ge,
    };
    Ok(order(budget, a, b)?.map(holds))
}

pub fn order(budget: &Budget, a: &Value, b: &Value) -> Outcome<Option<Ordering>> {
    budget.spend_bytes(a.size().min(b.size()))?;
    Ok(match (a, b) {
        (Value::Number(_) | Value::Wide(_), Value::Number(_) | Value::Wide(_)) => Some(a.number()?.cmp(&b.number()?)),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::Temporal(a), Value::Temporal(b)) => a.order(*b),
        _ => None,
    })
}

/// Anything can be compared with null; other unlike types give null.
fn equal(budget: &Budget, a: &Value, b: &Value) -> Outcome<Option<bool>> {
    let comparable = a.is_null() || b.is_null() || a.type_name() == b.type_name();
    Ok(comparable.then_some(same(budget, a, b)?))
}

pub fn same(budget: &Budget, a: &Value, b: &Value) -> Outcome<bool> {
    budget.spend_bytes(a.size().min(b.size()))?;
    Ok(a == b)
}

pub fn contains(budget: &Budget, items: &[Value], wanted: &Value) -> Outcome<bool> {
    for item in items {
        if same(budget, item, wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => a == b,
            (Self::Wide(a), Self::Wide(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Temporal(a), Self::Temporal(b)) => a.order(*b) == Some(Ordering::Equal),
            (Self::List(a), Self::List(b)) => ***a == ***b,
            (Self::Context(a), Self::Context(b)) => ***a == ***b,
            _ => false,
        }
    }
}

pub fn arithmetic(budget: &Budget, operator: Arithmetic, a: &Value, b: &Value) -> Outcome<Value> {
    use Arithmetic::{Add, Divide, Multiply, Power, Subtract};
    let temporal = match (a, operator, b) {
        (Value::Text(a), Add, Value::Text(b)) => {
            budget.spend_bytes(a.len() + b.len())?;
            return Ok([&**a, &**b].concat().into());
        }
        (Value::Temporal(a), Add, Value::Temporal(b)) => a.plus(*b),
        (Value::Temporal(a), Subtract, Value::Temporal(b)) => a.minus(*b),
        (Value::Temporal(a), Divide, Value::Temporal(b)) if a.type_name() == b.type_name() => {
            return Ok(a.length().or_null()?.checked_div(b.length().or_null()?).into());
        }
        (Value::Temporal(duration), Multiply, Value::Number(factor))
        | (Value::Number(factor), Multiply, Value::Temporal(duration)) => duration.scale(|n| n.checked_mul(*factor)),
        (Value::Temporal(duration), Divide, Value::Number(divisor)) => duration.scale(|n| n.checked_div(*divisor)),
        _ => {
            let (a, b) = (a.number()?, b.number()?);
            let number = match operator {
                Add => a.checked_add(b),
                Subtract => a.checked_sub(b),
                Multiply => a.checked_mul(b),
                Divide if b.is_zero() => return Err(Fault::Null),
                Divide => a.checked_div(b),
                Power => power(budget, a, b)?,
            };
            return number.map(Value::Number).ok_or_else(too_wide);
        }
    };
    Ok(temporal.into())
}

/// `None` if no decimal holds the result.
pub fn power(budget: &Budget, base: Decimal, exponent: Decimal) -> Outcome<Option<Decimal>> {
    if (base.is_zero() && exponent < Decimal::ZERO) || (base < Decimal::ZERO && !exponent.is_integer()) {
        return Err(Fault::Null);
    }
    budget.spend(if exponent.is_integer() { 32 } else { SERIES_STEPS })?;
    Ok(base.checked_powd(exponent))
}

pub fn negate(value: &Value) -> Outcome<Value> {
    match value {
        Value::Temporal(duration) => Ok(duration.scale(|length| Some(-length)).into()),
        _ => Ok((-value.number()?).into()),
    }
}
