//! Functions on lists. Those that compute with numbers are in `numbers`.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::{Arguments, Function, function};
use crate::error::{Fault, OrNull, Outcome};
use crate::operators::{and, contains, or, order, same};
use crate::value::{Value, offset};

pub const ALL: &[Function] = &[
    function("count(list)", |a| Ok(length(a)?.into())),
    function("is empty(list)", |a| Ok((length(a)? == 0).into())),
    function("list contains(list, element)", |a| Ok(contains(a.budget, a.list(0)?, a.value(1))?.into())),
    function("index of(list, match)", index_of),
    function("min(list...)", |a| extreme(a, Ordering::Less)),
    function("max(list...)", |a| extreme(a, Ordering::Greater)),
    function("all(list...)", all),
    function("and(list...)", all),
    function("any(list...)", any),
    function("or(list...)", any),
    function("sublist(list, start position, length?)", |a| {
        let length = a.optional(2, Arguments::count)?.unwrap_or(usize::MAX);
        let (items, position) = (a.list(0)?, a.integer(1)?);
        let beyond = (position != 0).then_some(if position > 0 { items.len() } else { 0 });
        Ok(items[offset(position, items.len()).or(beyond).or_null()?..].iter().take(length).cloned().collect())
    }),
    function("append(list, items...)", |a| {
        Ok(a.list(0)?.iter().chain(a.values[1..].iter().flatten()).cloned().collect())
    }),
    function("concatenate(lists...)", |a| Ok(concatenate(a)?.into())),
    function("insert before(list, position, newItem)", |a| {
        let items = a.list(0)?;
        let position = a.integer(1)?;
        let (before, after) = items.split_at(offset(position, items.len() + usize::from(position > 0)).or_null()?);
        Ok(before.iter().chain([a.value(2)]).chain(after).cloned().collect())
    }),
    function("remove(list, position)", |a| {
        let mut items = a.list(0)?.to_vec();
        items.remove(offset(a.integer(1)?, items.len()).or_null()?);
        Ok(items.into())
    }),
    function("reverse(list)", |a| Ok(a.list(0)?.iter().rev().cloned().collect())),
    function("flatten(list)", |a| {
        let mut flat = Vec::new();
        flatten(a, a.list(0)?, &mut flat)?;
        Ok(flat.into())
    }),
    function("partition(list, size)", |a| {
        let size = Some(a.count(1)?).filter(|size| *size > 0).or_null()?;
        Ok(a.list(0)?.chunks(size).map(|chunk| chunk.to_vec().into()).collect())
    }),
    function("distinct values(list)", |a| occurring(a, a.list(0)?, 1)),
    function("duplicate values(list)", |a| occurring(a, a.list(0)?, 2)),
    function("union(lists...)", |a| occurring(a, &concatenate(a)?, 1)),
];

fn length(a: &Arguments) -> Outcome<usize> {
    if let Value::List(items) = a.value(0) { Ok(items.len()) } else { Err(Fault::Null) }
}

fn all(a: &Arguments) -> Outcome<Value> {
    Ok(a.items()?.into_iter().map(Value::truth).fold(Some(true), and).into())
}

fn any(a: &Arguments) -> Outcome<Value> {
    Ok(a.items()?.into_iter().map(Value::truth).fold(Some(false), or).into())
}

fn index_of(a: &Arguments) -> Outcome<Value> {
    let mut positions = Vec::<Value>::new();
    for (offset, item) in a.list(0)?.iter().enumerate() {
        if same(a.budget, item, a.value(1))? {
            positions.push((offset + 1).into());
        }
    }
    Ok(positions.into())
}

fn extreme(a: &Arguments, wanted: Ordering) -> Outcome<Value> {
    let items = a.items()?;
    let mut best = *items.first().or_null()?;
    for item in items {
        if order(a.budget, item, best)?.or_null()? == wanted {
            best = item;
        }
    }
    Ok(best.clone())
}

fn concatenate(a: &Arguments) -> Outcome<Vec<Value>> {
    let lists = (0..a.values.len()).map(|place| a.list(place)).collect::<Outcome<Vec<_>>>()?;
    Ok(lists.concat())
}

fn flatten(a: &Arguments, items: &[Value], flat: &mut Vec<Value>) -> Outcome<()> {
    a.budget.spend(items.len())?;
    for item in items {
        match item {
            Value::List(inner) => flatten(a, inner, flat)?,
            _ => flat.push(item.clone()),
        }
    }
    Ok(())
}

/// The values that occur at least `times`, once each, in the order of their first occurrence.
fn occurring(a: &Arguments, items: &[Value], times: usize) -> Outcome<Value> {
    let mut tally: Vec<(&Value, usize)> = Vec::new();
    // Values that are written alike are nearly always equal, so few are compared.
    let mut alike: HashMap<String, Vec<usize>> = HashMap::new();
    'items: for item in items {
        a.budget.spend_bytes(4 * item.size())?;
        let candidates = alike.entry(crate::json::write(item).to_string()).or_default();
        for &candidate in candidates.iter() {
            if same(a.budget, tally[candidate].0, item)? {
                tally[candidate].1 += 1;
                continue 'items;
            }
        }
        candidates.push(tally.len());
        tally.push((item, 1));
    }
    Ok(tally.into_iter().filter(|(_, count)| *count >= times).map(|(item, _)| item.clone()).collect())
}
