use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::forge::{ForgeKind, ForgeOrigin};

/// Something that happened. Templates see it as `event`, and it is stored with its run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The sender's id for it, or a made-up one.
    pub id: String,
    pub trigger: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub time: Timestamp,
    #[serde(deserialize_with = "crate::json::compact")]
    pub payload: Value,
    /// Who caused it, as the verified source says: `mail:ann@example.com`, `github:octocat`.
    /// Rate limits and memories are kept apart by this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// The conversation it belongs to at its source: its thread, unless the trigger names another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// Where an answer to it goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl Event {
    /// The fields that a template may name after `event.`.
    pub const FIELDS: &[&str] = &[
        "id",
        "trigger",
        "type",
        "time",
        "payload",
        "sender",
        "conversation",
        "origin",
    ];

    pub fn new(id: String, trigger: &str, kind: &str, time: Timestamp, payload: Value) -> Self {
        Self {
            id,
            trigger: trigger.to_owned(),
            kind: kind.to_owned(),
            time,
            payload,
            sender: None,
            conversation: None,
            origin: None,
        }
    }

    /// The `sender` of a reply to our answer. That goes to whoever owns an unverified address.
    pub fn answerer(&self) -> Option<String> {
        match &self.origin {
            Some(Origin::Mail(mail)) if mail.unverified => Some(format!("mail:{}", mail.from)),
            _ => self.sender.clone(),
        }
    }

    /// Whether it names a writer whom nobody has vouched for.
    pub fn is_unverified(&self) -> bool {
        matches!(&self.origin, Some(Origin::Mail(mail)) if mail.unverified)
    }
}

/// The place an event came from. Recipients are taken from here, never from a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "service", rename_all = "lowercase")]
pub enum Origin {
    Mail(MailOrigin),
    GitHub(ForgeOrigin),
    Gitea(ForgeOrigin),
    GitLab(ForgeOrigin),
    Slack {
        channel: String,
        /// Absent for a direct message outside any thread.
        thread_ts: Option<String>,
    },
    Telegram {
        chat_id: i64,
        message_id: i64,
        topic_id: Option<i64>,
    },
}

impl Origin {
    pub fn on_forge(kind: ForgeKind, place: ForgeOrigin) -> Self {
        match kind {
            ForgeKind::GitHub => Self::GitHub(place),
            ForgeKind::Gitea => Self::Gitea(place),
            ForgeKind::GitLab => Self::GitLab(place),
        }
    }

    pub fn forge(&self) -> Option<(ForgeKind, &ForgeOrigin)> {
        match self {
            Self::GitHub(place) => Some((ForgeKind::GitHub, place)),
            Self::Gitea(place) => Some((ForgeKind::Gitea, place)),
            Self::GitLab(place) => Some((ForgeKind::GitLab, place)),
            Self::Mail(_) | Self::Slack { .. } | Self::Telegram { .. } => None,
        }
    }

    /// Whether someone there expects an answer.
    pub fn is_answerable(&self) -> bool {
        match self {
            Self::Mail(mail) => !mail.automatic,
            Self::GitHub(place) | Self::Gitea(place) | Self::GitLab(place) => {
                place.number.is_some() || place.commit.is_some()
            }
            Self::Slack { .. } | Self::Telegram { .. } => true,
        }
    }
}

/// What is needed to answer a mail in its thread, and to find it again in the mailbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MailOrigin {
    /// The bare address, in lower case.
    pub from: String,
    pub subject: String,
    /// Without angle brackets, like `references`.
    pub message_id: Option<String>,
    pub references: Vec<String>,
    /// Names the thread. Answers carry it in their Message-ID, so that replies find their way back.
    pub thread_token: String,
    /// It gets no reply.
    pub automatic: bool,
    /// A person may have written it all the same, who left no address that anybody reads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_address: bool,
    /// `from` is an address that anybody could have typed, as into a web form.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// UIDVALIDITY and UID; absent for a mail read from a file.
    pub uid: Option<(u32, u32)>,
}

impl MailOrigin {
    /// For [`Event::sender`]. Whoever types an address is not the person who owns it.
    pub fn sender(&self) -> String {
        let kind = if self.unverified {
            "unverified"
        } else {
            "mail"
        };
        format!("{kind}:{}", self.from)
    }
}

/// A file that came with an event. It is stored with the run and appears in its workspace.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    /// A safe file name, unique within the event.
    pub name: String,
    pub media_type: String,
    pub content: Bytes,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    Skipped,
    Failed,
    Cancelled,
}
