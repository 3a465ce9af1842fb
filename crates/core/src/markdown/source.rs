//! Parsing Markdown, and changing it in place.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser};

/// GitHub's extensions, which are what models write.
pub const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS);

pub fn events(markdown: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    Parser::new_ext(markdown, OPTIONS).into_offset_iter()
}

/// Replaces the ranges, given in any order. Of two that overlap, the first in the text wins.
pub fn edit(text: &str, mut edits: Vec<(Range<usize>, impl AsRef<str>)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for (range, replacement) in edits {
        if range.start >= done {
            edited.push_str(&text[done..range.start]);
            edited.push_str(replacement.as_ref());
            done = range.end;
        }
    }
    edited + &text[done..]
}

/// Whether a link to it can neither run code nor mean something special to a chat service.
pub fn is_safe_link(url: &str) -> bool {
    let scheme = url.split_once(':').map(|(s, _)| s.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https" | "mailto"))
}
