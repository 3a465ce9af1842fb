//! What each kind of sender's request means: its id, its type and who is behind it.

mod chat;
mod forge;

use jiff::Timestamp;
use nightdesk_core::event::{Event, Origin};
use nightdesk_core::submission::Twin;
use serde_json::Value;

use super::config::{Scheme, WebhookConfig};
use super::headers::Headers;

/// The type of an event whose sender names none.
const UNTYPED: &str = "webhook";

/// A verified request that starts no run.
pub enum NoEvent {
    /// Slack tests a new URL by asking for this text back.
    Challenge(String),
    /// It is not for an agent, for this reason.
    Unwanted(String),
}

#[derive(Default)]
pub struct Facts {
    /// The same on every delivery of this event.
    pub id: Option<String>,
    pub twin: Option<Twin>,
    pub kind: Option<String>,
    pub sender: Option<String>,
    pub conversation: Option<String>,
    pub origin: Option<Origin>,
}

impl Facts {
    pub fn into_event(self, trigger: &str, time: Timestamp, payload: Value) -> Event {
        let id = (self.id).unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)));
        let kind = self.kind.as_deref().unwrap_or(UNTYPED);
        Event {
            sender: self.sender,
            conversation: self.conversation,
            origin: self.origin,
            ..Event::new(id, trigger, kind, time, payload)
        }
    }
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
            (Scheme::GitLab | Scheme::Standard, _) => (get("webhook-id"), None),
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
    let facts = match config.verify {
        Scheme::GitHub => forge::github(config, envelope.name, payload)?,
        Scheme::Gitea | Scheme::Forgejo => forge::gitea(envelope.name, payload),
        Scheme::GitLab => forge::gitlab(payload),
        Scheme::Slack => chat::slack(config, payload)?,
        Scheme::Telegram => chat::telegram(config, payload)?,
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

fn owned(text: &Value) -> Option<String> {
    text.as_str()
        .filter(|text| !text.is_empty())
        .map(String::from)
}
