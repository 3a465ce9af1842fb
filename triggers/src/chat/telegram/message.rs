//! What an update of Telegram's Bot API means. A webhook and polling bring the same ones.

use nightdesk_core::chat::{ChatReply, PostId};
use nightdesk_core::event::Origin;
use nightdesk_core::submission::Addressed;
use serde::Deserialize;
use serde_json::Value;

use crate::chat::allow::Service;
use crate::chat::filter::{Filter, Skip};
use crate::facts::Facts;

/// As `getMe` gives it.
#[derive(Deserialize)]
pub struct Bot {
    id: i64,
    username: String,
}

struct Message<'a> {
    json: &'a Value,
    id: i64,
    chat_id: i64,
    user: i64,
    topic_id: Option<i64>,
}

/// Without `bot`, every message counts as written to it.
pub fn read(update: &Value, filter: Filter, bot: Option<&Bot>) -> Result<Facts, Skip> {
    let message = Message::new(update)?;
    let (chat_id, user) = (message.chat_id, message.user.to_string());
    let addressed = match bot.is_none_or(|bot| message.is_for(bot)) {
        true => Addressed::Directly,
        false => Addressed::Overheard,
    };
    Ok(Facts {
        addressed: filter.pass(Service::Telegram, Some(&user), addressed)?,
        id: update["update_id"].as_i64().map(|id| id.to_string()),
        twin: None,
        kind: Some("message".to_owned()),
        sender: Some(format!("telegram:{user}")),
        conversation: Some(match message.topic_id {
            Some(topic_id) => format!("telegram:{chat_id}:{topic_id}"),
            None => format!("telegram:{chat_id}"),
        }),
        origin: Some(message.origin()),
    })
}

/// Set for a person's new message that answers a bot's.
pub fn reply(update: &Value) -> Option<ChatReply> {
    let message = Message::new(update).ok()?;
    let answered = message.answered()?;
    (answered["from"]["is_bot"] == true).then_some(())?;
    let (bot, to) = (answered["from"]["id"].as_i64()?, &answered["message_id"]);
    let text = message.json["text"].as_str();
    Some(ChatReply {
        // In a private chat, the bot says whose numbering it is.
        id: PostId::telegram(bot, message.chat_id, message.id),
        to: PostId::telegram(bot, message.chat_id, to.as_i64()?),
        sender: format!("telegram:{}", message.user),
        text: message.with_hidden_links(text.unwrap_or_default()),
        has_more_than_text: text.is_none(),
        origin: message.origin(),
    })
}

impl<'a> Message<'a> {
    fn new(update: &'a Value) -> Result<Self, Skip> {
        let json = &update["message"];
        let (Some(chat_id), Some(id), Some(user)) = (
            json["chat"]["id"].as_i64(),
            json["message_id"].as_i64(),
            json["from"]["id"].as_i64(),
        ) else {
            let reason = "this Telegram update is not a new message";
            return Err(Skip::Ordinary(reason.to_owned()));
        };
        if json["from"]["is_bot"] == true {
            return Err(Skip::Ordinary("a Telegram bot wrote this".to_owned()));
        }
        // Outside forums, the same field names a chain of replies, to which nothing can be sent.
        let topic_id =
            (json["message_thread_id"].as_i64()).filter(|_| json["is_topic_message"] == true);
        Ok(Self {
            json,
            id,
            chat_id,
            user,
            topic_id,
        })
    }

    fn origin(&self) -> Origin {
        Origin::Telegram {
            chat_id: self.chat_id,
            message_id: self.id,
            topic_id: self.topic_id,
        }
    }

    /// In a forum, a message that answers nothing answers the start of its topic.
    fn answered(&self) -> Option<&'a Value> {
        let answered = self.json.get("reply_to_message");
        answered.filter(|it| it.get("forum_topic_created").is_none())
    }

    fn is_for(&self, bot: &Bot) -> bool {
        let text = (self.json["text"].as_str()).or(self.json["caption"].as_str());
        let text = text.unwrap_or_default();
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let is_named = text.split('@').skip(1).any(|rest| {
            let name = rest.split(|c| !is_in_name(c)).next();
            name.is_some_and(|name| name.eq_ignore_ascii_case(&bot.username))
        });
        let first_word = text.split_whitespace().next().unwrap_or_default();
        let is_command = (first_word.strip_prefix('/'))
            .is_some_and(|name| !name.is_empty() && name.chars().all(is_in_name));
        self.json["chat"]["type"] == "private"
            || is_named
            || is_command
            || self.answered().is_some_and(|it| it["from"]["id"] == bot.id)
    }

    /// The address behind linked words is not in the text.
    fn with_hidden_links(&self, text: &str) -> String {
        let entities = self.json["entities"].as_array().into_iter().flatten();
        let links = entities.filter_map(|entity| entity["url"].as_str());
        Vec::from_iter([text].into_iter().chain(links)).join("\n")
    }
}
