//! Functions on numbers, and on lists of them.

use rust_decimal::{Decimal, MathematicalOps, RoundingStrategy as Rounding};

use super::{Arguments, Function, function};
use crate::error::{Fault, OrNull, Outcome};
use crate::json::decimal;
use crate::value::{Value, too_wide};

pub const ALL: &[Function] = &[
    function("number(from, grouping separator?, decimal separator?)", number),
    function("decimal(n, scale)", |a| round(a, Rounding::MidpointNearestEven)),
    function("floor(n, scale?)", |a| round(a, Rounding::ToNegativeInfinity)),
    function("ceiling(n, scale?)", |a| round(a, Rounding::ToPositiveInfinity)),
    function("round up(n, scale?)", |a| round(a, Rounding::AwayFromZero)),
    function("round down(n, scale?)", |a| round(a, Rounding::ToZero)),
    function("round half up(n, scale?)", |a| round(a, Rounding::MidpointAwayFromZero)),
    function("round half down(n, scale?)", |a| round(a, Rounding::MidpointTowardZero)),
    function("abs(n)", |a| match a.value(0) {
        Value::Temporal(duration) => Ok(duration.scale(|length| Some(length.abs())).into()),
        value => Ok(value.number()?.abs().into()),
    }),
    function("modulo(dividend, divisor)", |a| {
        let divisor = a.number(1)?;
        let rest = a.number(0)?.checked_rem(divisor).or_null()?;
        let signs_differ = !rest.is_zero() && rest.is_sign_negative() != divisor.is_sign_negative();
        Ok(if signs_differ { rest + divisor } else { rest }.into())
    }),
    function("odd(number)", |a| Ok((a.number(0)?.abs().checked_rem(Decimal::TWO) == Some(Decimal::ONE)).into())),
    function("even(number)", |a| Ok((a.number(0)?.checked_rem(Decimal::TWO) == Some(Decimal::ZERO)).into())),
    function("sqrt(number)", |a| through_float(a, f64::sqrt)),
    function("log(number)", |a| through_float(a, f64::ln)),
    function("exp(number)", |a| through_float(a, f64::exp)),
    function("sum(list...)", |a| Ok(sum(&numbers(a)?)?.into())),
    function("mean(list...)", |a| Ok(mean(&numbers(a)?)?.into())),
    function("product(list...)", |a| {
        Ok(numbers(a)?.into_iter().try_fold(Decimal::ONE, Decimal::checked_mul).ok_or_else(too_wide)?.into())
    }),
    function("median(list...)", |a| {
        let mut numbers = numbers(a)?;
        a.budget.spend(4 * numbers.len())?;
        numbers.sort_unstable();
        Ok(mean(&numbers[(numbers.len() - 1) / 2..=numbers.len() / 2])?.into())
    }),
];

fn number(a: &Arguments) -> Outcome<Value> {
    let mut text = a.text(0)?.to_owned();
    for (place, stands_for) in [(1, ""), (2, ".")] {
        if !a.value(place).is_null() {
            let separator = Some(a.text(place)?).filter(|separator| [" ", ",", "."].contains(separator));
            text = text.replace(separator.or_null()?, stands_for);
        }
    }
    if !text.ends_with(|c: char| c.is_ascii_digit()) || text.parse::<f64>().is_err() {
        return Err(Fault::Null);
    }

    Ok(decimal(&text).ok_or_else(too_wide)?.into())
}

fn round(a: &Arguments, rounding: Rounding) -> Outcome<Value> {
    let (number, scale) = (a.number(0)?, a.optional(1, Arguments::integer)?.unwrap_or(0));
    if let Ok(places) = u32::try_from(scale) {
        return Ok(number.round_dp_with_strategy(places, rounding).into());
    }
    let unit = Decimal::TEN.checked_powu(scale.unsigned_abs().min(64)).ok_or_else(too_wide)?;
    let rounded =
        number.checked_div(unit).and_then(|units| units.round_dp_with_strategy(0, rounding).checked_mul(unit));
    Ok(rounded.ok_or_else(too_wide)?.into())
}

/// Camunda too computes these in binary floating point.
fn through_float(a: &Arguments, compute: fn(f64) -> f64) -> Outcome<Value> {
    a.budget.spend(8)?;
    let result = compute(f64::try_from(a.number(0)?).or_null()?);
    if result.is_nan() || result == f64::NEG_INFINITY {
        return Err(Fault::Null);
    }
    Ok(Decimal::try_from(result).map_err(|_| too_wide())?.into())
}

/// At least one number.
fn numbers(a: &Arguments) -> Outcome<Vec<Decimal>> {
    Some(a.items()?).filter(|items| !items.is_empty()).or_null()?.into_iter().map(Value::number).collect()
}

fn sum(numbers: &[Decimal]) -> Outcome<Decimal> {
    numbers.iter().copied().try_fold(Decimal::ZERO, Decimal::checked_add).ok_or_else(too_wide)
}

fn mean(numbers: &[Decimal]) -> Outcome<Decimal> {
    sum(numbers)?.checked_div(numbers.len().into()).or_null()
}
