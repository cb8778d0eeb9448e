//! Splits JSON text into items as it arrives: the elements of one array, or values one after another.
//!
//! Only the item at hand is held, and it is handed on as it was written. Nothing here reads a file.

use std::fmt;

use serde::Deserialize;
use serde_json::value::RawValue;
use wharfie_model::{
    limits::{HEADER_BYTES, PAYLOAD_BYTES, show_bytes},
    quoted,
    text::BYTE_ORDER_MARK,
};

/// The largest payload, with room for a member's options.
const ITEM_BYTES: usize = PAYLOAD_BYTES + 16 * HEADER_BYTES;
const FORM: &str = "give one JSON value a line, or one JSON array";

/// A line and a column, both from 1. Columns count bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    line: u64,
    column: u64,
}

impl Place {
    fn after(self, text: &[u8]) -> Self {
        match memchr::memrchr(b'\n', text) {
            None => Self { column: self.column + text.len() as u64, ..self },
            Some(last) => Self {
                line: self.line + memchr::memchr_iter(b'\n', text).count() as u64,
                column: (text.len() - last) as u64,
            },
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// What is wrong with the text, and where.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Fault {
    place: Place,
    cause: String,
    /// Whether the items before it may not have been meant as items.
    pub discredits_earlier: bool,
}

pub enum Step<'a> {
    Item(&'a str, Place),
    /// No whole item is there yet: add to [`Items::intake`], or [`Items::close`] it.
    Hungry,
    End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Expecting {
    Anything,
    Value,
    /// Without a break after a bare value, a line like `2030-11-12` would pass as three numbers.
    LineBreak,
    FirstElement,
    Element,
    Comma,
    Nothing,
}

pub struct Items {
    text: Vec<u8>,
    /// How much of `text` has been dealt with, and the place that this leads to.
    used: usize,
    place: Place,
    expecting: Expecting,
    is_closed: bool,
}

impl Items {
    /// With `arrays_are_items`, an array at the top is one item and not the list of them.
    pub fn new(arrays_are_items: bool) -> Self {
        let expecting = if arrays_are_items { Expecting::Value } else { Expecting::Anything };
        Self { text: Vec::new(), used: 0, place: Place { line: 1, column: 1 }, expecting, is_closed: false }
    }

    /// The text that is not dealt with yet, to add more to.
    pub fn intake(&mut self) -> &mut Vec<u8> {
        self.text.drain(..self.used);
        self.used = 0;
        &mut self.text
    }

    /// Says that no more text will come.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn step(&mut self) -> Result<Step<'_>, Fault> {
        use Expecting::*;
        loop {
            let rest = &self.text[self.used..];
            if !self.is_closed && rest.len() < BYTE_ORDER_MARK.len() && BYTE_ORDER_MARK.starts_with(rest) {
                return Ok(Step::Hungry);
            }
            // Files that were joined keep a byte order mark at each seam.
            if rest.starts_with(BYTE_ORDER_MARK) {
                self.used += BYTE_ORDER_MARK.len();
                continue;
            }
            self.expecting = match (self.expecting, rest.first()) {
                (FirstElement | Element | Comma, None) => return Err(self.fault("the array has no closing `]`")),
                (_, None) => return Ok(Step::End),
                (LineBreak, Some(b'\n' | b'\r')) => Value,
                (same, Some(b' ' | b'\t' | b'\n' | b'\r')) => same,
                (Anything, Some(b'[')) => FirstElement,
                (FirstElement | Comma, Some(b']')) => Nothing,
                (Comma, Some(b',')) => Element,
                (Element, Some(b']')) => return Err(self.fault("a comma comes before the closing `]`; remove it")),
                (Comma, _) => return Err(self.invalid(0, "expected `,` or `]`")),
                (LineBreak, _) => return Err(self.invalid(0, "expected the end of the line")),
                (Nothing, _) => {
                    let cause = "more follows the array; give one array, or pass --lines if each array is a payload";
                    return Err(Fault { discredits_earlier: true, ..self.fault(cause) });
                }
                (Anything | Value | FirstElement | Element, _) => return self.value(),
            };
            self.place = self.place.after(&rest[..1]);
            self.used += 1;
        }
    }

    fn value(&mut self) -> Result<Step<'_>, Fault> {
        let rest = &self.text[self.used..];
        let may_go_on = |end: usize| !self.is_closed && end >= rest.len();
        match <&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(rest)).map(RawValue::get) {
            Ok(item) => {
                let is_bare = !item.ends_with(['}', ']']);
                if !(is_bare && may_go_on(item.len())) {
                    let place = self.place;
                    self.expecting = match self.expecting {
                        Expecting::FirstElement | Expecting::Element => Expecting::Comma,
                        _ if !is_bare => Expecting::Value,
                        _ => match rest[item.len()..].iter().find(|byte| !matches!(byte, b' ' | b'\t')) {
                            None | Some(b'\n' | b'\r') => Expecting::LineBreak,
                            Some(_) => return Err(self.invalid(item.len(), "expected the end of the line")),
                        },
                    };
                    self.place = place.after(item.as_bytes());
                    self.used += item.len();
                    return Ok(Step::Item(item, place));
                }
            }
            Err(error) => {
                let lines_before = rest.split_inclusive(|byte| *byte == b'\n').take(error.line().saturating_sub(1));
                let end = lines_before.map(<[u8]>::len).sum::<usize>() + error.column();
                if error.is_eof() && self.is_closed {
                    return Err(self.fault("the input ends in the middle of the item that starts here"));
                } else if !error.is_eof() && !may_go_on(end) {
                    let (whole, place) = (error.to_string(), format!(" at line {}", error.line()));
                    return Err(self.invalid(end.saturating_sub(1), whole.split(&place).next().unwrap_or_default()));
                }
            }
        }
        if rest.len() > ITEM_BYTES {
            return Err(self.fault(format!("this item is past the limit of {}; {FORM}", show_bytes(PAYLOAD_BYTES))));
        }
        Ok(Step::Hungry)
    }

