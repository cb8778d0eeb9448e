//! JSON merge patches, as RFC 7396 has them: objects are merged, and `null` removes.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use wharfie_model::BadInput;

pub fn patched<T: Serialize + DeserializeOwned>(before: &T, patch: Map<String, Value>) -> Result<T, BadInput> {
    let mut whole = serde_json::to_value(before).map_err(|error| BadInput::Invalid(error.to_string()))?;
    merge(&mut whole, Value::Object(patch));
    serde_path_to_error::deserialize(whole)
        .map_err(|error| BadInput::Invalid(format!("field `{}`: {}", error.path(), error.inner())))
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(changes) = patch else { return *target = patch };
    let mut fields = if let Value::Object(fields) = target.take() { fields } else { Map::new() };
    for (key, change) in changes {
        match change {
            Value::Null => _ = fields.remove(&key),
            change => merge(fields.entry(key).or_insert(Value::Null), change),
        }
    }
    *target = Value::Object(fields);
}
