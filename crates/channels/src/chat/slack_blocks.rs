//! Slack's Block Kit, in which a quote can be plain text, and a message can have buttons.

use nightdesk_core::chat::Button;
use serde_json::{Value, json};

use crate::markdown::{Dialect, Limit, Mentions, quotes_as_code};

/// What a section block holds.
const LIMIT: Limit = Limit::Characters(3000);
/// A message has 50 blocks at most, and the buttons are one.
const MAX_STRETCHES: usize = 49;

/// Parts in mrkdwn, each of which [`blocks`] can turn into one message.
pub fn parts(markdown: &str, mentions: Mentions) -> Vec<String> {
    let parts = Dialect::Slack.parts(&quotes_as_code(markdown), LIMIT, mentions);
    let within_blocks = |part: &String| {
        let stretches = stretches(part);
        Vec::from_iter(stretches.chunks(MAX_STRETCHES).map(|some| some.join("\n")))
    };
    parts.iter().flat_map(within_blocks).collect()
}

pub fn blocks(part: &str, buttons: &[Button]) -> Vec<Value> {
    let mut blocks = Vec::from_iter(stretches(part).iter().filter_map(|it| block(it)));
    if !buttons.is_empty() {
        let elements = Vec::from_iter(buttons.iter().map(button));
        blocks.push(json!({ "type": "actions", "elements": elements }));
    }
    blocks
}

/// Quoted lines and other lines, by turns. Any other `>` has been escaped.
fn stretches(part: &str) -> Vec<String> {
    let lines = Vec::from_iter(part.split('\n'));
    let stretches = lines.chunk_by(|a, b| a.starts_with('>') == b.starts_with('>'));
    stretches.map(|lines| lines.join("\n")).collect()
}

/// Slack refuses a block without text.
fn block(stretch: &str) -> Option<Value> {
    if !stretch.starts_with('>') {
        // Unless it is verbatim, Slack finds mentions such as `@channel` by itself.
        let text = json!({ "type": "mrkdwn", "text": stretch.trim(), "verbatim": true });
        return (!stretch.trim().is_empty()).then(|| json!({ "type": "section", "text": text }));
    }
    let unmarked = |line: &str| line.strip_prefix("> ").unwrap_or(&line[1..]).to_owned();
    let text = Vec::from_iter(stretch.split('\n').map(unmarked)).join("\n");
    let text = (text.replace("&lt;", "<").replace("&gt;", ">")).replace("&amp;", "&");
    let elements = json!([{ "type": "text", "text": text }]);
    let quote = json!({ "type": "rich_text_quote", "elements": elements });
    (!text.trim().is_empty()).then(|| json!({ "type": "rich_text", "elements": [quote] }))
}

fn button(button: &Button) -> Value {
    json!({
        "type": "button",
        "action_id": button.label().to_lowercase(),
        "value": button.to_string(),
        "text": { "type": "plain_text", "text": button.label() },
        "style": if button.approves { "primary" } else { "danger" },
    })
}
