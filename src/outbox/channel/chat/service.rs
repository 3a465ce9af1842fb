//! What chat channels share: a message goes out as parts, one in each attempt.

use std::fmt::Write;
use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_triggers::support::text::cut_middle;

use crate::outbox::Message;
use crate::outbox::channel::{Channel, Parcel, SendError, Sent};

/// Keeps one runaway answer from burying a room.
const MAX_TEXT_BYTES: usize = 100_000;

#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// The Markdown in the service's dialect, in parts that it accepts.
    fn parts(&self, markdown: &str) -> Vec<String>;

    async fn post(&self, text: &str, message: &Message) -> Result<(), SendError>;

    async fn probe(&self) -> anyhow::Result<()>;
}

pub fn channel(service: impl Service) -> Arc<dyn Channel> {
    Arc::new(Chat(service))
}

struct Chat<S>(S);

#[async_trait]
impl<S: Service> Channel for Chat<S> {
    async fn send(&self, parcel: &Parcel<'_>, part: usize) -> Result<Sent, SendError> {
        let mut parts = self.0.parts(&markdown(parcel.message));
        if parts.is_empty() {
            // Every service refuses an empty message.
            parts.push("(no text)".to_owned());
        }
        if let Some(text) = parts.get(part) {
            self.0.post(text, parcel.message).await?;
        }
        Ok(if part + 1 < parts.len() {
            Sent::MoreParts
        } else {
            Sent::Whole
        })
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.0.probe().await
    }
}

fn markdown(message: &Message) -> String {
    let mut text = cut_middle(&message.text, MAX_TEXT_BYTES).into_owned();
    if !message.files.is_empty() {
        let names: Vec<_> = message.files.iter().map(|file| &*file.name).collect();
        let _ = write!(text, "\n\nFiles not sent to chat: {}", names.join(", "));
    }
    text
}

/// For a channel that answers at an event's origin, given a message about an event from elsewhere.
pub fn no_destination(service: &str, key: &str) -> SendError {
    SendError::Permanent(format!(
        "the event did not come from {service}, and this channel has no `{key}`"
    ))
}
