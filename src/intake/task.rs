//! An event in words: the agent's task, and a title for lists.

use nightdesk_core::event::{Event, Origin};
use nightdesk_core::template::Scope;
use nightdesk_core::text::excerpt;
use serde_json::Value;

use crate::config::TriggerConfig;

pub fn render(trigger: &TriggerConfig, event: &Event) -> Result<String, String> {
    match &trigger.prompt {
        None => Ok(compactly(event)),
        Some(prompt) => prompt
            .render(&Scope::default().with("event", event))
            .map_err(|error| format!("the `prompt` template failed: {error}")),
    }
}

fn compactly(event: &Event) -> String {
    let heading = format!(
        "An event of type `{}` has come from the trigger `{}`.",
        event.kind, event.trigger
    );
    let body = match lean(&event.payload, event.origin.as_ref()) {
        None => return heading,
        Some(Value::String(text)) => text,
        Some(json) => json.to_string(),
    };
    format!(
        "{heading}\n<event>\n{}\n</event>",
        body.replace("</event>", "<\\/event>")
    )
}

/// Without empty values, and without what a known sender adds for machines alone.
fn lean(value: &Value, origin: Option<&Origin>) -> Option<Value> {
    let is_noise = |key: &str| match origin {
        Some(Origin::GitHub { .. }) => {
            key != "html_url"
                && (key.ends_with("_url")
                    || matches!(key, "url" | "node_id" | "_links" | "reactions"))
        }
        Some(Origin::Mail(_)) => key == "full_text",
        _ => false,
    };
    match value {
        Value::Null => None,
        Value::Array(items) => Some(
            items
                .iter()
                .map(|item| lean(item, origin).unwrap_or_default())
                .collect(),
        ),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| !is_noise(key));
            let kept: serde_json::Map<_, _> = kept
                .filter_map(|(key, item)| Some((key.clone(), lean(item, origin)?)))
                .collect();
            (!kept.is_empty()).then_some(Value::Object(kept))
        }
        other => Some(other.clone()),
    }
}

/// What the sender wrote, if the event is a message in a conversation.
pub fn words(event: &Event) -> Option<&str> {
    let pointer = match event.origin.as_ref()? {
        Origin::Mail(mail) if mail.automatic => return None,
        Origin::Mail(_) => "/text",
        Origin::GitHub { .. } if !event.kind.ends_with(".created") => return None,
        Origin::GitHub { .. } => "/comment/body",
        Origin::Slack { .. } => "/event/text",
        Origin::Telegram { .. } => "/message/text",
    };
    event.payload.pointer(pointer)?.as_str()
}

pub(super) fn title(trigger: &TriggerConfig, event: &Event, task: Option<&str>) -> String {
    let named = ["/subject", "/issue/title", "/pull_request/title", "/title"]
        .iter()
        .find_map(|at| event.payload.pointer(at)?.as_str());
    let title = named
        .or_else(|| words(event))
        .or(task.filter(|_| trigger.prompt.is_some()))
        .map(|text| excerpt(text, 80));
    title
        .filter(|title| !title.is_empty())
        .unwrap_or_else(|| excerpt(&format!("{}: {}", event.trigger, event.kind), 80))
}
