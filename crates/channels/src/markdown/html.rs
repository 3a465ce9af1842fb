use nightdesk_core::markdown::source::{events, is_safe_link};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag, TagEnd, html};

use super::attributes::spelled_out;
use super::{numbers, with_definitions_shown, with_whole_tables};

/// HTML for a mail's body. Raw HTML stays text, an image becomes a link, and a link that is not
/// http, https or mailto becomes its label and its address as text.
pub fn to_html(markdown: &str) -> String {
    // For each open link or image, what ends it.
    let mut links = Vec::new();
    let markdown = with_definitions_shown(&with_whole_tables(markdown));
    let mut numbers = numbers::out_of_turn(&markdown, events(&markdown));
    let safe = spelled_out(with_backslashes(&markdown))
        .into_iter()
        .filter_map(|event| match event {
            Event::Html(raw) | Event::InlineHtml(raw) => Some(Event::Text(raw)),
            Event::Start(Tag::HtmlBlock) => {
                Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)))
            }
            Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
            Event::Start(Tag::Item) => Some(match numbers.next().flatten() {
                Some(own) => Event::Html(format!("<li value=\"{own}\">").into()),
                None => event,
            }),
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
                links.push(match is_written {
                    true => Event::End(TagEnd::Link),
                    false => Event::Text(format!(" ({dest_url})").into()),
                });
                is_written.then_some(Event::Start(Tag::Link {
                    link_type,
                    dest_url,
                    title,
                    id,
                }))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => links.pop(),
            other => Some(other),
        });
    let mut page = String::new();
    html::push_html(&mut page, safe);
    page
}

/// The mail's plain part shows every backslash, and a path such as `\\files\_new` needs them all.
fn with_backslashes(markdown: &str) -> Vec<Event<'_>> {
    let (mut kept, mut shown_up_to, mut is_in_cell) = (Vec::new(), 0, false);
    for (event, range) in events(markdown) {
        let is_escaped = range.start > shown_up_to && markdown[..range.start].ends_with('\\');
        let has_lost_one = match &event {
            Event::Text(text) => is_escaped && !(is_in_cell && text.starts_with('|')),
            Event::HardBreak => markdown[range.clone()].starts_with('\\'),
            _ => false,
        };
        match event {
            Event::Start(Tag::TableCell) => is_in_cell = true,
            Event::End(TagEnd::TableCell) => is_in_cell = false,
            Event::Start(_) | Event::End(_) => {}
            _ => shown_up_to = range.end,
        }
        kept.extend(has_lost_one.then(|| Event::Text("\\".into())));
        kept.push(event);
    }
    kept
}
