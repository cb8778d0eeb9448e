//! Regular expressions as Java spells them, on an engine that does not backtrack.
//!
//! A search pays for its worst case: the pattern's width times the bytes that it may read.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use regex::{Captures, Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::error::{Fault, Outcome, quote};
use crate::limits::Budget;

const MAX_PATTERN_BYTES: usize = 2048;
const MAX_COMPILED_BYTES: usize = 1 << 20;
const MAX_PATTERN_NESTING: u32 = 32;
const COMPILE_STEPS: usize = 20_000;
/// Ignoring case in a wide class looks at every character in it.
const FOLDED_CLASS_STEPS: usize = 20_000;

/// The patterns that one evaluation has compiled.
#[derive(Default)]
pub struct Patterns(RefCell<HashMap<String, Rc<Pattern>>>);

pub struct Pattern {
    regex: Regex,
    /// The most states that a search can be in at once.
    width: usize,
    longest_match: Option<usize>,
    /// The bytes that a match may hold.
    alphabet: [bool; 256],
}

impl Patterns {
    pub fn get(&self, budget: &Budget, pattern: &str, flags: &str) -> Outcome<Rc<Pattern>> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Fault::Stop(format!("a pattern is longer than {MAX_PATTERN_BYTES} bytes")));
        }
        let flags: String = "ismx".chars().filter(|flag| flags.contains(*flag)).collect();
        let text = if flags.is_empty() { translate(pattern) } else { format!("(?{flags}){}", translate(pattern)) };
        if let Some(known) = self.0.borrow().get(&text) {
            return Ok(known.clone());
        }
        budget.spend(COMPILE_STEPS)?;
        if ignores_case(&text) {
            budget.spend(
                FOLDED_CLASS_STEPS
                    * (text.matches(['[', '&', '~']).count() + text.to_lowercase().matches("\\p").count()),
            )?;
        }
        let compiled = Pattern::compile(&text).map(Rc::new).map_err(|cause| {
            // The libraries draw the pattern first, and end with the cause.
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Fault::Stop(format!("the pattern {} cannot be used: {cause}", quote(pattern)))
        })?;
        self.0.borrow_mut().insert(text, compiled.clone());
        Ok(compiled)
    }
}

fn ignores_case(pattern: &str) -> bool {
    pattern.split("(?").skip(1).any(|group| group.split([')', ':']).next().is_some_and(|flags| flags.contains('i')))
}

/// Java's shorthand classes are ASCII only, and `\Q…\E` quotes.
fn translate(pattern: &str) -> String {
    let mut translated = String::new();
    let mut rest = pattern;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        translated.push_str(plain);
        let (letter, after) = escaped.split_at(escaped.chars().next().map_or(0, char::len_utf8));
        rest = after;
        match letter {
            "d" => translated.push_str("[[:digit:]]"),
            "D" => translated.push_str("[[:^digit:]]"),
            "w" => translated.push_str("[[:word:]]"),
            "W" => translated.push_str("[[:^word:]]"),
            "s" => translated.push_str("[[:space:]]"),
            "S" => translated.push_str("[[:^space:]]"),
            "<" | ">" => translated.push_str(letter),
            "Q" => {
                let (quoted, after) = rest.split_once("\\E").unwrap_or((rest, ""));
                translated.push_str(&regex::escape(quoted));
                rest = after;
            }
            _ => translated.extend(["\\", letter]),
        }
    }
    translated + rest
}

impl Pattern {
    fn compile(text: &str) -> Result<Self, String> {
        let parsed = regex_syntax::ParserBuilder::new().nest_limit(MAX_PATTERN_NESTING).build().parse(text);
        let tree = parsed.map_err(|error| error.to_string())?;
        let built =
            RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).dfa_size_limit(MAX_COMPILED_BYTES / 4).build();
        let regex = built.map_err(|error| error.to_string())?;
        let mut alphabet = [false; 256];
        // Every state carries a copy of the groups' positions.
        let width = survey(&tree, &mut alphabet).saturating_mul(1 + regex.captures_len() / 8);
        Ok(Self { regex, width, longest_match: tree.properties().maximum_len(), alphabet })
    }

    fn pay(&self, budget: &Budget, bytes: usize) -> Outcome<()> {
        budget.spend_bytes(self.width.saturating_mul(bytes + 1))
    }

    pub fn is_match(&self, budget: &Budget, text: &str) -> Outcome<bool> {
        self.pay(budget, text.len())?;
        Ok(self.regex.is_match(text))
    }

    pub fn each_match<'t>(
        &self,
        budget: &Budget,
        text: &'t str,
        mut visit: impl FnMut(&Captures<'t>) -> Outcome<()>,
    ) -> Outcome<()> {
        self.pay(budget, text.len())?;
        for captures in self.regex.captures_iter(text) {
            // The search may have read on for a better match, and the next one reads those bytes again.
            let beyond = text[captures.get_match().end()..].bytes().take(self.longest_match.unwrap_or(usize::MAX));
            self.pay(budget, beyond.take_while(|byte| self.alphabet[usize::from(*byte)]).count())?;
            budget.spend(2)?;
            visit(&captures)?;
        }
        Ok(())
    }
}

/// Gives the width of `tree`, and marks the bytes that it may match.
fn survey(tree: &Hir, alphabet: &mut [bool; 256]) -> usize {
    match tree.kind() {
        HirKind::Empty | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => {
            literal.0.iter().for_each(|byte| alphabet[usize::from(*byte)] = true);
            literal.0.len()
        }
        HirKind::Class(Class::Unicode(class)) => {
            for range in class.iter() {
                let (start, end) = (range.start() as usize, range.end() as usize);
                alphabet[start.min(128)..if end < 128 { end + 1 } else { 256 }].fill(true);
            }
            1
        }
        HirKind::Class(Class::Bytes(_)) => {
            alphabet.fill(true);
            1
        }
        HirKind::Repetition(repeated) => {
            survey(&repeated.sub, alphabet).saturating_mul(repeated.max.unwrap_or(repeated.min).max(1) as usize)
        }
        HirKind::Capture(group) => survey(&group.sub, alphabet).saturating_add(1),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(|part| survey(part, alphabet)).fold(0, usize::saturating_add)
        }
    }
}
