//! Reading JSON that users wrote, and saying where it is wrong.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor, value::MapAccessDeserializer},
};
use serde_path_to_error::Segment;
use wharfie_model::{
    BadInput, quoted,
    text::{self, without_bom},
};

/// Serde names the Rust type that it expected.
const WHOLE_NUMBERS: [(&str, &str); 3] = [
    ("expected i16", "expected a whole number from -32768 to 32767"),
    ("expected u32", "expected a whole number from 1 up"),
    ("expected a nonzero u32", "expected a whole number from 1 up"),
];

/// What is wrong with some JSON, and where.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub column: usize,
    /// The index of the element at fault, if the whole is an array.
    pub index: Option<usize>,
    /// The cause, with the field that it lies in.
    pub cause: String,
}

pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Fault> {
    serde_json::from_str(text).map_err(|error| {
        // Tracking the path allocates for every key, so it is done only on a second reading.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text)).err();
        let path = Vec::from_iter(tracked.iter().flat_map(|tracked| tracked.path()));
        let index = match path.first() {
            Some(Segment::Seq { index }) => Some(*index),
            _ => None,
        };
        let keys = path.iter().filter(|segment| matches!(segment, Segment::Map { .. }));
        let field = Vec::from_iter(keys.map(ToString::to_string)).join(".");
        let (line, column, whole) = (error.line(), error.column(), error.to_string());
        let cause = whole.trim_end_matches(&format!(" at line {line} column {column}"));
        let cause = if error.is_eof() {
            "not valid JSON: it ends too soon".to_owned()
        } else if error.is_syntax() {
            format!("not valid JSON: {cause} at {}", excerpt(text, line, column))
        } else if field.is_empty() || cause.starts_with("unknown field") {
            cause.to_owned()
        } else {
            let cause = WHOLE_NUMBERS.iter().fold(cause.to_owned(), |cause, (name, words)| cause.replace(name, words));
            format!("field `{field}`: {cause}")
        };
        Fault { line, column, index, cause }
    })
}

/// The object in a request's body. `remedy` is a sentence that shows what one looks like.
pub fn object<'a, T: Deserialize<'a>>(body: &'a [u8], remedy: &str) -> Result<T, BadInput> {
    let Object(object) =
        parse(text::read("the body", body)?).map_err(|fault| BadInput::Invalid(format!("{fault}. {remedy}")))?;
    Ok(object)
}

/// Like [`object`], where a blank body stands for the default.
pub fn optional_object<'a, T: Deserialize<'a> + Default>(body: &'a [u8], remedy: &str) -> Result<T, BadInput> {
    if without_bom(body).trim_ascii().is_empty() { Ok(T::default()) } else { object(body, remedy) }
}

/// The text from a fault on, which shows what an editor may hide or a writer take for JSON.
fn excerpt(text: &str, line: usize, column: usize) -> String {
    let line = text.split('\n').nth(line.saturating_sub(1)).unwrap_or_default();
    let rest = &line[line.floor_char_boundary(column.saturating_sub(1))..];
    quoted(&rest[..rest.floor_char_boundary(24)])
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}: {}", self.line, self.column, self.cause)
    }
}

/// A struct that must be written as an object. Serde would also take an array of its fields.
pub struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(fields))
            }
        }

        deserializer.deserialize_map(Fields(PhantomData)).map(Self)
    }
}
