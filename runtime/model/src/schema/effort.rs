//! Whether a value's violations can be listed in good time.
//!
//! The validator tells quickly whether a value fits. To say why not, it follows every way through the
//! schema afresh, and `$ref`s that branch can make those ways exponentially many.

use jsonschema::{Draft, Registry, uri};
use serde_json::Value;

/// How many times a subschema may be applied: this many, and so many more for each part of the value.
const FREE_STEPS: usize = 50_000;
const STEPS_PER_PART: usize = 16;
/// Past this the schema goes round in a circle, since no value nests as deep.
const MOST_DEPTH: usize = 1_000;
const BASE: &str = "json-schema:///";

/// Walks `schema` and `value` together, and gives up at the limit. Where in doubt it counts too much.
pub(super) fn is_bearable(schema: &Value, draft: Draft, value: &Value) -> bool {
    let walk = || {
        let registry = Registry::new().draft(draft).add(BASE, schema).ok()?.prepare().ok()?;
        let root = registry.resolver(uri::from_str(BASE).ok()?).in_subresource(draft.create_resource_ref(schema));
        let mut steps = FREE_STEPS + STEPS_PER_PART * parts(value);
        let mut open = vec![(schema, root.ok()?, value, MOST_DEPTH)];
        while let Some((schema, resolver, value, depth)) = open.pop() {
            let depth = depth.checked_sub(1)?;
            for (keyword, argument) in schema.as_object().into_iter().flatten() {
                let target = match (&**keyword, argument.as_str()) {
                    ("$ref", Some(reference)) => Some(resolver.lookup(reference)),
                    ("$dynamicRef", Some(reference)) => Some(resolver.lookup_dynamic_ref(reference)),
                    ("$recursiveRef", Some(_)) => Some(resolver.lookup_recursive_ref()),
                    _ => None,
                };
                if let Some(target) = target {
                    let (target, resolver, _) = target.ok()?.into_inner();
                    steps = steps.checked_sub(1)?;
                    open.push((target, resolver, value, depth));
                }
                for (inner, part) in applications(schema, keyword, argument, value) {
                    steps = steps.checked_sub(1)?;
                    open.push((inner, resolver.in_subresource(draft.create_resource_ref(inner)).ok()?, part, depth));
                }
            }
        }
        Some(())
    };
    walk().is_some()
}

/// The subschemas that one `keyword` of `schema` may report on, each with its part of `value`.
fn applications<'a>(
    schema: &'a Value,
    keyword: &str,
    argument: &'a Value,
    value: &'a Value,
) -> Box<dyn Iterator<Item = (&'a Value, &'a Value)> + 'a> {
    let members = |of: &'a Value| of.as_object().into_iter().flatten();
    let elements = |of: &'a Value| of.as_array().into_iter().flatten();
    match keyword {
        "allOf" | "anyOf" | "oneOf" => Box::new(elements(argument).map(move |inner| (inner, value))),
        "then" | "else" => Box::new([(argument, value)].into_iter()),
        "dependentSchemas" | "dependencies" => Box::new(members(argument).map(move |(_, inner)| (inner, value))),
        "properties" => Box::new(members(argument).filter_map(move |(name, inner)| Some((inner, value.get(name)?)))),
        "patternProperties" => {
            Box::new(members(argument).flat_map(move |(_, inner)| members(value).map(move |(_, part)| (inner, part))))
        }
        "additionalProperties" | "unevaluatedProperties" => {
            let others = members(value).filter(move |(name, _)| schema["properties"].get(name).is_none());
            Box::new(others.map(move |(_, part)| (argument, part)))
        }
        "propertyNames" => Box::new(members(value).map(move |_| (argument, &Value::Null))),
        "prefixItems" | "items" if argument.is_array() => Box::new(elements(argument).zip(elements(value))),
        "items" | "additionalItems" | "unevaluatedItems" | "contains" => {
            Box::new(elements(value).map(move |part| (argument, part)))
        }
        _ => Box::new(std::iter::empty()),
    }
}

fn parts(value: &Value) -> usize {
    1 + match value {
        Value::Array(elements) => elements.iter().map(parts).sum(),
        Value::Object(members) => members.values().map(parts).sum(),
        _ => 0,
    }
}
