//! A renderer hides a line such as `[note]: text`, which it takes for the address of a link.

use std::ops::Range;
use std::sync::LazyLock;

use nightdesk_core::markdown::source::{OPTIONS, edit, is_safe_link};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use regex::Regex;

use super::mentions::BREAK;

/// A bracket with nothing before it on its line but the markers of quotes and lists.
static OPENER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mR)^[ \t>*+.)0-9-]*\[").expect("the pattern is valid"));

/// A zero-width space turns a definition into text, unless it gives an address to a link.
pub fn with_definitions_shown(markdown: &str) -> String {
    if !markdown.contains("]:") {
        return markdown.to_owned();
    }
    let mut events = Parser::new_ext(markdown, OPTIONS).into_offset_iter();
    let (mut shown, mut labels) = (Vec::new(), Vec::new());
    for (event, range) in events.by_ref() {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::List(_) | Tag::Item)
            | Event::End(TagEnd::BlockQuote(_) | TagEnd::List(_) | TagEnd::Item) => continue,
            Event::Start(Tag::Link { id, .. } | Tag::Image { id, .. }) => labels.push(id),
            _ => {}
        }
        shown.push(range);
    }
    let used = (labels.iter())
        .filter_map(|label| events.reference_definitions().get(label))
        .filter(|it| is_safe_link(&it.dest) || it.dest.contains(['/', '#']));
    shown.extend(used.map(|it| it.span.clone()));
    let edits = gaps(shown, markdown.len()).flat_map(|gap| {
        let brackets = OPENER.find_iter(&markdown[gap.clone()]);
        brackets.map(move |found| gap.start + found.end() - 1)
    });
    edit(markdown, edits.map(|at| (at..at, BREAK)).collect())
}

/// What the ranges leave of `0..end`.
fn gaps(mut ranges: Vec<Range<usize>>, end: usize) -> impl Iterator<Item = Range<usize>> {
    ranges.push(end..end);
    ranges.sort_by_key(|range| range.start);
    let mut done = 0;
    ranges.into_iter().filter_map(move |range| {
        let gap = done..range.start;
        done = done.max(range.end);
        (!gap.is_empty()).then_some(gap)
    })
}
