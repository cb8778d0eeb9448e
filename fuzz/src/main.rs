//! Fuzzes the parser that `FUZZ_PARSER` names, or lists them all. libFuzzer reports a panic, and a run
//! that passes its time or memory limit.

#![no_main]

#[path = "../../tests/parsers/model.rs"]
mod model;

use std::{env, fs, path::Path, process, sync::LazyLock};

use serde_json::Value;
use wharfie_feel::Expression;

use self::model::Parser;

static CHOSEN: LazyLock<Parser> = LazyLock::new(choose);

libfuzzer_sys::fuzz_target!(init: seed(&CHOSEN), |text: &str| {
    (CHOSEN.read)(text);
});

fn choose() -> Parser {
    let (name, mut parsers) = (env::var("FUZZ_PARSER").unwrap_or_default(), model::parsers());
    parsers.push(feel());
    if let Some(place) = parsers.iter().position(|parser| parser.name == name) {
        return parsers.swap_remove(place);
    }
    parsers.iter().for_each(|parser| println!("{}", parser.name));
    process::exit(i32::from(!name.is_empty()))
}

fn seed(parser: &Parser) {
    let corpus = Path::new("corpus").join(parser.name);
    fs::create_dir_all(&corpus).expect("the corpus can be made");
    for (number, example) in parser.examples.iter().enumerate() {
        fs::write(corpus.join(format!("example-{number}")), example).expect("the corpus can be written");
    }
}

fn feel() -> Parser {
    static VARIABLES: LazyLock<Value> = LazyLock::new(|| {
        serde_json::from_str(include_str!("../../runtime/feel/tests/variables.json")).expect("the variables are JSON")
    });
    let lines = include_str!("../../runtime/feel/tests/examples.txt").lines();
    Parser {
        name: "feel",
        examples: lines.filter_map(|line| Some(line.split_once(" ==> ")?.0)).collect(),
        read: |text| Expression::parse(text).is_ok_and(|expression| expression.evaluate(&VARIABLES).is_ok()),
    }
}
