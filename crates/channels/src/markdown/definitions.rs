//! Lines such as `[note]: text`. A renderer hides them, and takes them for the addresses of links.

use std::ops::Range;
use std::sync::LazyLock;

use nightdesk_core::markdown::source::{OPTIONS, edit, events, is_safe_link};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use pulldown_cmark::{Event, LinkType, Parser, Tag, TagEnd};
use regex::Regex;

use super::mentions::BREAK;

/// A bracket with nothing before it on its line but the markers of quotes and lists.
static OPENER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mR)^[ \t>*+.)0-9-]*\[").expect("the pattern is valid"));

/// What would end a link's address, or the table cell that it is in.
const ENDS_AN_ADDRESS: &AsciiSet = &CONTROLS.add(b' ').add(b'(').add(b')').add(b'\\').add(b'|');

/// Gives each link its own address, so that it still works once it is cut from its definition.
pub fn with_inline_links(markdown: &str) -> String {
    let edits = events(markdown).filter_map(|(event, range)| {
        let Event::Start(Tag::Link {
            link_type,
            dest_url,
            ..
        }) = event
        else {
            return None;
        };
        let label = match link_type {
            LinkType::Reference => markdown[..range.end].rfind('[')?..range.end,
            // The parser leaves the `[]` out of the link's range.
            LinkType::Collapsed => range.end..range.end + "[]".len(),
            LinkType::Shortcut => range.end..range.end,
            _ => return None,
        };
        let address = utf8_percent_encode(&dest_url, ENDS_AN_ADDRESS);
        is_safe_link(&dest_url).then(|| (label, format!("({address})")))
    });
    edit(markdown, edits.collect())
}

/// A zero-width space turns a definition into text, unless it gives an address to a link.
pub fn with_definitions_shown(markdown: &str) -> String {
    if !markdown.contains("]:") || hidden_definitions(markdown).is_empty() {
        return markdown.to_owned();
    }
    // The definitions that follow such a text become a part of it, and their links would break.
    let markdown = with_inline_links(markdown);
    let edits = hidden_definitions(&markdown).into_iter();
    edit(&markdown, edits.map(|at| (at..at, BREAK)).collect())
}

/// The opening bracket of each definition that no link uses.
fn hidden_definitions(markdown: &str) -> Vec<usize> {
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
    let brackets = gaps(shown, markdown.len()).flat_map(|gap| {
        let brackets = OPENER.find_iter(&markdown[gap.clone()]);
        brackets.map(move |found| gap.start + found.end() - 1)
    });
    brackets.collect()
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
