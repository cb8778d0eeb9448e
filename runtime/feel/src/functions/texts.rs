//! Functions on strings. Positions count characters.

use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Captures;

use super::{Arguments, Function, function};
use crate::error::{Fault, OrNull, Outcome};
use crate::pattern::Pattern;
use crate::value::{Value, offset};

pub const ALL: &[Function] = &[
    function("string length(string)", |a| Ok(a.text(0)?.chars().count().into())),
    function("upper case(string)", |a| Ok(a.text(0)?.to_uppercase().into())),
    function("lower case(string)", |a| Ok(a.text(0)?.to_lowercase().into())),
    function("trim(string)", |a| Ok(a.text(0)?.trim().into())),
    function("is blank(string)", |a| Ok(a.text(0)?.trim().is_empty().into())),
    function("contains(string, match)", |a| Ok(a.text(0)?.contains(a.text(1)?).into())),
    function("starts with(string, match)", |a| Ok(a.text(0)?.starts_with(a.text(1)?).into())),
    function("ends with(string, match)", |a| Ok(a.text(0)?.ends_with(a.text(1)?).into())),
    function("substring(string, start position, length?)", substring),
    function("substring before(string, match)", |a| Ok(a.text(0)?.split_once(a.text(1)?).unwrap_or_default().0.into())),
    function("substring after(string, match)", |a| Ok(a.text(0)?.split_once(a.text(1)?).unwrap_or_default().1.into())),
    function("string join(list, delimiter?, prefix?, suffix?)", join),
    function("to base64(value)", |a| Ok(BASE64_STANDARD.encode(a.text(0)?).into())),
    function("from base64(value)", |a| {
        Ok(String::from_utf8(BASE64_STANDARD.decode(a.text(0)?).or_null()?).ok().into())
    }),
    function("matches(input, pattern, flags?)", |a| Ok(pattern(a, 2)?.is_match(a.budget, a.text(0)?)?.into())),
    function("replace(input, pattern, replacement, flags?)", replace),
    function("split(string, delimiter)", split),
    function("extract(string, pattern)", extract),
];

fn substring(a: &Arguments) -> Outcome<Value> {
    let text = a.text(0)?;
    let (position, characters) = (a.integer(1)?, text.chars().count());
    let start = offset(position, characters).unwrap_or(if position > 0 { characters } else { 0 });
    let length = a.optional(2, Arguments::count)?.unwrap_or(characters);
    Ok(text.chars().skip(start).take(length).collect::<String>().into())
}

fn join(a: &Arguments) -> Outcome<Value> {
    let part = |place| if a.value(place).is_null() { Ok("") } else { a.text(place) };
    let items = a.list(0)?.iter().filter(|item| !item.is_null());
    let items = items.map(|item| Ok(&**item.text()?)).collect::<Outcome<Vec<_>>>()?;
    a.budget.spend_bytes(a.value(0).size().saturating_add(part(1)?.len().saturating_mul(items.len())))?;
    Ok([part(2)?, &items.join(part(1)?), part(3)?].concat().into())
}

/// The pattern is always the second argument.
fn pattern(a: &Arguments, flags: usize) -> Outcome<Rc<Pattern>> {
    a.patterns.get(a.budget, a.text(1)?, a.optional(flags, Arguments::text)?.unwrap_or_default())
}

fn split(a: &Arguments) -> Outcome<Value> {
    let text = a.text(0)?;
    let (mut pieces, mut start) = (Vec::<Value>::new(), 0);
    pattern(a, 2)?.each_match(a.budget, text, |captures| {
        let found = captures.get_match();
        // As in Java, an empty match at the start makes no piece.
        if found.end() > 0 {
            pieces.push(text[start..found.start()].into());
            start = found.end();
        }
        Ok(())
    })?;
    pieces.push(text[start..].into());
    Ok(pieces.into())
}

fn extract(a: &Arguments) -> Outcome<Value> {
    let mut found = Vec::<Value>::new();
    pattern(a, 2)?.each_match(a.budget, a.text(0)?, |captures| {
        found.push(captures.get_match().as_str().into());
        Ok(())
    })?;
    Ok(found.into())
}

fn replace(a: &Arguments) -> Outcome<Value> {
    let (text, replacement) = (a.text(0)?, a.text(2)?);
    let (mut replaced, mut start) = (String::new(), 0);
    pattern(a, 3)?.each_match(a.budget, text, |captures| {
        let found = captures.get_match();
        replaced.push_str(&text[start..found.start()]);
        start = found.end();
        a.budget.spend_bytes(replacement.len())?;
        expand(replacement, captures, |piece| a.budget.spend_bytes(piece.len() + 1).map(|()| replaced.push_str(piece)))
    })?;
    Ok((replaced + &text[start..]).into())
}

/// Java's replacement text: `$1` and `${name}` are groups, and a backslash quotes the next character.
fn expand(mut template: &str, captures: &Captures, mut write: impl FnMut(&str) -> Outcome<()>) -> Outcome<()> {
    while let Some(special) = template.find(['$', '\\']) {
        write(&template[..special])?;
        let rest = &template[special + 1..];
        let (piece, after) = if template[special..].starts_with('\\') {
            rest.split_at(rest.chars().next().or_null()?.len_utf8())
        } else if let Some((name, after)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
            (captures.name(name).map_or("", |group| group.as_str()), after)
        } else {
            // The longest run of digits that names a group.
            let group = |digits| rest.get(..digits)?.parse::<usize>().ok().filter(|group| *group < captures.len());
            let Some((digits, group)) = (1..=3).rev().find_map(|digits| Some((digits, group(digits)?))) else {
                return Err(Fault::Null);
            };
            (captures.get(group).map_or("", |group| group.as_str()), &rest[digits..])
        };
        write(piece)?;
        template = after;
    }
    write(template)
}
