use std::sync::Arc;

use nightdesk_core::markdown::source::events;
use nightdesk_core::message::{Message, SendError};
use nightdesk_core::problems::Problems;
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use pulldown_cmark::{Event, Tag, TagEnd};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::service::{Service, channel};
use crate::endpoint::Endpoint;
use crate::markdown::{self, Limit, Mentions};

/// Teams takes 28 KB of JSON, in which a character may be six bytes.
const LIMIT: Limit = Limit::Characters(4500);
const MAX_BODY_BYTES: usize = 27_500;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct TeamsSettings {
    /// The URL of a workflow that posts webhook requests to a channel; required.
    url: Setting,
}

impl ChannelSettings for TeamsSettings {
    fn check(&self, problems: &mut Problems) {
        self.url.check_url(&mut problems.at("url"));
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        Ok(channel(Teams(Endpoint::secret(environment, &self.url)?)))
    }
}

struct Teams(Endpoint);

impl Service for Teams {
    fn parts(&self, text: &str) -> Vec<String> {
        let text = markdown::headings_as_bold(&markdown::tables_as_code(text));
        // A card's text cannot mention anyone by itself.
        markdown::split(&text, LIMIT, Mentions::Allowed)
    }

    async fn post(&self, text: &str, _: &Message) -> Result<(), SendError> {
        let card = json!({
            "type": "AdaptiveCard",
            "version": "1.2",
            "body": body(text),
            "msteams": { "width": "Full" },
        });
        let attachment =
            json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
        let body = json!({ "type": "message", "attachments": [attachment] });
        let answer = self.0.ask(self.0.post().json(&body)).await?;
        answer.success().map(drop)
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.0.probe_host().await
    }
}

/// A `TextBlock` knows no code, and needs an empty line for a line break. Code gets an element of
/// its own, in which nothing is markup.
fn body(markdown: &str) -> Vec<Value> {
    let (mut body, mut prose, mut listing) = (Vec::new(), String::new(), None::<String>);
    let (mut done, mut lists) = (0, 0);
    for (event, range) in events(markdown) {
        match (event, &mut listing) {
            (Event::Start(Tag::List(_)), _) => lists += 1,
            (Event::End(TagEnd::List(_)), _) => lists -= 1,
            (Event::SoftBreak | Event::HardBreak, _) if lists == 0 && range.start >= done => {
                prose += &markdown[done..range.start];
                prose += "\n\n";
                done = range.end;
            }
            (Event::Start(Tag::CodeBlock(kind)), _) if range.start >= done => {
                // What stands before it on its line is the mark of a quote or a list.
                prose += markdown[done..range.start].trim_end_matches([' ', '>']);
                body.extend(text_block(&std::mem::take(&mut prose)));
                let first_line = markdown::fence_words(&kind).unwrap_or_default();
                (done, listing) = (range.end, Some(first_line));
            }
            (Event::Text(text), Some(listing)) => listing.push_str(&text),
            (Event::End(TagEnd::CodeBlock), listing) => {
                body.extend(listing.take().as_deref().and_then(code_block));
            }
            _ => {}
        }
    }
    body.extend(text_block(&(prose + &markdown[done..])));
    // Each element costs bytes, so hundreds of them go as one.
    if body.is_empty() || json!(body).to_string().len() > MAX_BODY_BYTES {
        return Vec::from_iter(code_block(markdown));
    }
    body
}

fn text_block(text: &str) -> Option<Value> {
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    Some(json!({ "type": "TextBlock", "text": text, "wrap": true }))
}

/// Teams drops spaces at the start of a line, and all but one of several.
fn code_block(code: &str) -> Option<Value> {
    let code = Some(code.trim_end()).filter(|code| !code.is_empty())?;
    let mut text = String::new();
    for character in code.chars() {
        let is_kept = text.ends_with(|last: char| !last.is_whitespace());
        text.push(match character {
            ' ' if !is_kept => '\u{a0}',
            other => other,
        });
    }
    let run = json!({ "type": "TextRun", "text": text, "fontType": "Monospace" });
    Some(json!({ "type": "RichTextBlock", "inlines": [run] }))
}
