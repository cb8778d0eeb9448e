//! What a handler says of its failure for programs to act on, beside the text that is for people.

pub mod groups;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{BadInput, job::check_label, limits::check_size};

const DETAILS_BYTES: usize = 64 << 10;
/// Well short of what a JSON reader takes, since details are stored and sent inside other values.
const DETAILS_DEPTH: usize = 64;

/// A failure's code and details.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    /// Tells this kind of failure from others.
    pub code: String,
    /// Any JSON.
    pub details: Value,
}

impl Failure {
    /// Checks a `code`, and `details` as JSON text.
    pub fn new(code: String, details: &str) -> Result<Self, BadInput> {
        check_label("the failure's code", &code)?;
        check_size("the JSON of the failure's details", details.len(), DETAILS_BYTES)?;
        let details = serde_json::from_str(details)
            .map_err(|error| BadInput::Invalid(format!("the failure's details are not JSON: {error}")))?;
        if depth(&details) > DETAILS_DEPTH {
            let cause = format!("the failure's details are nested more than {DETAILS_DEPTH} deep; flatten them");
            return Err(BadInput::TooLarge(cause));
        }
        Ok(Self { code, details })
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
