//! The built-in functions: one table for each kind of value.
//!
//! A function pays for an argument when it asks for it, so what it then does in linear time needs no further charge.

mod connectors;
mod contexts;
mod general;
mod lists;
mod numbers;
mod temporals;
mod texts;

use rust_decimal::Decimal;

use crate::error::{Fault, OrNull, Outcome};
use crate::limits::Budget;
use crate::pattern::Patterns;
use crate::value::{Entries, Value};

type Run = fn(&Arguments) -> Outcome<Value>;

pub struct Function {
    /// Such as `round(n, scale?)`. A `?` marks an optional parameter, and `...` one that repeats.
    pub signature: &'static str,
    pub run: Run,
}

const fn function(signature: &'static str, run: Run) -> Function {
    Function { signature, run }
}

pub fn find(name: &str) -> Option<&'static Function> {
    let tables = [general::ALL, connectors::ALL, texts::ALL, lists::ALL, contexts::ALL, numbers::ALL, temporals::ALL];
    tables
        .into_iter()
        .flatten()
        .find(|function| function.signature.strip_prefix(name).is_some_and(|rest| rest.starts_with('(')))
}

impl Function {
    pub fn parameters(&self) -> impl Iterator<Item = &'static str> {
        self.signature.split(['(', ',', ')']).skip(1).map(str::trim).filter(|parameter| !parameter.is_empty())
    }
}

pub struct Arguments<'a> {
    pub function: &'a Function,
    pub values: &'a [Option<Value>],
    pub budget: &'a Budget,
    pub patterns: &'a Patterns,
}

impl<'a> Arguments<'a> {
    fn given(&self, place: usize) -> Option<&'a Value> {
        self.values.get(place)?.as_ref()
    }

    fn value(&self, place: usize) -> &'a Value {
        self.given(place).unwrap_or(&Value::Null)
    }

    /// Reads an optional argument with `read`, if it was given.
    fn optional<T>(&self, place: usize, read: impl FnOnce(&Self, usize) -> Outcome<T>) -> Outcome<Option<T>> {
        self.given(place).map(|_| read(self, place)).transpose()
    }

    /// A value that will be read to its full depth.
    fn whole(&self, place: usize) -> Outcome<&'a Value> {
        self.budget.spend_bytes(self.value(place).size())?;
        Ok(self.value(place))
    }

    fn text(&self, place: usize) -> Outcome<&'a str> {
        self.value(place).text()?;
        Ok(self.whole(place)?.text()?)
    }

    fn number(&self, place: usize) -> Outcome<Decimal> {
        self.value(place).number()
    }

    fn integer(&self, place: usize) -> Outcome<i64> {
        self.value(place).integer()
    }

    fn count(&self, place: usize) -> Outcome<usize> {
        usize::try_from(self.integer(place)?).or_null()
    }

    fn list(&self, place: usize) -> Outcome<&'a [Value]> {
        let Value::List(items) = self.value(place) else { return Err(Fault::Null) };
        self.budget.spend(items.len())?;
        Ok(items)
    }

    /// The items of a lone list, or else the arguments themselves: `sum([1, 2])` is `sum(1, 2)`.
    fn items(&self) -> Outcome<Vec<&'a Value>> {
        match self.values {
            [Some(Value::List(_))] => Ok(self.list(0)?.iter().collect()),
            values => Ok(values.iter().flatten().collect()),
        }
    }

    fn entries<'v>(&self, context: &'v Value) -> Outcome<&'v Entries> {
        let Value::Context(entries) = context else { return Err(Fault::Null) };
        self.budget.spend(2 * entries.len())?;
        self.budget.spend_bytes(entries.keys().map(|key| key.len()).sum())?;
        Ok(entries)
    }
}
