//! Slack's Events API and Telegram's updates.

use nightdesk_core::event::Origin;
use nightdesk_core::submission::Twin;
use serde_json::Value;

use super::{Facts, NoEvent, owned};
use crate::webhook::WebhookConfig;

pub fn slack(config: &WebhookConfig, payload: &mut Value) -> Result<Facts, NoEvent> {
    // Slack's old verification secret comes with every event, and must not be stored with it.
    if let Some(envelope) = payload.as_object_mut() {
        envelope.shift_remove("token");
    }
    match (payload["type"].as_str(), owned(&payload["challenge"])) {
        (Some("url_verification"), Some(challenge)) => return Err(NoEvent::Challenge(challenge)),
        (Some("event_callback"), _) => {}
        (other, _) => {
            let what = other.unwrap_or("this request");
            return Err(NoEvent::Unwanted(format!("{what} is not a Slack event")));
        }
    }
    let event = &payload["event"];
    if event["bot_id"].is_string() {
        return Err(NoEvent::Unwanted("a Slack bot wrote this".to_owned()));
    }
    // Edits, deletions and joins arrive as messages too.
    if let Some(subtype) = event["subtype"].as_str()
        && !matches!(subtype, "file_share" | "thread_broadcast")
    {
        return Err(NoEvent::Unwanted(format!(
            "Slack's {subtype} is not a new message"
        )));
    }
    let user = event["user"].as_str();
    if !config.allows(user.unwrap_or_default()) {
        return Err(not_allowed("Slack", user.unwrap_or("(none)")));
    }
    let thread_ts = owned(&event["thread_ts"]).or_else(|| owned(&event["ts"]));
    let place = owned(&event["channel"]).zip(thread_ts);
    Ok(Facts {
        id: owned(&payload["event_id"]),
        twin: twin(event),
        kind: owned(&event["type"]),
        sender: user.map(|user| format!("slack:{user}")),
        conversation: (place.as_ref()).map(|(channel, ts)| format!("slack:{channel}:{ts}")),
        origin: place.map(|(channel, thread_ts)| Origin::Slack { channel, thread_ts }),
    })
}

/// An app that also reads a channel's messages gets each mention twice, under different ids.
fn twin(event: &Value) -> Option<Twin> {
    let (own, other) = match event["type"].as_str()? {
        "app_mention" => ("app_mention", "message"),
        "message" => ("message", "app_mention"),
        _ => return None,
    };
    let (channel, ts) = (event["channel"].as_str()?, event["ts"].as_str()?);
    let [own, other] = [own, other].map(|kind| format!("{kind}:{channel}:{ts}"));
    Some(Twin { own, other })
}

pub fn telegram(config: &WebhookConfig, payload: &Value) -> Result<Facts, NoEvent> {
    let message = &payload["message"];
    let (Some(chat_id), Some(message_id), Some(user)) = (
        message["chat"]["id"].as_i64(),
        message["message_id"].as_i64(),
        message["from"]["id"].as_i64(),
    ) else {
        return Err(NoEvent::Unwanted(
            "this Telegram update is not a new message".to_owned(),
        ));
    };
    if message["from"]["is_bot"] == true {
        return Err(NoEvent::Unwanted("a Telegram bot wrote this".to_owned()));
    }
    if !config.allows(&user.to_string()) {
        return Err(not_allowed("Telegram", &user.to_string()));
    }
    // Outside forums, the same field names a chain of replies, to which nothing can be sent.
    let topic_id =
        (message["message_thread_id"].as_i64()).filter(|_| message["is_topic_message"] == true);
    Ok(Facts {
        id: payload["update_id"].as_i64().map(|id| id.to_string()),
        twin: None,
        kind: Some("message".to_owned()),
        sender: Some(format!("telegram:{user}")),
        conversation: Some(match topic_id {
            Some(topic_id) => format!("telegram:{chat_id}:{topic_id}"),
            None => format!("telegram:{chat_id}"),
        }),
        origin: Some(Origin::Telegram {
            chat_id,
            message_id,
            topic_id,
        }),
    })
}

fn not_allowed(service: &str, user: &str) -> NoEvent {
    NoEvent::Unwanted(format!("the {service} user {user} is not in `allow`"))
}
