//! Following a JSON pointer. No tree is built, and nothing after the value is read.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;
use wharfie_model::text::without_bom;

/// The string at the end of `steps`, or the number or boolean there as it is written.
pub fn find(json: &[u8], steps: &[impl AsRef<str>]) -> Option<String> {
    let mut found = None;
    // The parser objects to being left halfway, by when the value is found.
    _ = Search { steps, found: &mut found }.deserialize(&mut serde_json::Deserializer::from_slice(without_bom(json)));
    let written = found?.get();
    match written.as_bytes().first()? {
        b'"' => serde_json::from_str(written).ok(),
        b'{' | b'[' | b'n' => None,
        _ => Some(written.to_owned()),
    }
}

struct Search<'a, 'de, S> {
    steps: &'a [S],
    found: &'a mut Option<&'de RawValue>,
}

impl<'a, S: AsRef<str>> Search<'a, '_, S> {
    fn descend(mut self) -> (&'a str, Self) {
        let (step, rest) = self.steps.split_first().map_or(("", self.steps), |(step, rest)| (step.as_ref(), rest));
        self.steps = rest;
        (step, self)
    }
}

impl<'de, S: AsRef<str>> DeserializeSeed<'de> for Search<'_, 'de, S> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if !self.steps.is_empty() {
            return deserializer.deserialize_any(self);
        }
        *self.found = Some(Deserialize::deserialize(deserializer)?);
        Ok(())
    }
}

impl<'de, S: AsRef<str>> Visitor<'de> for Search<'_, 'de, S> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut members: M) -> Result<(), M::Error> {
        let (step, deeper) = self.descend();
        while let Some(name) = members.next_key::<String>()? {
            if name == step {
                return members.next_value_seed(deeper);
            }
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (step, deeper) = self.descend();
        for _ in 0..step.parse::<usize>().map_err(de::Error::custom)? {
            if items.next_element::<IgnoredAny>()?.is_none() {
                return Ok(());
            }
        }
        items.next_element_seed(deeper).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_scalar_at_the_very_place_is_found() {
        let json = br#"{"a": {"id": 1}, "id": "\u00e9", "list": [0, {"n": 12345678901234567890123}], "no": null}"#;
        let at = |pointer: &str| find(json, &Vec::from_iter(pointer.split('/')));
        assert_eq!(at("id").as_deref(), Some("é"));
        assert_eq!(at("a/id").as_deref(), Some("1"));
        assert_eq!(at("list/1/n").as_deref(), Some("12345678901234567890123"));
        for pointer in ["a", "list", "no", "n", "id/x", "list/99999999999", "list/x"] {
            assert_eq!(at(pointer), None, "{pointer}");
        }
        assert_eq!(find(b"id=1", &["id"]), None);
    }
}
