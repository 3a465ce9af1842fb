//! What each kind of sender's request means: its id, its type and who is behind it.

mod forge;

use nightdesk_core::chat::ChatReply;
use serde_json::Value;

use super::config::{Scheme, WebhookConfig};
use super::headers::Headers;
use super::standard;
use crate::chat::filter::Skip;
use crate::chat::{slack, telegram};
use crate::facts::{Facts, owned};

/// A verified request that starts no run.
pub enum NoEvent {
    /// Slack tests a new URL by asking for this text back.
    Challenge(String),
    /// It is not for an agent, for this reason.
    Unwanted(String),
    /// The same, and too common to record.
    Ignored(String),
}

/// What the sender says about an event outside its body.
#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    pub id: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl<'a> Envelope<'a> {
    pub fn of(config: &WebhookConfig, headers: Headers<'a>) -> Self {
        let get = |name: &str| headers.get(name);
        let (id, name) = match (config.verify, &config.hmac) {
            (Scheme::GitHub, _) => (get("X-GitHub-Delivery"), get("X-GitHub-Event")),
            (Scheme::Gitea | Scheme::Forgejo, _) => (
                get("X-Forgejo-Delivery").or(get("X-Gitea-Delivery")),
                get("X-Forgejo-Event").or(get("X-Gitea-Event")),
            ),
            (Scheme::GitLab, _) => (get("webhook-id"), None),
            (Scheme::Standard, _) => (get(standard::header_names(headers)[0]), None),
            (Scheme::Hmac, Some(custom)) => (
                custom.id_header.as_deref().and_then(get),
                custom.type_header.as_deref().and_then(get),
            ),
            _ => (None, None),
        };
        let id = id.or_else(|| get("Idempotency-Key"));
        Self { id, name }
    }
}

pub fn interpret(
    config: &WebhookConfig,
    envelope: Envelope,
    payload: &mut Value,
) -> Result<Facts, NoEvent> {
    let filter = config.filter();
    let skipped = |skip| match skip {
        Skip::Ordinary(reason) if filter.mentions_only => NoEvent::Ignored(reason),
        Skip::Ordinary(reason) | Skip::TurnedAway(reason) => NoEvent::Unwanted(reason),
    };
    let facts = match config.verify {
        Scheme::GitHub => forge::github(config, envelope.name, payload)?,
        Scheme::Gitea | Scheme::Forgejo => forge::gitea(envelope.name, payload)?,
        Scheme::GitLab => forge::gitlab(payload)?,
        Scheme::Slack => match owned(&payload["challenge"]) {
            Some(text) if payload["type"] == "url_verification" => {
                return Err(NoEvent::Challenge(text));
            }
            _ => slack::message::read(payload, filter).map_err(skipped)?,
        },
        Scheme::Telegram => telegram::message::read(payload, filter, None).map_err(skipped)?,
        Scheme::Stripe | Scheme::Standard => Facts {
            id: owned(&payload["id"]).filter(|_| config.verify == Scheme::Stripe),
            kind: owned(&payload["type"]),
            ..Facts::default()
        },
        Scheme::None | Scheme::Bearer | Scheme::Hmac => Facts::default(),
    };
    Ok(Facts {
        id: facts.id.or_else(|| envelope.id.map(String::from)),
        kind: facts.kind.or_else(|| envelope.name.map(String::from)),
        ..facts
    })
}

/// Set for a message in a chat that answers another.
pub fn reply(config: &WebhookConfig, payload: &Value) -> Option<ChatReply> {
    match config.verify {
        Scheme::Slack => slack::message::reply(payload),
        Scheme::Telegram => telegram::message::reply(payload),
        _ => None,
    }
}
