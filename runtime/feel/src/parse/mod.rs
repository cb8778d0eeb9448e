//! The grammar: operators and paths here, operands in `operands`, calls in `calls`.
//!
//! No expression is read twice, so parsing takes linear time.

mod calls;
mod operands;
mod tokens;

use winnow::combinator::not;
use winnow::{LocatingSlice, Stateful};

use self::tokens::{Input, Parsed, eat, expect, expected, position};
use crate::error::{Problem, unsupported};
use crate::limits::{MAX_NESTING, MAX_SOURCE_BYTES};
use crate::syntax::{Arithmetic, Comparison, Kind, Node, Operation, Step};
use crate::value::TYPES;

/// How tightly an operator binds.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Power,
    Operand,
}

const COMPARISONS: [(&str, Comparison); 6] = [
    ("=", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::AtMost),
    ("<", Comparison::Less),
    (">=", Comparison::AtLeast),
    (">", Comparison::Greater),
];

/// Each operator with the level of its right side.
const ARITHMETIC: [(&str, Arithmetic, Level); 5] = [
    ("+", Arithmetic::Add, Level::Product),
    ("-", Arithmetic::Subtract, Level::Product),
    ("**", Arithmetic::Power, Level::Operand),
    ("*", Arithmetic::Multiply, Level::Power),
    ("/", Arithmetic::Divide, Level::Power),
];

pub fn parse(text: &str) -> Parsed<Node> {
    if text.len() > MAX_SOURCE_BYTES {
        return Err(Problem {
            at: 0,
            message: format!("the expression is longer than {} KiB", MAX_SOURCE_BYTES >> 10),
        });
    }
    let input = &mut Stateful { input: LocatingSlice::new(text), state: 0 };
    tokens::space(input);
    eat(input, "=");
    let root = expression(input)?;
    if input.is_empty() { Ok(root) } else { Err(expected(input, "an operator or the end")) }
}

fn node(at: usize, kind: Kind) -> Node {
    Node { at, kind: Box::new(kind) }
}

fn expression(input: &mut Input) -> Parsed<Node> {
    chain(input, Level::Or)
}

fn descend(input: &mut Input) -> Parsed<()> {
    input.state += 1;
    if input.state > MAX_NESTING {
        let message = format!("the expression is nested over {MAX_NESTING} levels deep");
        return Err(Problem { at: position(input), message });
    }
    Ok(())
}

/// An operand and the operators after it that bind at least as tightly as `level`.
fn chain(input: &mut Input, level: Level) -> Parsed<Node> {
    let (at, nesting) = (position(input), input.state);
    descend(input)?;
    let first = if eat(input, "-") { node(at, Kind::Negate(chain(input, Level::Operand)?)) } else { path(input)? };
    let mut operations = Vec::new();
    while let Some(operation) = operation(input, level)? {
        operations.push(operation);
    }
    input.state = nesting;
    Ok(if operations.is_empty() { first } else { node(at, Kind::Chain(first, operations)) })
}

fn operation(input: &mut Input, level: Level) -> Parsed<Option<Operation>> {
    if let Some(&(symbol, operator, right)) = ARITHMETIC.iter().find(|(symbol, ..)| input.starts_with(symbol)) {
        if level >= right {
            return Ok(None);
        }
        eat(input, symbol);
        return Ok(Some(Operation::Arithmetic(operator, chain(input, right)?)));
    }
    Ok(Some(if level <= Level::Or && eat(input, "or") {
        Operation::Or(chain(input, Level::And)?)
    } else if level <= Level::And && eat(input, "and") {
        Operation::And(chain(input, Level::Comparison)?)
    } else if level > Level::Comparison {
        return Ok(None);
    } else if let Some(comparison) = comparison(input) {
        Operation::Compare(comparison, chain(input, Level::Sum)?)
    } else if eat(input, "in") {
        Operation::In(chain(input, Level::Sum)?)
    } else if eat(input, "between") {
        let low = chain(input, Level::Sum)?;
        expect(input, "and")?;
        Operation::Between(low, chain(input, Level::Sum)?)
    } else if eat(input, "instance") {
        expect(input, "of")?;
        let name = TYPES.into_iter().find(|name| eat(input, name));
        Operation::InstanceOf(name.ok_or_else(|| expected(input, &format!("one of the types {}", TYPES.join(", "))))?)
    } else {
        return Ok(None);
    }))
}

fn comparison(input: &mut Input) -> Option<Comparison> {
    COMPARISONS.into_iter().find(|(symbol, _)| eat(input, symbol)).map(|(_, comparison)| comparison)
}

fn path(input: &mut Input) -> Parsed<Node> {
    let base = operands::operand(input)?;
    let mut steps = Vec::new();
    loop {
        if tokens::take(input, ('.', not('.'))).is_some() {
            steps.push(Step::Key(if eat(input, "time offset") { "time offset".into() } else { tokens::name(input)? }));
        } else if eat(input, "[") {
            steps.push(Step::Filter(expression(input)?));
            expect(input, "]")?;
        } else if input.starts_with('(') {
            return Err(Problem { at: position(input), message: unsupported("calling a value as a function") });
        } else {
            return Ok(if steps.is_empty() { base } else { node(base.at, Kind::Path(base, steps)) });
        }
    }
}

/// Items between commas, up to and with `close`.
fn items<T>(input: &mut Input, close: &'static str, item: impl Fn(&mut Input) -> Parsed<T>) -> Parsed<Vec<T>> {
    if eat(input, close) {
        return Ok(Vec::new());
    }
    let first = item(input)?;
    items_after(first, input, close, item)
}

fn items_after<T>(
    first: T,
    input: &mut Input,
    close: &'static str,
    item: impl Fn(&mut Input) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    let mut items = vec![first];
    while eat(input, ",") {
        items.push(item(input)?);
    }
    if eat(input, close) { Ok(items) } else { Err(expected(input, &format!("`,` or `{close}`"))) }
}
