//! Words that Markdown puts into an element's attributes, where a reader would not see them.

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

/// Adds as text a link's title, its address if it has no label, and a fence's words.
pub(super) fn spelled_out<'a>(events: impl IntoIterator<Item = Event<'a>>) -> Vec<Event<'a>> {
    let (mut all, mut titles) = (Vec::new(), Vec::new());
    for event in events {
        let after = match &event {
            Event::Start(Tag::CodeBlock(kind)) => fence_words(kind),
            Event::Start(Tag::Link { title, .. } | Tag::Image { title, .. }) => {
                titles.push(title.clone());
                None
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                if let Some(Event::Start(
                    Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. },
                )) = all.last()
                {
                    all.push(Event::Text(dest_url.clone()));
                }
                let title = titles.pop().filter(|title| !title.is_empty());
                title.map(|title| format!(" ({title})"))
            }
            _ => None,
        };
        all.push(event);
        all.extend(after.map(|text| Event::Text(text.into())));
    }
    all
}

/// The line after an opening fence, if that is more than the name of a language.
pub(crate) fn fence_words(kind: &CodeBlockKind) -> Option<String> {
    match kind {
        CodeBlockKind::Fenced(words) if words.contains(char::is_whitespace) => {
            Some(format!("{words}\n"))
        }
        _ => None,
    }
}
