//! A press on a request's button, and showing what came of it.

use std::sync::Arc;

use nightdesk_core::chat::{Press, Pressed};
use nightdesk_core::text::excerpt;
use serde_json::{Value, json};

use super::api::BotApi;
use crate::chat::api::try_thrice;

/// Telegram shows 200 characters, and an excerpt may add one.
const MAX_EXCUSE_CHARS: usize = 199;

/// The query's `message.from` is the bot. Who pressed is its `from`.
pub fn read(query: &Value) -> Option<Press> {
    Some(Press {
        button: query["data"].as_str()?.parse().ok()?,
        sender: format!("telegram:{}", query["from"]["id"].as_i64()?),
    })
}

/// The person's app shows a spinner until the query is answered, whatever its button was.
pub async fn show(api: Arc<BotApi>, query: Value, pressed: Option<Pressed>) {
    let mut answer = json!({ "callback_query_id": query["id"] });
    if let Some(excuse) = pressed.as_ref().and_then(Pressed::excuse) {
        answer["text"] = json!(excerpt(&excuse, MAX_EXCUSE_CHARS));
        answer["show_alert"] = json!(true);
    }
    let answered = try_thrice("answer a press in Telegram", || {
        api.call::<Value>("answerCallbackQuery", &answer)
    });
    let verdict = pressed.as_ref().and_then(Pressed::verdict);
    let edited = async {
        if let Some(edit) = verdict.and_then(|verdict| edit(&query, verdict)) {
            let call = || api.call::<Value>("editMessageText", &edit);
            try_thrice("show a decision in Telegram", call).await;
        }
    };
    tokio::join!(answered, edited);
}

/// An edit that names no buttons removes them. The channel has left room for the verdict.
fn edit(query: &Value, verdict: &str) -> Option<Value> {
    let message = &query["message"];
    let rows = message["reply_markup"]["inline_keyboard"].as_array()?;
    // The message may have been edited already, and a client can send any data for any message.
    let mut buttons = rows.iter().filter_map(Value::as_array).flatten();
    buttons.find(|button| button["callback_data"] == query["data"])?;
    Some(json!({
        "chat_id": message["chat"]["id"],
        "message_id": message["message_id"],
        "text": format!("{}\n\n{verdict}", message["text"].as_str()?),
        "entities": message.get("entities").unwrap_or(&json!([])),
        "link_preview_options": { "is_disabled": true },
    }))
}
