//! JSON Schemas that manifests give for payloads and for connections' config.

use std::{fmt, sync::Arc};

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::{BadInput, cut, quoted};

const VIOLATIONS_SHOWN: usize = 100;
const VIOLATION_BYTES: usize = 300;

/// A compiled schema. It refers to no other document, and its patterns run in linear time.
#[derive(Clone)]
pub struct Schema(Arc<(Value, Validator)>);

impl Schema {
    /// Compiles a schema, of draft 2020-12 unless it names another.
    pub fn new(source: Value) -> Result<Self, BadInput> {
        let options = jsonschema::options().with_pattern_options(PatternOptions::regex()).should_validate_formats(true);
        let validator = options.build(&source).map_err(|error| {
            BadInput::Invalid(format!("this is no JSON Schema: at {}, {error}", quoted(error.instance_path().as_str())))
        })?;
        Ok(Self(Arc::new((source, validator))))
    }

    /// The schema as it was given.
    pub fn source(&self) -> &Value {
        &self.0.0
    }

    /// Refuses a `value` that breaks the schema, with all its violations. `what` names it in the
    /// message. The values themselves are left out, since they may be secret.
    pub fn check(&self, what: &str, value: &Value) -> Result<(), BadInput> {
        let violations = self.0.1.iter_errors(value).map(|error| match error.instance_path().as_str() {
            "" => cut(error.masked_with("it").to_string(), VIOLATION_BYTES),
            field => cut(error.masked_with(quoted(field)).to_string(), VIOLATION_BYTES),
        });
        let mut shown = Vec::from_iter(violations.take(VIOLATIONS_SHOWN + 1));
        if let Some(last) = shown.get_mut(VIOLATIONS_SHOWN) {
            *last = "and more".into();
        }
        if shown.is_empty() {
            return Ok(());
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
