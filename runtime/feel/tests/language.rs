//! The language by example, its limits, and random expressions.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use wharfie_feel::Expression;

fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("examples.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(" ==> "))
}

fn variables() -> Value {
    serde_json::from_str(include_str!("variables.json")).expect("the variables are JSON")
}

fn run(text: &str, variables: &Value) -> Result<Value, String> {
    Expression::parse(text).and_then(|expression| expression.evaluate(variables)).map_err(|error| error.to_string())
}

#[test]
fn every_example_gives_its_value_or_its_error() {
    let variables = variables();
    let wrong = Vec::from_iter(examples().filter_map(|(text, expected)| {
        let got = run(text, &variables);
        let right = match expected.strip_prefix('!') {
            Some(part) => got.as_ref().is_err_and(|error| error.contains(part)),
            None => got == Ok(serde_json::from_str(expected).unwrap()),
        };
        (!right).then(|| {
            format!(
                "{text}\n  wanted {expected}\n  got    {}",
                got.map_or_else(|error| error, |value| value.to_string())
            )
        })
    }));
    assert!(examples().count() > 26 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_error_names_its_line_in_text_saved_on_windows() {
    let error = run("\u{feff} ={\r\n  é: 1, // one\r\n  é2: nope(1)\r\n}\r\n", &Value::Null).unwrap_err();
    assert!(error.starts_with("line 3, column 7: "), "{error}");
}

#[test]
fn a_runaway_is_stopped_by_the_limit_that_it_passes() {
    let doubling = |seed: &str, step: &str| format!("for i in 1..200 return if i = 1 then {seed} else {step}");
    let variables = json!({"text": "A".repeat(100_000)});
    for (text, limit) in [
        ("1 + ".repeat(20_000) + "1", "longer than 64 KiB"),
        ("[".repeat(10_000), "nested over 64"),
        ("-".repeat(10_000), "nested over 64"),
        (format!("for {} a in b return 1", "a in b, ".repeat(1000)), "nested over 64"),
        ("for i in 1..9000000000000000000 return i".into(), "steps"),
        ("some a in 1..9999, b in 1..9999 satisfies false".into(), "steps"),
        (doubling("text", "partial[-1] + partial[-1]"), "larger than 16 MiB"),
        (doubling("[]", "[partial[-1], partial[-1]]"), "larger than 16 MiB"),
        (doubling("[]", "[partial[-1]]"), "nested over 128"),
        ("string join(for i in 1..9999 return \"\", text)".into(), "steps"),
        ("replace(text, \"A\", text)".into(), "steps"),
        ("matches(text, \"(A{1000}){1000}\")".into(), "size limit"),
        ("matches(text, \".{900}B\")".into(), "steps"),
        ("extract(text, \".*[^A-Z]|[A-Z]\")".into(), "steps"),
        ("for i in 1..9999 return matches(\"\", string(i))".into(), "steps"),
    ] {
        let error = run(&text, &variables).expect_err(limit);
        assert!(error.contains(limit), "{text:.80}: {error}");
    }
}

#[test]
fn long_expressions_and_large_inputs_are_within_the_limits() {
    let items = Vec::from_iter((0..20_000).map(|id| json!({"id": id, "name": format!("item {id}")})));
    let variables = json!({"body": {"items": items, "file": "x".repeat(20 << 20), "csv": "ab , ".repeat(20_000)}});
    for (text, expected) in [
        ("1 + ".repeat(10_000) + "1", 10_001),
        ("if false then 0 else ".repeat(1000) + "1", 1),
        ("count(body.items[id >= 10000 and starts with(name, \"item\")])".into(), 10_000),
        ("count(distinct values(body.items.name))".into(), 20_000),
        ("count(split(body.csv, \"\\s*,\\s*\"))".into(), 20_001),
    ] {
        assert_eq!(run(&text, &variables), Ok(json!(expected)), "{text:.80}");
    }
}

#[test]
fn the_deepest_expressions_fit_a_small_stack() {
    let deepest = || {
        for (open, close) in [("abs(", ")"), ("{a: ", "}.a"), ("[1][", "]"), ("if true then ", " else 0")] {
            assert_eq!(run(&format!("{}1{}", open.repeat(62), close.repeat(62)), &Value::Null), Ok(json!(1)));
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(deepest).unwrap().join().unwrap();
}

/// Well-formed expressions that put awkward values into operators and functions.
fn expressions() -> impl Strategy<Value = String> {
    let operands = r#"0;-1;2;0.5;79228162514264337593543950335;0.0000000000000000000000000001;-9223372036854775808;huge;null;true;"";"é😀";"(a|)*";"$9";[];{};body;body.items;body.tags;item;@"9999-12-31";@"2024-01-01T00:00:00-23:59";@"-P19998Y";@"PT175307616H";@"23:59:59""#;
    let calls =
        ["substring", "sublist", "insert before", "remove", "partition", "replace", "split", "number", "decimal"];
    let more = ["modulo", "exp", "date", "time", "date and time", "backoff", "context put", "median", "abs", "string"];
    let functions = [&calls[..], &more].concat();
    let operators = ["+", "-", "*", "/", "**", "=", "<", "and", "or", "in"];
    prop::sample::select(Vec::from_iter(operands.split(';').map(String::from))).prop_recursive(3, 16, 3, move |inner| {
        prop_oneof![
            (inner.clone(), prop::sample::select(operators.to_vec()), inner.clone())
                .prop_map(|(a, op, b)| format!("({a} {op} {b})")),
            (inner.clone(), inner.clone()).prop_map(|(list, filter)| format!("{list}[{filter}]")),
            (prop::sample::select(functions.clone()), prop::collection::vec(inner, 1..4))
                .prop_map(|(name, arguments)| format!("{name}({})", arguments.join(", "))),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_expression_ends_the_same_way_each_time(text in expressions()) {
        let variables = variables();
        prop_assert_eq!(run(&text, &variables), run(&text, &variables));
    }

    #[test]
    fn a_damaged_example_gives_a_value_or_an_error_with_a_place(
        example in prop::sample::select(Vec::from_iter(examples())),
        place in any::<prop::sample::Index>(),
        removed in 0..4_usize,
        inserted in "[ -~é\n]{0,3}",
    ) {
        let mut text = Vec::from_iter(example.0.chars());
        let start = place.index(text.len());
        text.splice(start..text.len().min(start + removed), inserted.chars());
        if let Err(error) = run(&String::from_iter(text), &variables()) {
            prop_assert!(error.starts_with("line ") && !error.contains('\n'), "{}", error);
        }
    }

    #[test]
    fn a_json_string_or_integer_is_its_own_value(text in "[^\\x08\\x0c]{0,20}", number in any::<i64>()) {
        let value = json!({"text": text, "numbers": [number]});
        prop_assert_eq!(run(&value.to_string(), &Value::Null), Ok(value));
    }
}
