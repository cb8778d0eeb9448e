//! JSON Schemas that manifests give for payloads and for connections' config.

mod effort;

use std::fmt;

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::{BadInput, cut, quoted, shared::Shared};

const VIOLATIONS_SHOWN: usize = 100;
const VIOLATION_BYTES: usize = 300;

/// A compiled schema. It refers to no other document, and its patterns run in linear time.
#[derive(Clone)]
pub struct Schema(Shared<(Value, Validator)>);

impl Schema {
    /// Compiles a schema, of draft 2020-12 unless it names another.
    pub fn new(source: Value) -> Result<Self, BadInput> {
        let options = jsonschema::options().with_pattern_options(PatternOptions::regex()).should_validate_formats(true);
        let validator = options.build(&source).map_err(|error| {
            BadInput::Invalid(format!("this is no JSON Schema: at {}, {error}", quoted(error.instance_path().as_str())))
        })?;
        Ok(Self(Shared::new((source, validator))))
    }

    /// The schema as it was given.
    pub fn source(&self) -> &Value {
        &self.0.0
    }

    /// Refuses a `value` that breaks the schema, with all its violations. `what` names it in the
    /// message. The values themselves are left out, since they may be secret.
    pub fn check(&self, what: &str, value: &Value) -> Result<(), BadInput> {
        let (source, validator) = &*self.0;
        if validator.is_valid(value) {
            return Ok(());
        } else if !effort::is_bearable(source, validator.draft(), value) {
            return Err(BadInput::Invalid(format!(
                "{what} does not fit its schema, which branches too often to say where; try a smaller part of it"
            )));
        }
        let violations = validator.iter_errors(value).map(|error| match error.instance_path().as_str() {
            "" => cut(error.masked_with("it").to_string(), VIOLATION_BYTES),
            field => cut(error.masked_with(quoted(field)).to_string(), VIOLATION_BYTES),
        });
        let mut shown = Vec::from_iter(violations.take(VIOLATIONS_SHOWN + 1));
        if let Some(last) = shown.get_mut(VIOLATIONS_SHOWN) {
            *last = "and more".into();
        }
        Err(BadInput::Invalid(format!("{what} does not fit its schema: {}", shown.join("; "))))
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    fn refusal(schema: Value, value: &Value) -> String {
        Schema::new(schema).unwrap().check("it", value).unwrap_err().to_string()
    }

    /// Each of its `levels` leads twice to the next.
    fn doubling(keyword: &str, levels: usize) -> Value {
        let next = |level: usize| json!({"$ref": format!("#/$defs/{}", level + 1)});
        let all = (0..levels).map(|level| (level.to_string(), json!({keyword: [next(level), next(level)]})));
        let last = (levels.to_string(), json!({"type": "string"}));
        json!({"$ref": "#/$defs/0", "$defs": Map::from_iter(all.chain([last]))})
    }

    #[test]
    fn a_schema_that_branches_exponentially_still_decides() {
        for keyword in ["allOf", "anyOf", "oneOf"] {
            assert!(refusal(doubling(keyword, 60), &json!(1)).contains("branches too often"), "{keyword}");
        }
        Schema::new(doubling("allOf", 60)).unwrap().check("it", &json!("text")).unwrap();

        let branch = json!({"type": "object", "properties": {"a": {"$ref": "#"}}});
        let deep = (0..60).fold(json!(1), |inner, _| json!({"a": inner}));
        assert!(refusal(json!({"anyOf": [branch, branch]}), &deep).contains("branches too often"));
    }

    #[test]
    fn ordinary_references_and_long_values_have_their_violations_listed() {
        assert!(refusal(doubling("allOf", 3), &json!(1)).contains("not of type"));
        let named = json!({"$id": "https://example.com/s", "items": {"$ref": "#item"}, "$defs": {
            "item": {"$anchor": "item", "$ref": "text"}, "text": {"$id": "text", "type": "string"},
        }});
        let mut long = vec![json!("text"); 30_000];
        long.push(json!(1));
        assert!(refusal(named, &long.into()).contains("/30000"));
    }
}
