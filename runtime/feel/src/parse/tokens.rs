//! The smallest pieces of the text. Each parser here also takes the space and comments that follow its piece.

use winnow::ascii::{digit1, till_line_ending};
use winnow::combinator::{alt, delimited, not, opt, preceded, repeat, terminated};
use winnow::error::EmptyError;
use winnow::stream::Location;
use winnow::token::{any, one_of, take_till, take_until, take_while};
use winnow::{LocatingSlice, Parser, Stateful};

use crate::error::{Problem, quote};
use crate::syntax::Name;

/// The text, and how deeply the parser is nested in it.
pub type Input<'a> = Stateful<LocatingSlice<&'a str>, usize>;
pub type Parsed<T> = Result<T, Problem>;
type Token<T> = Result<T, EmptyError>;

const KEYWORDS: [&str; 9] = ["and", "or", "then", "else", "in", "between", "instance", "return", "satisfies"];

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word)
}

pub fn position(input: &Input) -> usize {
    input.current_token_start()
}

pub fn expected(input: &Input, what: &str) -> Problem {
    let found = if input.is_empty() { "the end".to_owned() } else { quote(input) };
    Problem { at: position(input), message: format!("expected {what}, found {found}") }
}

pub fn space(input: &mut Input) {
    let blank = take_while(1.., |c: char| c.is_whitespace() || c == '\u{feff}');
    let comment = alt((preceded("//", till_line_ending), delimited("/*", take_until(0.., "*/"), "*/")));
    let _: Token<()> = repeat(0.., alt((blank, comment))).parse_next(input);
}

/// Takes what `parser` matches, or nothing.
pub fn take<'a, T>(input: &mut Input<'a>, parser: impl Parser<Input<'a>, T, EmptyError>) -> Option<T> {
    opt(parser).parse_next(input).ok().flatten().inspect(|_| space(input))
}

fn starts_name(c: char) -> bool {
    c.is_alphabetic() || matches!(c, '_' | '$')
}

fn continues_name(c: char) -> bool {
    starts_name(c) || c.is_numeric()
}

/// Takes a symbol, or a whole keyword.
pub fn eat(input: &mut Input, token: &'static str) -> bool {
    if token.ends_with(continues_name) {
        take(input, (token, not(one_of(continues_name)))).is_some()
    } else {
        take(input, token).is_some()
    }
}

pub fn expect(input: &mut Input, token: &'static str) -> Parsed<()> {
    if eat(input, token) { Ok(()) } else { Err(expected(input, &format!("`{token}`"))) }
}

pub fn word<'a>(input: &mut Input<'a>) -> Option<&'a str> {
    take(input, (one_of(starts_name), take_while(0.., continues_name)).take())
}

/// Takes up to five words if `end` follows them, as in `get or else(` or `start position:`.
pub fn words_before<'a>(input: &mut Input<'a>, end: &'static str) -> Option<Vec<&'a str>> {
    let mut ahead = *input;
    let words: Vec<_> = std::iter::from_fn(|| word(&mut ahead)).take(5).collect();
    (!words.is_empty() && eat(&mut ahead, end)).then(|| {
        *input = ahead;
        words
    })
}

/// A word, or any text in backticks.
pub fn name(input: &mut Input) -> Parsed<Name> {
    let name = word(input).or_else(|| take(input, delimited('`', take_till(1.., '`'), '`')));
    name.map(Name::from).ok_or_else(|| expected(input, "a name"))
}

/// The key of a context's entry, and its colon. Here a name may hold spaces and dashes without backticks.
pub fn key(input: &mut Input) -> Parsed<Name> {
    let bare = (one_of(starts_name), take_while(0.., |c| continues_name(c) || " -./'+*".contains(c))).take();
    if let Some(key) = take(input, terminated(bare, ':')) {
        return Ok(key.trim_end().into());
    }
    let key = if input.starts_with('"') { string(input)?.into() } else { name(input)? };
    expect(input, ":").map(|()| key)
}

pub fn number<'a>(input: &mut Input<'a>) -> Option<&'a str> {
    let digits = alt(((digit1, opt(('.', digit1))).void(), ('.', digit1).void()));
    take(input, (digits, opt((one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1))).take())
}

pub fn string(input: &mut Input) -> Parsed<String> {
    let piece = alt((take_till(1.., ['"', '\\']).map(str::to_owned), preceded('\\', escape)));
    let content = repeat(0.., piece).fold(String::new, |text, piece| text + &piece);
    take(input, delimited('"', content, '"')).ok_or_else(|| expected(input, "a string with a closing `\"`"))
}

fn escape(input: &mut Input) -> Token<String> {
    let unit = || {
        preceded('u', take_while(4, |c: char| c.is_ascii_hexdigit()))
            .verify_map(|hex| u16::from_str_radix(hex, 16).ok())
    };
    alt((
        unit().verify_map(|unit| String::from_utf16(&[unit]).ok()),
        (unit(), '\\', unit()).verify_map(|(high, _, low)| String::from_utf16(&[high, low]).ok()),
        any.map(|escaped| match escaped {
            'n' => "\n".into(),
            'r' => "\r".into(),
            't' => "\t".into(),
            '"' | '\'' | '\\' => escaped.into(),
            // Kept whole, since patterns are written as "\d+".
            _ => format!("\\{escaped}"),
        }),
    ))
    .parse_next(input)
}
