//! Parses and evaluates any text. libFuzzer reports a panic, and a run that passes its time or memory limit.

#![no_main]

use std::sync::LazyLock;

use serde_json::Value;
use wharfie_feel::Expression;

static VARIABLES: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../tests/variables.json")).expect("the variables are JSON"));

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(expression) = Expression::parse(text) {
        _ = expression.evaluate(&VARIABLES);
    }
});
