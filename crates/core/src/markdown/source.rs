//! Parsing Markdown, and changing it in place.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser};
use regex::Regex;

/// GitHub's extensions, which are what models write.
pub const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS);

pub fn events(markdown: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    Parser::new_ext(markdown, OPTIONS).into_offset_iter()
}

/// A quote's or a list item's marker, with the blank before it.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[ \t]*(?:>|(?:[-+*]|[0-9]{1,9}[.)])[ \t])").expect("the pattern is valid")
});
const MAX_MARKERS: usize = 32;

/// The parser goes through every open quote and list for each line. So a zero-width space turns a
/// line's further markers into text.
pub fn with_bounded_nesting(markdown: &str) -> String {
    let (mut edits, mut start) = (Vec::new(), 0);
    for line in markdown.split_inclusive(['\n', '\r']) {
        let is_rule = |mark| line.chars().all(|c| c == mark || c.is_whitespace());
        let next = |at: &usize| Some(at + MARKER.find(&line[*at..])?.end());
        if line.len() > MAX_MARKERS
            && let Some(at) = std::iter::successors(Some(0), next).nth(MAX_MARKERS)
            && next(&at).is_some()
            && !(is_rule('-') || is_rule('*'))
        {
            edits.push((start + at..start + at, "\u{200b}"));
        }
        start += line.len();
    }
    edit(markdown, edits)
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
