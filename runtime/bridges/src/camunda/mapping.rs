//! From a response or an event to process variables, by a result variable and a result expression.

use serde_json::{Map, Value};
use wharfie_feel::Expression;
use wharfie_model::quoted;

/// Bytes in the variables of one command, as Camunda's own runtime allows.
const VARIABLES_BYTES: usize = 1536 << 10;
/// Camunda's connectors run an object that has this key as a function.
const FUNCTION_MARKER: &str = "camunda.function.type";

pub(super) type Variables = Map<String, Value>;

pub(super) struct Mapping {
    pub variable: Option<String>,
    pub expression: Option<Expression>,
}

/// Why there are no variables.
pub(super) enum Unmapped {
    Unevaluated(String),
    /// The value is not one that can be sent.
    Unfit(String),
}

impl Mapping {
    /// The expression's entries win over the variable. With neither there are none.
    pub fn apply(&self, response: &Value) -> Result<Variables, Unmapped> {
        let mut variables = Variables::from_iter(self.variable.clone().map(|name| (name, response.clone())));
        if let Some(expression) = &self.expression {
            let value = expression.evaluate(&scope_of(response.clone()));
            let value =
                value.map_err(|error| Unmapped::Unevaluated(format!("the result expression failed: {error}")))?;
            variables.extend(object_from("the result expression", value).map_err(Unmapped::Unfit)?);
        }
        check_size(&variables).map_err(Unmapped::Unfit)?;
        Ok(variables)
    }
}

/// The names that an expression sees: each of the response's own, and `response`.
pub(super) fn scope_of(response: Value) -> Value {
    let mut scope = response.as_object().cloned().unwrap_or_default();
    scope.insert("response".into(), response);
    scope.into()
}

/// The entries of the `value` that the expression `what` gave.
pub(super) fn object_from(what: &str, value: Value) -> Result<Variables, String> {
    let json = value.to_string();
    match value {
        Value::Null => Ok(Variables::new()),
        _ if json.contains(FUNCTION_MARKER) => Err(format!(
            "{what} gave a value that holds \"{FUNCTION_MARKER}\", which is not allowed; leave that part out"
        )),
        Value::Object(entries) => Ok(entries),
        _ => Err(format!("{what} gave {}, which is no object; write it like ={{name: value}}", quoted(&json))),
    }
}

pub(super) fn check_size(variables: &Variables) -> Result<(), String> {
    let size = serde_json::to_vec(variables).map_or(0, |json| json.len());
    wharfie_model::limits::check_size("the set of variables", size, VARIABLES_BYTES).map_err(|fault| fault.to_string())
}
