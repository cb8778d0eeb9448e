//! The subset of Camunda's FEEL that connectors use.
//!
//! Expressions are untrusted programs: an evaluation does no I/O, reads no clock, and is bounded in time and memory.
//! What FEEL answers with null is null here too; what lies outside the subset is an error that names it.
//!
//! ```
//! use serde_json::json;
//!
//! let expression = wharfie_feel::Expression::parse("={ids: orders[total > 10].id}")?;
//! let variables = json!({"orders": [{"id": "a", "total": 5}, {"id": "b", "total": 19.5}]});
//! assert_eq!(expression.evaluate(&variables)?, json!({"ids": ["b"]}));
//! # Ok::<(), wharfie_feel::Error>(())
//! ```

mod error;
mod evaluate;
mod functions;
mod json;
mod limits;
mod operators;
mod parse;
mod pattern;
mod syntax;
mod temporal;
mod value;

use std::sync::Arc;

pub use error::Error;

/// An expression that has been read and checked. It is cheap to clone, and may be evaluated any number of times.
#[derive(Clone)]
pub struct Expression {
    source: Arc<str>,
    root: Arc<syntax::Node>,
}

impl Expression {
    /// Reads `text`, whose leading `=` is optional.
    ///
    /// Fails on bad syntax, and on a function or construct outside the subset, even in a branch that would not run.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let root = parse::parse(text).map_err(|problem| problem.locate(text))?;
        Ok(Self { source: text.into(), root: Arc::new(root) })
    }

    /// Evaluates the expression with the keys of `variables` in scope. Anything but an object gives no variables.
    ///
    /// Dates, times and durations come out as ISO 8601 text.
    pub fn evaluate(&self, variables: &serde_json::Value) -> Result<serde_json::Value, Error> {
        let value = evaluate::evaluate(&self.root, variables).map_err(|problem| problem.locate(&self.source))?;
        Ok(json::write(&value))
    }

    /// The text that was parsed.
    pub fn as_str(&self) -> &str {
        &self.source
    }
}

impl std::str::FromStr for Expression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Expression {}

impl std::fmt::Debug for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Expression").field(&self.source).finish()
    }
}
