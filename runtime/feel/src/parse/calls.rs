//! Calls: finding a function whose name may hold spaces, and matching its arguments to its parameters.

use super::tokens::{self, Input, Parsed, eat, expect, expected, is_keyword, position};
use super::{expression, items};
use crate::error::{Problem, quote, unsupported};
use crate::functions::{self, Function};
use crate::syntax::{Kind, Node};

pub fn call_or_variable(input: &mut Input) -> Parsed<Kind> {
    let (at, mut ahead) = (position(input), *input);
    if let Some(words) = tokens::words_before(&mut ahead, "(") {
        let name = words.join(" ");
        let function = functions::find(&name);
        // Otherwise this is a variable, as in `a and not(b)`.
        if function.is_some() || !words.into_iter().any(is_keyword) {
            *input = ahead;
            return match function {
                Some(function) => call(input, function, at),
                None if name == "sort" => sort(input),
                None => Err(Problem { at, message: refusal(&name) }),
            };
        }
    }
    if tokens::word(&mut input.clone()).is_some_and(is_keyword) {
        return Err(expected(input, "an expression"));
    }
    tokens::name(input).map(Kind::Variable).map_err(|_| expected(input, "an expression"))
}

fn refusal(name: &str) -> String {
    match name {
        "function" => unsupported("a function definition, other than the second argument of `sort`,"),
        "now" | "today" | "uuid" | "random number" => {
            format!("{}: expressions have no clock and no chance", unsupported(format!("the function {name:?}")))
        }
        _ => unsupported(format!("the function {}", quote(name))),
    }
}

fn call(input: &mut Input, function: &'static Function, at: usize) -> Parsed<Kind> {
    let given = items(input, ")", |input| {
        Ok((tokens::words_before(input, ":").map(|words| words.join(" ")), expression(input)?))
    })?;
    let arguments = arrange(function, given);
    let misfit = || Problem { at, message: format!("the arguments do not fit `{}`", function.signature) };
    Ok(Kind::Call(function, arguments.ok_or_else(misfit)?))
}

fn arrange(function: &Function, given: Vec<(Option<String>, Node)>) -> Option<Vec<Option<Node>>> {
    let parameters: Vec<&str> = function.parameters().collect();
    let mut arguments: Vec<Option<Node>> = Vec::new();
    for (place, (name, argument)) in given.into_iter().enumerate() {
        let place = match name {
            Some(name) => parameters.iter().position(|parameter| parameter.trim_end_matches(['?', '.']) == name)?,
            None => place,
        };
        arguments.resize_with(arguments.len().max(place + 1), || None);
        if arguments[place].replace(argument).is_some() {
            return None;
        }
    }
    let has = |place: usize| arguments.get(place).is_some_and(Option::is_some);
    let complete = parameters.iter().enumerate().all(|(place, parameter)| parameter.ends_with('?') || has(place));
    let takes_any_number = parameters.last().is_some_and(|last| last.ends_with("..."));
    (complete && (takes_any_number || arguments.len() <= parameters.len())).then_some(arguments)
}

fn sort(input: &mut Input) -> Parsed<Kind> {
    eat(input, "list:");
    let list = expression(input)?;
    expect(input, ",")?;
    eat(input, "precedes:");
    expect(input, "function")?;
    expect(input, "(")?;
    let first = tokens::name(input)?;
    expect(input, ",")?;
    let second = tokens::name(input)?;
    expect(input, ")")?;
    let precedes = expression(input)?;
    expect(input, ")")?;
    Ok(Kind::Sort(list, [first, second], precedes))
}
