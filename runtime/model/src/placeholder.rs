//! `{{secrets.NAME}}` in a job's payload. Unlike a manifest's text, a payload may hold any other braces.

use std::ops::Range;

use serde_json::Value;

use crate::{
    BadInput,
    limits::{PAYLOAD_BYTES, check_size},
};

/// Every placeholder has this text.
pub const MARK: &str = "secrets.";

/// Where each placeholder in `text` lies, and the name in it. A string and its JSON give the same names.
pub fn find(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices(MARK).filter_map(|(at, _)| {
        let before = text[..at].trim_end_matches(' ').strip_suffix("{{")?;
        let rest = &text[at + MARK.len()..];
        let (name, rest) = rest.split_at(rest.find(|c: char| c.is_control() || " {}\"\\".contains(c))?);
        let after = rest.trim_start_matches(' ').strip_prefix("}}")?;
        Some((before.len()..text.len() - after.len(), name))
    })
}

/// Fills the placeholders in the text of some `json` in one pass, so a value that looks like one stays as it is.
pub fn fill<'v>(json: &str, value_of: impl Fn(&str) -> Result<&'v str, BadInput>) -> Result<String, BadInput> {
    let (mut filled, mut copied) = (String::with_capacity(json.len()), 0);
    for (place, name) in find(json) {
        let quoted = Value::from(value_of(name)?).to_string();
        filled.extend([&json[copied..place.start], &quoted[1..quoted.len() - 1]]);
        copied = place.end;
        check_size("the payload, with its secrets filled in,", filled.len() + json.len() - copied, PAYLOAD_BYTES)?;
    }
    Ok(filled + &json[copied..])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_escaped_and_never_filled_again_and_other_braces_stay() {
        let untouched = ["{{name}} secrets.A {{secrets.A}", "{{secrets.A", "}}"];
        let payload = json!(["<{{ secrets.A }}{{{secrets.B}}}>", untouched]).to_string();
        let filled = fill(&payload, |name| Ok(if name == "A" { "{{secrets.B}}" } else { "\"\n" })).unwrap();
        assert_eq!(filled, json!(["<{{secrets.B}}{\"\n}>", untouched]).to_string());
    }

    #[test]
    fn a_payload_cannot_grow_past_its_limit() {
        let value = "x".repeat(1 << 20);
        assert!(matches!(fill(&"{{secrets.A}}".repeat(40), |_| Ok(&value)), Err(BadInput::TooLarge(_))));
    }
}
