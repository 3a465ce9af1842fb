//! Puts somebody else's text into Markdown, so that it reads as they wrote it.

use pulldown_cmark::{Event, Tag, TagEnd};

use super::source::events;

/// A line that would read as markup becomes code. Backslashes would show in a mail.
pub fn literal(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    Vec::from_iter(text.split(['\n', '\r']).map(line_as_text)).join("\n")
}

fn line_as_text(line: &str) -> String {
    let words = line.trim();
    let mut shown = String::new();
    for (event, _) in events(words) {
        match event {
            Event::Text(text) => shown += &text,
            Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
            _ => shown.push('\0'),
        }
    }
    // These could also pair up with a mark in another value.
    if shown == words && !words.contains(['*', '`', '~', '\\', '<']) && !words.contains("](") {
        return line.to_owned();
    }
    let longest = words.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, gap) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{gap}{words}{gap}{fence}")
}
