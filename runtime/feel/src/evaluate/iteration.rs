//! Whatever evaluates one expression for many items: loops, quantifiers, filters and sorting.

use super::{Binding, Evaluator};
use crate::error::{Fault, OrNull, Outcome};
use crate::operators::{and, or};
use crate::syntax::{Loop, Name, Node, Purpose, Source};
use crate::value::{Value, offset};

impl<'a> Evaluator<'a> {
    pub(super) fn iterate(&mut self, iteration: &'a Loop) -> Outcome<Value> {
        let mut results = Vec::new();
        self.visit(iteration, &iteration.sources, &mut results)?;
        let truths = results.iter().map(Value::truth);
        Ok(match iteration.purpose {
            Purpose::Collect { .. } => results.into(),
            Purpose::Some => truths.fold(Some(false), or).into(),
            Purpose::Every => truths.fold(Some(true), and).into(),
        })
    }

    /// Evaluates the body for each combination of `sources`, until a quantifier has its answer.
    fn visit(&mut self, iteration: &'a Loop, sources: &'a [Source], results: &mut Vec<Value>) -> Outcome<()> {
        let Some((source, rest)) = sources.split_first() else {
            if iteration.purpose == (Purpose::Collect { partial: true }) {
                self.budget.spend(results.len())?;
                self.scope.push(Binding::Named("partial", results.clone().into()));
            }
            results.push(self.value(&iteration.body)?);
            return Ok(());
        };
        let Value::List(items) = self.items(source)? else { return Err(Fault::Null) };
        let bindings = self.scope.len();
        for item in items.iter() {
            self.budget.spend(1)?;
            self.scope.push(Binding::Named(&source.name, item.clone()));
            self.visit(iteration, rest, results)?;
            self.scope.truncate(bindings);
            let last = results.last().and_then(Value::truth);
            if matches!((iteration.purpose, last), (Purpose::Some, Some(true)) | (Purpose::Every, Some(false))) {
                break;
            }
        }
        Ok(())
    }

    fn items(&mut self, source: &'a Source) -> Outcome<Value> {
        let items = self.value(&source.items)?;
        let Some(end) = &source.end else { return Ok(items) };
        let (start, end) = (items.integer()?, self.value(end)?.integer()?);
        self.budget.spend(usize::try_from(start.abs_diff(end)).unwrap_or(usize::MAX))?;
        Ok(if start <= end {
            (start..=end).map(Value::from).collect()
        } else {
            (end..=start).rev().map(Value::from).collect()
        })
    }

    /// `list[filter]`: one item if the filter is a number, or else those for which it holds.
    pub(super) fn filter(&mut self, list: &Value, filter: &'a Node) -> Outcome<Value> {
        let Value::List(items) = list else { return Err(Fault::Null) };
        let mut verdict = |item: Value| {
            self.scope.push(Binding::Item(item));
            self.value(filter).inspect(|_| drop(self.scope.pop()))
        };
        let mut first = Some(verdict(items.first().cloned().into())?);
        if let Some(position @ Value::Number(_)) = &first {
            return Ok(items[offset(position.integer()?, items.len()).or_null()?].clone());
        }
        let mut kept = Vec::new();
        for item in items.iter() {
            if first.take().map_or_else(|| verdict(item.clone()), Ok)?.truth() == Some(true) {
                kept.push(item.clone());
            }
        }
        Ok(kept.into())
    }

    pub(super) fn sort(&mut self, list: &'a Node, [a, b]: &'a [Name; 2], precedes: &'a Node) -> Outcome<Value> {
        let Value::List(items) = self.value(list)? else { return Err(Fault::Null) };
        let bindings = self.scope.len();
        let sorted = merge_sort(&items, &mut |first, second| {
            self.scope.truncate(bindings);
            self.scope.extend([Binding::Named(a, first.clone()), Binding::Named(b, second.clone())]);
            self.value(precedes)?.truth().or_null()
        });
        Ok(sorted?.into())
    }
}

/// A stable sort. The standard one may panic on an order that is not total, and cannot be stopped half-way.
fn merge_sort(items: &[Value], precedes: &mut impl FnMut(&Value, &Value) -> Outcome<bool>) -> Outcome<Vec<Value>> {
    if items.len() < 2 {
        return Ok(items.to_vec());
    }
    let (left, right) = items.split_at(items.len() / 2);
    let mut left = merge_sort(left, precedes)?.into_iter().peekable();
    let mut right = merge_sort(right, precedes)?.into_iter().peekable();
    let mut merged = Vec::with_capacity(items.len());
    while let (Some(a), Some(b)) = (left.peek(), right.peek()) {
        merged.extend(if precedes(b, a)? { right.next() } else { left.next() });
    }
    merged.extend(left.chain(right));
    Ok(merged)
}
