//! The numbers of list items as they were written. Markdown counts on from the first, which would
//! turn a list of years or tickets into other ones.

use std::ops::Range;

use pulldown_cmark::{Event, Tag, TagEnd};

/// For each item, its number if counting on would give another. A `1.` stands for the next number.
pub(super) fn out_of_turn<'a>(
    markdown: &str,
    events: impl IntoIterator<Item = (Event<'a>, Range<usize>)>,
) -> std::vec::IntoIter<Option<u64>> {
    let (mut lists, mut items) = (Vec::new(), Vec::new());
    for (event, range) in events {
        match (event, lists.last_mut()) {
            (Event::Start(Tag::List(first)), _) => lists.push(first),
            (Event::End(TagEnd::List(_)), _) => _ = lists.pop(),
            (Event::Start(Tag::Item), Some(Some(next))) => {
                let mut parts = markdown[range].trim_start().split(['.', ')']);
                let written = parts.next().and_then(|digits| digits.parse().ok());
                let own = written.filter(|it| *it != 1 && it != next);
                *next = own.unwrap_or(*next) + 1;
                items.push(own);
            }
            (Event::Start(Tag::Item), _) => items.push(None),
            _ => {}
        }
    }
    items.into_iter()
}
