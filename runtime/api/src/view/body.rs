//! How a payload or a result appears inside a JSON document.

use std::fmt;

use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use serde::{
    Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use wharfie_model::job::Body;

/// Many parsers stop at 128 levels, and a listing adds a few of its own.
const DEEPEST_NESTING: usize = 100;

/// How a payload or a result is written: as JSON; as a string of its text; as a string of its
/// bytes in base64; or, in a listing, left out for being over 16 KiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Json,
    Text,
    Base64,
    Omitted,
}

#[derive(Clone, Copy)]
pub enum Shown<'a> {
    Json(&'a RawValue),
    Text(&'a str),
    Base64(&'a [u8]),
    Omitted,
}

impl<'a> Shown<'a> {
    /// The most readable form that loses nothing. The content type is only a claim.
    pub fn of(body: &'a Body) -> Self {
        match str::from_utf8(&body.bytes) {
            Ok(text) if let Some(json) = body.is_json().then(|| embeddable(text)).flatten() => Self::Json(json),
            Ok(text) if !text.contains('\0') => Self::Text(text),
            _ => Self::Base64(&body.bytes),
        }
    }

    pub fn encoding(self) -> Encoding {
        match self {
            Self::Json(_) => Encoding::Json,
            Self::Text(_) => Encoding::Text,
            Self::Base64(_) => Encoding::Base64,
            Self::Omitted => Encoding::Omitted,
        }
    }
}

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Json(json) => json.serialize(serializer),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Base64(bytes) => serializer.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD)),
            Self::Omitted => serializer.serialize_none(),
        }
    }
}

/// `text` as JSON, if a strict parser would read it. Otherwise one payload with endless nesting,
/// half a surrogate pair or `1e999` would make a whole listing unreadable.
fn embeddable(text: &str) -> Option<&RawValue> {
    Walk { levels_left: DEEPEST_NESTING }.deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?;
    serde_json::from_str(text).ok()
}

/// Decodes every value and keeps none.
#[derive(Clone, Copy)]
struct Walk {
    levels_left: usize,
}

impl Walk {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        Ok(Self { levels_left: self.levels_left.checked_sub(1).ok_or_else(|| E::custom("nested too deeply"))? })
    }
}

impl<'de> DeserializeSeed<'de> for Walk {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Walk {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        let inner = self.deeper()?;
        while elements.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let inner = self.deeper()?;
        while entries.next_entry_seed(inner, inner)?.is_some() {}
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(body: &Body) -> (Encoding, String) {
        let shown = Shown::of(body);
        (shown.encoding(), serde_json::to_string(&shown).unwrap())
    }

    #[test]
    fn json_appears_with_its_numbers_and_order_untouched() {
        let text = r#"{"z":12345678901234567890123,"a":[1.10,-1,true,null,"\n"]}"#;
        assert_eq!(shown(&Body::json(text)), (Encoding::Json, text.into()));
    }

    #[test]
    fn json_that_could_break_the_document_around_it_appears_as_text() {
        let deep = "[".repeat(DEEPEST_NESTING + 1) + &"]".repeat(DEEPEST_NESTING + 1);
        for text in ["", "{oops", "1,\"state\":2", "\u{feff}1", "1e999", r#""\ud800""#, &deep] {
            assert_eq!(shown(&Body::json(text.to_owned())), (Encoding::Text, serde_json::to_string(text).unwrap()));
        }
    }

    #[test]
    fn other_bodies_are_text_if_they_can_be_and_else_base64() {
        assert_eq!(shown(&Body::new("text/plain", "42")), (Encoding::Text, "\"42\"".into()));
        assert_eq!(shown(&Body::json(&b"\"\xff\""[..])), (Encoding::Base64, "\"Iv8i\"".into()));
        assert_eq!(shown(&Body::new("image/png", "\0\0\0")), (Encoding::Base64, "\"AAAA\"".into()));
    }
}