    fn fault(&self, cause: impl Into<String>) -> Fault {
        Fault { place: self.place, cause: cause.into(), discredits_earlier: false }
    }

    /// A fault of syntax that lies `offset` bytes ahead.
    fn invalid(&self, offset: usize, cause: &str) -> Fault {
        let rest = &self.text[self.used..];
        let (before, after) = rest.split_at(offset.min(rest.len()));
        let place = self.place.after(before);
        let near = &after[..after.len().min(24)];
        let is_text = |bytes| str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none());
        let cause = if near.contains(&0) || !is_text(&rest[..before.len() + near.len()]) {
            "this is not UTF-8 text (it may be UTF-16, or a Windows code page); save it with the encoding UTF-8".into()
        } else {
            let near = quoted(String::from_utf8_lossy(near).split_inclusive('\n').next().unwrap_or_default());
            let start = self.place.line;
            let item = if start == place.line { String::new() } else { format!(", in the item from line {start}") };
            format!("not valid JSON: {cause} at {near}{item}; {FORM}")
        };
        Fault { place, cause, discredits_earlier: false }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn split(text: &[u8], piece: usize) -> Result<Vec<String>, String> {
        let (mut items, mut pieces, mut found) = (Items::new(false), text.chunks(piece), Vec::new());
        loop {
            match items.step().map_err(|fault| fault.to_string())? {
                Step::Item(item, _) => found.push(item.to_owned()),
                Step::End => return Ok(found),
                Step::Hungry => match pieces.next() {
                    Some(piece) => items.intake().extend(piece),
                    None => items.close(),
                },
            }
        }
    }

    #[test]
    fn items_are_the_same_however_the_text_was_saved_and_wherever_it_is_cut() {
        let items = [r#"{"é": [1.50, "]\u00e9"]}"#, "-12.5e+3", "null", r#""a\nb""#, "[[]]", "7"];
        for text in [
            items.join("\n"),
            format!("\u{feff}\r\n{}\r\n\r\n", items.join(" \r\n\t\r\n\u{feff}")),
            format!("[{}]", items.join(",")),
            format!("\u{feff} [\r\n  {}\r\n]\r\n", items.join(" ,\r\n  ")),
        ] {
            for piece in 1..=text.len() {
                assert_eq!(split(text.as_bytes(), piece).unwrap(), items, "{text:?} in pieces of {piece}");
            }
        }
        assert_eq!(split(b"{\n \"a\": 1\n}{\n}\n", 3).unwrap(), ["{\n \"a\": 1\n}", "{\n}"]);
        assert_eq!(["", "\u{feff}", "\r\n", "[ ]"].map(|text| split(text.as_bytes(), 1).unwrap().len()), [0; 4]);
    }

    #[test]
    fn a_fault_names_its_place_and_cause() {
        let cases: [(&[u8], _, _); 12] = [
            (b"{}\n\n{\"a\":NaN}\n", "line 3, column 6", "expected value"),
            (b"{}\n{\"a\":1\n{}\n", "line 3, column 1", "item from line 2"),
            (b"{}\n{\"a\":", "line 2, column 1", "ends in the middle"),
            (b"{},\n{}", "line 1, column 3", "one JSON value a line"),
            (b"2030-11-12\n", "line 1, column 5", "end of the line"),
            (b"[1,\n2", "line 2, column 2", "no closing"),
            (b"[1,\n]", "line 2, column 1", "comma"),
            (b"[{} {}]", "line 1, column 5", "expected `,`"),
            (b"[1]\n[2]\n", "line 2, column 1", "--lines"),
            (b"\xff\xfe{\0}\0", "line 1, column 1", "UTF-16"),
            (b"[\x001\0]\0", "line 1, column 2", "UTF-16"),
            (b"{}\n{\"a\":\"caf\xe9\"}\n", "line 2", "not UTF-8"),
        ];
        for (text, place, cause) in cases {
            for piece in [1, 5, 100] {
                let fault = split(text, piece).unwrap_err();
                assert!(fault.starts_with(place) && fault.contains(cause), "{fault}");
            }
        }
    }

    #[test]
    fn an_endless_item_is_refused_before_it_fills_the_memory() {
        let text = [b"\"", &*vec![b'a'; ITEM_BYTES]].concat();
        assert!(split(&text, text.len()).unwrap_err().contains("limit of 32 MiB"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_is_split_alike_whatever_pieces_it_comes_in(
            text in r#"(\[|\]|,|\{\}|\{"a":|\}|"é\\""|"|12|-1\.5e3|null| |\r\n|\x{feff}){0,8}"#,
            piece in 1_usize..4,
        ) {
            prop_assert_eq!(split(text.as_bytes(), piece).ok(), split(text.as_bytes(), usize::MAX).ok());
        }
    }
}
