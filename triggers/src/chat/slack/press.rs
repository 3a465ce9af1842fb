//! A press on a request's button, and showing what came of it.

use std::sync::Arc;

use nightdesk_core::chat::{Press, Pressed};
use serde_json::{Value, json};

use super::api::WebApi;
use crate::chat::api::try_thrice;

const VERDICT_BLOCK: &str = "verdict";

pub fn read(payload: &Value) -> Option<Press> {
    (payload["type"] == "block_actions").then_some(())?;
    Some(Press {
        button: payload["actions"][0]["value"].as_str()?.parse().ok()?,
        sender: format!("slack:{}", payload["user"]["id"].as_str()?),
    })
}

pub async fn show(api: Arc<WebApi>, payload: Value, pressed: Pressed) {
    let channel = &payload["channel"]["id"];
    if let Some((verdict, blocks)) = pressed
        .verdict()
        .zip(payload["message"]["blocks"].as_array())
    {
        let stays = |it: &&Value| it["type"] != "actions" && it["block_id"] != VERDICT_BLOCK;
        let mut blocks = Vec::from_iter(blocks.iter().filter(stays).cloned());
        let text = json!({ "type": "plain_text", "text": verdict });
        blocks.push(json!({ "type": "section", "block_id": VERDICT_BLOCK, "text": text }));
        let update = json!({
            "channel": channel,
            "ts": payload["container"]["message_ts"],
            "text": escape(verdict),
            "blocks": blocks,
        });
        let call = || api.call("chat.update", &update);
        try_thrice("show a decision in Slack", call).await;
    }
    if let Some(excuse) = pressed.excuse() {
        let user = &payload["user"]["id"];
        let note = json!({ "channel": channel, "user": user, "text": escape(&excuse) });
        let call = || api.call("chat.postEphemeral", &note);
        try_thrice("answer a press in Slack", call).await;
    }
}

fn escape(text: &str) -> String {
    (text.replace('&', "&amp;").replace('<', "&lt;")).replace('>', "&gt;")
}
