use nightdesk_core::markdown::source::{events, is_safe_link};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag, TagEnd, html};

use super::with_whole_tables;

/// HTML for a mail's body. Raw HTML stays text, an image becomes a link, and a link that is not
/// http, https or mailto becomes its label.
pub fn to_html(markdown: &str) -> String {
    // For each open link or image, whether it was written as a link.
    let mut links = Vec::new();
    let markdown = with_whole_tables(markdown);
    let safe = events(&markdown).filter_map(|(event, _)| match event {
        Event::Html(raw) | Event::InlineHtml(raw) => Some(Event::Text(raw)),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        // People and models alike end a line in a mail because they want it ended.
        Event::SoftBreak => Some(Event::HardBreak),
        Event::TaskListMarker(done) => Some(Event::Text(if done { "☑ " } else { "☐ " }.into())),
        Event::Start(
            Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            }
            | Tag::Image {
                link_type,
                dest_url,
                title,
                id,
            },
        ) => {
            let is_safe = link_type == LinkType::Email || is_safe_link(&dest_url);
            let is_written = is_safe && links.is_empty();
            links.push(is_written);
            is_written.then_some(Event::Start(Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            links.pop()?.then_some(Event::End(TagEnd::Link))
        }
        other => Some(other),
    });
    let mut page = String::new();
    html::push_html(&mut page, safe);
    page
}
