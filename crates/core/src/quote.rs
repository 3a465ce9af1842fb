//! Shows a model's or a stranger's text so that it cannot pass for nightdesk's own.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::text::{cut_middle, excerpt};

/// Even when every character grows, a quote stays below the size at which a chat message is cut.
pub(crate) const SHOWN_BYTES: usize = 20_000;

/// The first character of markup that hides text or reaches past a line: a fence, a link's target,
/// an HTML tag, an entity.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(```|~~~|\][(:\[]|<[A-Za-z!?/]|&#?[A-Za-z0-9]{1,32};)")
        .expect("the pattern is valid")
});

/// A Markdown block quote that nothing in `text` can end. The middle of a very long text is left
/// out, with a marker. Put a blank line before and after it.
pub fn quote(text: &str) -> String {
    let text = visible(text.trim());
    let text = cut_middle(&text, SHOWN_BYTES);
    let mut quoted = "> ".to_owned();
    for (at, character) in text.char_indices() {
        quoted.push(character);
        match character {
            '\n' => quoted.push_str("> "),
            // A zero-width space breaks the markup and leaves it readable, in code too.
            '`' | '~' | ']' | '<' | '&' if MARKUP.is_match(&text[at..]) => quoted.push('\u{200b}'),
            _ => {}
        }
    }
    quoted
}

/// A name as inline code that nothing in it can end.
pub(crate) fn code(name: &str) -> String {
    let name = escaped(&excerpt(name, 200), |c| c == '`' || is_hidden(c));
    format!("`{name}`")
}

/// As JSON in which no character can hide or reorder another, or end a block of code.
pub(crate) fn exact_json(value: &Value) -> String {
    let json = format!("{value:#}");
    escaped(&json, |c| c != '\n' && is_hidden(c)).replace("```", &"\\u0060".repeat(3))
}

/// With `\n` for every kind of line break, and an escape for what could hide or reorder text.
pub fn visible(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace(is_line_break, "\n");
    // Emoji and several scripts need the joiners.
    let is_harmless = |c| matches!(c, '\n' | '\t' | '\u{200c}' | '\u{200d}');
    escaped(&text, |c| is_hidden(c) && !is_harmless(c))
}

/// As JSON escapes them.
pub(crate) fn escaped(text: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if is_escaped(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(shown, "\\u{unit:04x}");
            }
        } else {
            shown.push(character);
        }
    }
    shown
}

pub(crate) fn is_line_break(character: char) -> bool {
    matches!(character, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub(crate) fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}
