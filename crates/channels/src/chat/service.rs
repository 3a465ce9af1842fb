//! What chat channels share: a message goes out as parts, one in each attempt.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nightdesk_core::chat::{Button, PostId};
use nightdesk_core::event::Origin;
use nightdesk_core::message::{Kind, Message, SendError};
use nightdesk_core::slow;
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
const KEPT_MESSAGES: usize = 8;
/// A longer text is cut as slow work.
const QUICK_BYTES: usize = 16_000;

pub trait Service: Send + Sync + 'static {
    /// The Markdown in the service's dialect, in parts that it accepts.
    fn parts(&self, markdown: &str) -> Vec<String>;

    fn post(
        &self,
        text: &str,
        message: &Message,
    ) -> impl Future<Output = Result<(), SendError>> + Send;

    /// Like [`Self::parts`], for a request or an alert. Its quotes hold a stranger's or a model's
    /// words, which must stay text.
    fn request_parts(&self, markdown: &str) -> Vec<String> {
        self.parts(markdown)
    }

    /// Posts one of [`Self::request_parts`]. Gives its id, if a trigger can read replies to it.
    fn post_request(
        &self,
        text: &str,
        message: &Message,
        _buttons: &[Button],
    ) -> impl Future<Output = Result<Option<PostId>, SendError>> + Send {
        async { self.post(text, message).await.map(|()| None) }
    }

    fn probe(&self) -> impl Future<Output = anyhow::Result<()>> + Send;
}

pub fn channel(service: impl Service) -> Arc<dyn Channel> {
    Arc::new(Chat {
        service,
        quiet_until: Mutex::new(Instant::now()),
        prepared: Mutex::default(),
    })
}

struct Chat<S> {
    service: S,
    /// A wait that the service asks for holds for every message, not only the one that it refused.
    quiet_until: Mutex<Instant>,
    /// The latest messages of several parts, so that a text is cut once and not for each part.
    prepared: Mutex<VecDeque<Prepared>>,
}

/// A message's parts, with the Markdown that they were made from.
struct Prepared {
    markdown: String,
    is_request: bool,
    parts: Arc<[String]>,
}

impl<S: Service> Chat<S> {
    async fn parts(&self, message: &Message) -> Arc<[String]> {
        let (markdown, is_request) = (markdown(message), is_request(message));
        let mut prepared = self.prepared.lock().await;
        let is_same = |it: &&Prepared| it.is_request == is_request && it.markdown == markdown;
        if let Some(known) = prepared.iter().find(is_same) {
            return known.parts.clone();
        }
        let cut = || self.cut(&markdown, is_request);
        let parts: Arc<[String]> = slow::run_if(markdown.len() > QUICK_BYTES, cut).into();
        if parts.len() > 1 {
            prepared.truncate(KEPT_MESSAGES - 1);
            prepared.push_front(Prepared {
                markdown,
                is_request,
                parts: parts.clone(),
            });
        }
        parts
    }

    fn cut(&self, markdown: &str, is_request: bool) -> Vec<String> {
        let mut parts = match is_request {
            true => self.service.request_parts(markdown),
            false => self.service.parts(markdown),
        };
        if parts.is_empty() {
            // Every service refuses an empty message.
            parts.push("(no text)".to_owned());
        }
        if parts.len() > MAX_PARTS {
            let cut = parts.drain(MAX_PARTS - 1..).count();
            parts.push(format!("[... truncated: {cut} parts cut ...]"));
        }
        parts
    }

    async fn post(
        &self,
        text: &str,
        message: &Message,
        buttons: &[Button],
    ) -> Result<Option<PostId>, SendError> {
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
        let outcome = match is_request(message) {
            true => self.service.post_request(text, message, buttons).await,
            false => self.service.post(text, message).await.map(|()| None),
        };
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
        let message = outgoing.message;
        let parts = self.parts(message).await;
        let sent = Sent::after(part, parts.len());
        let Some(text) = parts.get(part) else {
            return Ok(sent);
        };
        // The buttons come last, so that nobody decides before all of the request has arrived.
        let is_last = sent.is_last();
        let request = (message.request.as_ref()).filter(|_| is_last && outgoing.has_buttons);
        let buttons = Vec::from_iter(request.into_iter().flat_map(|it| Button::pair(&it.id)));
        Ok(match self.post(text, message, &buttons).await? {
            Some(id) if message.request.is_some() => Sent::Posted { id, is_last },
            _ => sent,
        })
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.service.probe().await
    }
}

/// Also true for alerts and notices to approvers, which quote the same words.
fn is_request(message: &Message) -> bool {
    message.request.is_some() || (message.kind != Kind::Result && message.origin.is_none())
}

/// Where an approver wrote the reply that this message answers. Any channel answers there.
pub fn approvers_reply(message: &Message) -> Option<&Origin> {
    let is_answer = message.kind == Kind::Notice && message.request.is_some();
    message.origin.as_ref().filter(|_| is_answer)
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
