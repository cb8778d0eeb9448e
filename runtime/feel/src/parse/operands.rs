//! What stands between operators: literals, names, brackets, branches and loops.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use super::tokens::{self, Input, Parsed, eat, expect, expected, position};
use super::{Level, calls, chain, comparison, descend, expression, items, items_after, node};
use crate::error::{Fault, Problem, quote, unsupported};
use crate::json::decimal;
use crate::syntax::{Comparison, Kind, Loop, Node, Purpose, Source};
use crate::temporal::Temporal;
use crate::value::Value;

pub fn operand(input: &mut Input) -> Parsed<Node> {
    let at = position(input);
    let kind = if let Some(value) = literal(input)? {
        Ok(Kind::Literal(value))
    } else if eat(input, "{") {
        items(input, "}", |input| Ok((tokens::key(input)?, expression(input)?))).map(Kind::Context)
    } else if eat(input, "[") {
        list(input)
    } else if eat(input, "(") {
        group(input)
    } else if eat(input, "if") {
        branches(input)
    } else if eat(input, "for") {
        iteration(input, Purpose::Collect { partial: false })
    } else if input.starts_with(['<', '>']) {
        open_range(input)
    } else if let Some(purpose) = quantifier(input) {
        iteration(input, purpose)
    } else {
        calls::call_or_variable(input)
    };
    Ok(node(at, kind?))
}

fn literal(input: &mut Input) -> Parsed<Option<Value>> {
    let at = position(input);
    Ok(Some(if let Some(digits) = tokens::number(input) {
        decimal(digits).ok_or_else(|| Problem { at, message: unsupported("a number of over 28 digits") })?.into()
    } else if input.starts_with('"') {
        tokens::string(input)?.into()
    } else if eat(input, "@") {
        let text = tokens::string(input)?;
        Temporal::parse(&text).map(Value::from).map_err(|fault| match fault {
            Fault::Stop(message) => Problem { at, message },
            Fault::Null => {
                Problem { at, message: format!("{} is not an ISO 8601 date, time or duration", quote(&text)) }
            }
        })?
    } else {
        let constants = [("true", true.into()), ("false", false.into()), ("null", Value::Null)];
        return Ok(constants.into_iter().find(|(word, _)| eat(input, word)).map(|(_, value)| value));
    }))
}

fn list(input: &mut Input) -> Parsed<Kind> {
    if eat(input, "]") {
        return Ok(Kind::List(Vec::new()));
    }
    let first = expression(input)?;
    if eat(input, "..") {
        range(input, Included(first))
    } else {
        items_after(first, input, "]", expression).map(Kind::List)
    }
}

fn group(input: &mut Input) -> Parsed<Kind> {
    let first = expression(input)?;
    if eat(input, "..") {
        range(input, Excluded(first))
    } else if eat(input, ")") {
        Ok(*first.kind)
    } else {
        items_after(first, input, ")", expression).map(Kind::AnyOf)
    }
}

fn range(input: &mut Input, low: Bound<Node>) -> Parsed<Kind> {
    let high = expression(input)?;
    if eat(input, "]") {
        Ok(Kind::Range(low, Included(high)))
    } else if eat(input, ")") {
        Ok(Kind::Range(low, Excluded(high)))
    } else {
        Err(expected(input, "`]` or `)` to end the range"))
    }
}

fn open_range(input: &mut Input) -> Parsed<Kind> {
    let comparison = comparison(input);
    let end = chain(input, Level::Sum)?;
    Ok(match comparison {
        Some(Comparison::Less) => Kind::Range(Unbounded, Excluded(end)),
        Some(Comparison::AtMost) => Kind::Range(Unbounded, Included(end)),
        Some(Comparison::Greater) => Kind::Range(Excluded(end), Unbounded),
        _ => Kind::Range(Included(end), Unbounded),
    })
}

fn branches(input: &mut Input) -> Parsed<Kind> {
    let mut branches = Vec::new();
    loop {
        let condition = expression(input)?;
        expect(input, "then")?;
        branches.push((condition, expression(input)?));
        expect(input, "else")?;
        if !eat(input, "if") {
            return Ok(Kind::If(branches, expression(input)?));
        }
    }
}

/// `some` and `every` are ordinary names unless `NAME in` follows.
fn quantifier(input: &mut Input) -> Option<Purpose> {
    let mut after = *input;
    let (_, purpose) =
        [("some", Purpose::Some), ("every", Purpose::Every)].into_iter().find(|(word, _)| eat(&mut after, word))?;
    let mut ahead = after;
    (tokens::name(&mut ahead).is_ok() && eat(&mut ahead, "in")).then(|| {
        *input = after;
        purpose
    })
}

fn iteration(input: &mut Input, mut purpose: Purpose) -> Parsed<Kind> {
    let mut sources = Vec::new();
    while sources.is_empty() || eat(input, ",") {
        descend(input)?;
        let name = tokens::name(input)?;
        expect(input, "in")?;
        let items = expression(input)?;
        sources.push(Source { name, items, end: eat(input, "..").then(|| expression(input)).transpose()? });
    }
    expect(input, if matches!(purpose, Purpose::Collect { .. }) { "return" } else { "satisfies" })?;
    let start = *input;
    let body = expression(input)?;
    if let Purpose::Collect { partial } = &mut purpose {
        *partial = start[..position(input) - position(&start)].contains("partial");
    }
    Ok(Kind::Loop(Loop { purpose, sources, body }))
}
