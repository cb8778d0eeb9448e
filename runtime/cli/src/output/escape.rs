//! Keeps other people's text from steering the terminal.

/// Control characters, and those that reorder the text around them.
fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) && !kept.contains(&character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Text that must stay on one line.
pub fn inline(text: &str) -> String {
    escaped(text, &[])
}

/// Text that keeps its lines and tabs.
pub fn block(text: &str) -> String {
    escaped(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// Valid JSON on one line, with the same meaning and every number as it was written.
pub fn json(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.trim().chars() {
        match character {
            // Valid JSON has these three only between its tokens, and the rest only in strings.
            '\n' | '\r' | '\t' => shown.push(' '),
            _ if steers(character) => shown.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => shown.push(character),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_other_text_is_left_alone() {
        assert_eq!(inline("é\\ \u{1b}[2J\u{9b}\u{202e}\r\n"), r"é\ \u{1b}[2J\u{9b}\u{202e}\r\n");
        assert_eq!(block("a\r\n\tb\rc\u{7}"), "a\n\tb\\rc\\u{7}");
    }

    #[test]
    fn escaped_json_means_the_same() {
        let sent = "{\r\n\t\"text\": \"\u{7f}\u{9b}\u{202e}é\\n\", \"n\": 1.10}\n";
        assert_eq!(json(sent), r#"{   "text": "\u007f\u009b\u202eé\n", "n": 1.10}"#);
        let read = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(read(&json(sent)), read(sent));
    }
}
