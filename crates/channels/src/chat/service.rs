//! What chat channels share: a message goes out as parts, one in each attempt.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nightdesk_core::message::{Message, SendError};
use nightdesk_core::text::cut_middle;
use nightdesk_host::channel::{Channel, Outgoing, Sent};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

/// Keeps one runaway answer from burying a room.
const MAX_TEXT_BYTES: usize = 100_000;
/// For text that grows as it is rewritten, as one full of characters to escape does.
const MAX_PARTS: usize = 100;
/// A longer wait goes back to the outbox, where it is stored and can be seen.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// The Markdown in the service's dialect, in parts that it accepts.
    fn parts(&self, markdown: &str) -> Vec<String>;

    async fn post(&self, text: &str, message: &Message) -> Result<(), SendError>;

    async fn probe(&self) -> anyhow::Result<()>;
}

pub fn channel(service: impl Service) -> Arc<dyn Channel> {
    Arc::new(Chat {
        service,
        quiet_until: Mutex::new(Instant::now()),
    })
}

struct Chat<S> {
    service: S,
    /// A wait that the service asks for holds for every message, not only the one that it refused.
    quiet_until: Mutex<Instant>,
}

impl<S: Service> Chat<S> {
    async fn post(&self, text: &str, message: &Message) -> Result<(), SendError> {
        let mut quiet_until = self.quiet_until.lock().await;
        match quiet_until.saturating_duration_since(Instant::now()) {
            Duration::ZERO => {}
            wait if wait <= LONGEST_PAUSE => sleep(wait).await,
            wait => {
                return Err(SendError::Temporary {
                    reason: "the service has asked for a pause".to_owned(),
                    retry_after: Some(wait),
                });
            }
        }
        let outcome = self.service.post(text, message).await;
        if let Err(SendError::Temporary {
            retry_after: Some(wait),
            ..
        }) = outcome
        {
            *quiet_until = Instant::now() + wait;
        }
        outcome
    }
}

#[async_trait]
impl<S: Service> Channel for Chat<S> {
    async fn send(&self, outgoing: &Outgoing<'_>, part: usize) -> Result<Sent, SendError> {
        let mut parts = self.service.parts(&markdown(outgoing.message));
        if parts.is_empty() {
            // Every service refuses an empty message.
            parts.push("(no text)".to_owned());
        }
        if parts.len() > MAX_PARTS {
            let cut = parts.drain(MAX_PARTS - 1..).count();
            parts.push(format!("[... truncated: {cut} parts cut ...]"));
        }
        if let Some(text) = parts.get(part) {
            self.post(text, outgoing.message).await?;
        }
        Ok(Sent::after(part, parts.len()))
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.service.probe().await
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
