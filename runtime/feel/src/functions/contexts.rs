//! Functions on contexts.

use super::{Arguments, Function, function};
use crate::error::{Fault, OrNull, Outcome};
use crate::limits::admit;
use crate::value::{Entries, Value};

pub const ALL: &[Function] = &[
    function("get value(context, key)", |a| Ok(keys(a)?.iter().try_fold(a.value(0), entry)?.clone())),
    function("get entries(context)", |a| {
        let entries = a.entries(a.value(0))?;
        a.budget.spend(4 * entries.len())?;
        Ok(entries
            .iter()
            .map(|(key, value)| [("key", Value::Text(key.clone())), ("value", value.clone())].into())
            .collect())
    }),
    function("context(entries)", |a| {
        let (key, value) = ("key".into(), "value".into());
        a.whole(0)?;
        let entries =
            a.list(0)?.iter().map(|pair| Ok((entry(pair, &key)?.text()?.clone(), entry(pair, &value)?.clone())));
        Ok(entries.collect::<Outcome<Entries>>()?.into())
    }),
    function("context put(context, key, value)", |a| put(a, a.value(0), keys(a)?)),
    function("put(context, key, value)", |a| put(a, a.value(0), keys(a)?)),
    function("context merge(contexts...)", merge),
    function("put all(contexts...)", merge),
];

/// The second argument: one key, or a list of keys that leads into nested contexts.
fn keys<'a>(a: &Arguments<'a>) -> Outcome<&'a [Value]> {
    match a.whole(1)? {
        Value::List(keys) if keys.is_empty() => Err(Fault::Null),
        Value::List(keys) => admit(0, keys.len()).map(|()| keys.as_slice()),
        key => Ok(std::slice::from_ref(key)),
    }
}

fn entry<'v>(context: &'v Value, key: &Value) -> Outcome<&'v Value> {
    let Value::Context(entries) = context else { return Err(Fault::Null) };
    entries.get(key.text()?).or_null()
}

fn put(a: &Arguments, context: &Value, keys: &[Value]) -> Outcome<Value> {
    let Some((key, deeper)) = keys.split_first() else { return Ok(a.value(2).clone()) };
    a.budget.spend(4)?;
    let mut entries = a.entries(context)?.clone();
    let inner = entry(context, key).ok().filter(|inner| matches!(inner, Value::Context(_)));
    entries.insert(key.text()?.clone(), put(a, inner.unwrap_or(&Entries::new().into()), deeper)?);
    Ok(entries.into())
}

fn merge(a: &Arguments) -> Outcome<Value> {
    let mut merged = Entries::new();
    for context in a.items()? {
        merged.extend(a.entries(context)?.iter().map(|(key, value)| (key.clone(), value.clone())));
    }
    Ok(merged.into())
}
