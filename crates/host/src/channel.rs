//! What the outbox asks of a channel.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::chat::PostId;
use nightdesk_core::event::{Attachment, Origin};
use nightdesk_core::message::Message;
use nightdesk_core::problems::Problems;
use nightdesk_core::template::Template;

use crate::environment::Environment;
use crate::login::SignIn;

use nightdesk_core::message::SendError;

/// A channel's table in the config file.
pub trait ChannelSettings {
    /// Reports what can be known to be wrong without reading a secret or using the network.
    fn check(&self, _problems: &mut Problems) {}

    /// Reads its secrets, and does not use the network.
    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>>;

    /// Whether it has no destination of its own, and answers where the event came from.
    fn answers_sender(&self) -> bool {
        false
    }

    /// Whether a message about an event from there has anywhere to go.
    fn reaches(&self, _origin: Option<&Origin>) -> bool {
        true
    }

    /// Who may answer a request sent here by replying, written like an event's `sender`.
    fn responders(&self) -> Vec<String> {
        Vec::new()
    }

    /// What it adds below each message, and what a reply may therefore quote.
    fn signature(&self) -> Option<&str> {
        None
    }

    /// What `nightdesk login` needs, if it uses OAuth.
    fn sign_in(&self, _environment: &Environment) -> anyhow::Result<Option<Box<dyn SignIn>>> {
        Ok(None)
    }

    /// A template over `run` and `event` for a result's subject.
    fn subject(&self) -> Option<&Template> {
        None
    }
}

#[async_trait]
pub trait Channel: Send + Sync {
    /// One attempt at one part, counted from zero. A message always splits the same way.
    async fn send(&self, outgoing: &Outgoing<'_>, part: usize) -> Result<Sent, SendError>;

    /// Tries the address and credentials without sending anything, and says how to mend them.
    async fn probe(&self) -> anyhow::Result<()>;

    /// How many messages may be under way at once. With one, they arrive in order.
    fn concurrency(&self) -> usize {
        1
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Outgoing<'a> {
    /// The same on every retry.
    pub id: &'a str,
    pub created: Timestamp,
    pub message: &'a Message,
    /// The bytes of the message's `files`.
    pub files: &'a [Attachment],
    /// Whether its request gets Approve and Deny buttons.
    pub has_buttons: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sent {
    Whole,
    MoreParts,
    /// The part has become a message in a chat, to which people can reply.
    Posted {
        id: PostId,
        is_last: bool,
    },
}

impl Sent {
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Whole | Self::Posted { is_last: true, .. })
    }

    /// After `part`, counted from zero, of so many `parts`.
    pub fn after(part: usize, parts: usize) -> Self {
        if part + 1 < parts {
            Self::MoreParts
        } else {
            Self::Whole
        }
    }
}
