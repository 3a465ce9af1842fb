use std::sync::Arc;

use anyhow::Context;
use nightdesk_core::chat::{Button, PostId};
use nightdesk_core::event::Origin;
use nightdesk_core::message::{Message, SendError};
use nightdesk_core::problems::Problems;
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::service::{Service, approvers_reply, channel, no_destination};
use crate::endpoint::{Answer, Endpoint};
use crate::markdown::{Dialect, Limit, Mentions, quotes_as_code, telegram_as_plain};

const LIMIT: Limit = Limit::Characters(4096);
/// Leaves room for the line that says who decided.
const REQUEST_LIMIT: Limit = Limit::Characters(3800);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct TelegramSettings {
    /// The bot's token, from BotFather; required.
    token: Setting,
    /// The chat to post in, as a number or "@name"; default: the chat that the event came from.
    chat_id: Option<ChatId>,
    /// The Bot API's address; default "https://api.telegram.org".
    base_url: Option<Setting>,
    /// Whether `@name` notifies that person; default false.
    #[serde(default)]
    mentions: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
enum ChatId {
    Number(i64),
    Text(Setting),
}

impl ChannelSettings for TelegramSettings {
    fn check(&self, problems: &mut Problems) {
        if let Some(url) = &self.base_url {
            url.check_url(&mut problems.at("base_url"));
        }
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        Ok(channel(Telegram {
            api: Endpoint::api(
                environment,
                self.base_url.as_ref(),
                "https://api.telegram.org",
            )?,
            bot: format!("bot{}", environment.secret(&self.token)?),
            chat_id: match &self.chat_id {
                Some(ChatId::Number(id)) => Some(json!(id)),
                Some(ChatId::Text(setting)) => Some(json!(environment.text(setting)?)),
                None => None,
            },
            mentions: Mentions::allowed_if(self.mentions),
        }))
    }

    fn answers_sender(&self) -> bool {
        self.chat_id.is_none()
    }

    fn reaches(&self, origin: Option<&Origin>) -> bool {
        !self.answers_sender() || matches!(origin, Some(Origin::Telegram { .. }))
    }
}

struct Telegram {
    api: Endpoint,
    /// The path segment that holds the token.
    bot: String,
    chat_id: Option<Value>,
    mentions: Mentions,
}

impl Telegram {
    async fn call(&self, method: &str, arguments: &Value) -> Result<Answer, SendError> {
        let request = self.api.client.post(self.api.below(&[&self.bot, method]));
        let answer = self.api.ask(request.json(arguments)).await?;
        Ok(answer.with_wait_at("/parameters/retry_after"))
    }

    fn destination(&self, message: &Message) -> Result<Value, SendError> {
        if let (Some(chat_id), None) = (&self.chat_id, approvers_reply(message)) {
            return Ok(json!({ "chat_id": chat_id }));
        }
        let Some(Origin::Telegram {
            chat_id,
            message_id,
            topic_id,
        }) = &message.origin
        else {
            return Err(no_destination("Telegram", "chat_id"));
        };
        let reply = json!({ "message_id": message_id, "allow_sending_without_reply": true });
        let mut destination = json!({ "chat_id": chat_id, "reply_parameters": reply });
        if let Some(topic_id) = topic_id {
            destination["message_thread_id"] = json!(topic_id);
        }
        Ok(destination)
    }

    /// `plain` is the destination, and the text to send if Telegram refuses `html`.
    async fn send(&self, html: &str, mut plain: Value) -> Result<Answer, SendError> {
        plain["link_preview_options"] = json!({ "is_disabled": true });
        let mut formatted = plain.clone();
        formatted["text"] = json!(html);
        formatted["parse_mode"] = json!("HTML");
        if let Some(fields) = formatted.as_object_mut() {
            fields.shift_remove("entities");
        }

        let mut answer = self.call("sendMessage", &formatted).await?;
        // A group that becomes a supergroup gets a new id.
        if let Some(moved) = answer.json().pointer("/parameters/migrate_to_chat_id") {
            tracing::warn!(chat_id = %moved, "a Telegram chat has a new id");
            formatted["chat_id"] = moved.clone();
            plain["chat_id"] = moved.clone();
            answer = self.call("sendMessage", &formatted).await?;
        }
        // Both "can't parse entities" and ENTITY_ codes are about the markup alone.
        if answer.status == 400 && answer.body.to_lowercase().contains("entit") {
            answer = self.call("sendMessage", &plain).await?;
        }
        answer.success()
    }
}

impl Service for Telegram {
    fn parts(&self, markdown: &str) -> Vec<String> {
        Dialect::Telegram.parts(markdown, LIMIT, self.mentions)
    }

    async fn post(&self, html: &str, message: &Message) -> Result<(), SendError> {
        let mut plain = self.destination(message)?;
        plain["text"] = json!(telegram_as_plain(html));
        self.send(html, plain).await.map(drop)
    }

    /// Telegram finds mentions, commands and links everywhere but in code.
    fn request_parts(&self, markdown: &str) -> Vec<String> {
        Dialect::Telegram.parts(&quotes_as_code(markdown), REQUEST_LIMIT, self.mentions)
    }

    async fn post_request(
        &self,
        html: &str,
        message: &Message,
        buttons: &[Button],
    ) -> Result<Option<PostId>, SendError> {
        let (mut plain, text) = (self.destination(message)?, telegram_as_plain(html));
        let length = text.encode_utf16().count();
        plain["entities"] = json!([{ "type": "pre", "offset": 0, "length": length }]);
        plain["text"] = json!(text);
        if !buttons.is_empty() {
            let key = |it: &Button| json!({ "text": it.label(), "callback_data": it.to_string() });
            let row = Vec::from_iter(buttons.iter().map(key));
            plain["reply_markup"] = json!({ "inline_keyboard": [row] });
        }
        let answer = self.send(html, plain).await?.json();
        let number = |path| answer["result"].pointer(path).and_then(Value::as_i64);
        Ok(match ["/from/id", "/chat/id", "/message_id"].map(number) {
            [Some(bot), Some(chat), Some(id)] => Some(PostId::telegram(bot, chat, id)),
            _ => None,
        })
    }

    async fn probe(&self) -> anyhow::Result<()> {
        let me = self.call("getMe", &json!({})).await?;
        me.success().context("check `token`")?;
        if let Some(chat_id) = &self.chat_id {
            let chat = self.call("getChat", &json!({ "chat_id": chat_id })).await?;
            chat.success()
                .context("check `chat_id`, and add the bot to that chat or write to it first")?;
        }
        Ok(())
    }
}
