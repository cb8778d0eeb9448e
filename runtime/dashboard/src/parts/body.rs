//! Showing bytes that are anyone's: a payload, a result or a value.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use serde_json::value::RawValue;

use super::words;

/// How much of a text is shown.
const TEXT_BYTES: usize = 256 << 10;
/// Past this, JSON has no colours, which take ten times its size.
const COLOURED_BYTES: usize = 24 << 10;
const DUMPED_BYTES: usize = 512;
const DEEPEST_INDENT: usize = 16;

/// A value as the API gives it, with its `encoding`.
pub fn encoded(value: Option<&RawValue>, encoding: &str) -> Markup {
    let raw = value.map_or("null", RawValue::get);
    let string = || serde_json::from_str::<String>(raw).unwrap_or_default();
    match encoding {
        "json" => json(raw),
        "text" => plain(&string()),
        "base64" => dump(&BASE64_STANDARD.decode(string()).unwrap_or_default()),
        _ => html! { p.remark { "Too large to show here." } },
    }
}

/// Bytes about which nothing is known.
pub fn unknown(bytes: &[u8]) -> Markup {
    match str::from_utf8(bytes) {
        Ok(text) if text.len() <= TEXT_BYTES && serde_json::from_str::<&RawValue>(text).is_ok() => json(text),
        Ok(text) if !text.contains('\0') => plain(text),
        _ => dump(bytes),
    }
}

pub fn plain(text: &str) -> Markup {
    html! {
        @if text.is_empty() { p.remark { "Empty." } } @else { pre.code tabindex="0" { (words::cut(text, TEXT_BYTES)) } }
        @if text.len() > TEXT_BYTES { p.remark { "The first 256 KiB of " (words::bytes(text.len() as f64)) "." } }
    }
}

fn dump(bytes: &[u8]) -> Markup {
    let mut text = String::new();
    for (number, line) in bytes[..bytes.len().min(DUMPED_BYTES)].chunks(16).enumerate() {
        let digits = String::from_iter(line.iter().map(|byte| format!("{byte:02x} ")));
        let letters = line.iter().map(|byte| if byte.is_ascii_graphic() { char::from(*byte) } else { '·' });
        _ = writeln!(text, "{:04x}  {digits:48} {}", number * 16, String::from_iter(letters));
    }
    html! {
        pre.code.dump tabindex="0" { (text) }
        p.remark {
            "Binary, " (words::bytes(bytes.len() as f64)) "."
            @if bytes.len() > DUMPED_BYTES { " These are the first " (DUMPED_BYTES) " bytes." }
        }
    }
}

/// Valid JSON, indented. It is not parsed, so its keys keep their order and its numbers their digits.
pub fn json(text: &str) -> Markup {
    let pieces = indented(text);
    if text.len() > COLOURED_BYTES {
        return plain(&String::from_iter(pieces.into_iter().map(|(_, piece)| piece)));
    }
    html! {
        pre.code tabindex="0" {
            @for (class, piece) in pieces {
                @if let Some(class) = class { span class=(class) { (piece) } } @else { (piece) }
            }
        }
    }
}

/// The tokens of `text` and the spaces between them, each with the class that colours it.
fn indented(text: &str) -> Vec<(Option<&'static str>, &str)> {
    const BREAK: &str = "\n                                ";
    let new_line = |depth: usize| (None, &BREAK[..1 + 2 * depth.min(DEEPEST_INDENT)]);
    let (mut pieces, mut depth, mut rest) = (Vec::new(), 0_usize, text.trim_start());
    let mut has_just_opened = false;
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        rest = after.trim_start();
        let closes = matches!(token, "}" | "]");
        depth = depth.saturating_sub(closes.into());
        if closes != has_just_opened {
            pieces.push(new_line(depth));
        }
        has_just_opened = matches!(token, "{" | "[");
        depth += usize::from(has_just_opened);
        match token {
            "," => pieces.extend([(None, token), new_line(depth)]),
            ":" => pieces.push((None, ": ")),
            "{" | "[" | "}" | "]" => pieces.push((None, token)),
            _ if rest.starts_with(':') => pieces.push((Some("key"), token)),
            _ => pieces.push((Some(if token.starts_with('"') { "string" } else { "literal" }), token)),
        }
    }
    pieces
}

fn token_length(text: &str) -> usize {
    if let Some(inside) = text.strip_prefix('"') {
        let mut is_escaped = false;
        let end = inside.bytes().position(|byte| {
            let ends = byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            ends
        });
        return end.map_or(text.len(), |end| end + 2);
    }
    text.find(|letter: char| "{}[],:".contains(letter) || letter.is_ascii_whitespace())
        .map_or(text.len(), |end| end.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_indented_with_its_order_digits_and_strings_untouched() {
        let pieces = indented(r#"{"z":12345678901234567890.10, "a":[{},"x\\","\",{é"]}"#);
        let wanted =
            "{\n  \"z\": 12345678901234567890.10,\n  \"a\": [\n    {},\n    \"x\\\\\",\n    \"\\\",{é\"\n  ]\n}";
        assert_eq!(String::from_iter(pieces.into_iter().map(|(_, piece)| piece)), wanted);
    }
}
