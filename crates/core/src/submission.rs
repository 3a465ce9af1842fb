//! What triggers and the daemon say to each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::{Attachment, Event, MailOrigin, Origin, Outcome};
use crate::store::{Delivery, DeliveryId, DeliveryState};

/// Whether another trigger's cursor is from this trigger's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Other,
    /// It is, unless the two triggers have different agents.
    Possible,
    Same,
}

#[derive(Clone, Debug)]
pub struct Submission {
    pub event: Event,
    pub dedupe: Option<Dedupe>,
    pub twin: Option<Twin>,
    pub addressed: Addressed,
    pub quote: Option<Quote>,
    pub attachments: Vec<Attachment>,
    pub cursor: Option<Value>,
}

impl From<Event> for Submission {
    fn from(event: Event) -> Self {
        Self {
            event,
            dedupe: None,
            twin: None,
            addressed: Addressed::Directly,
            quote: None,
            attachments: Vec::new(),
            cursor: None,
        }
    }
}

/// Whether an event is meant for the agent, in a place where people also talk to each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Addressed {
    #[default]
    Directly,
    /// It is, and so is what follows in its conversation.
    InThread,
    /// Only if it answers a question, or follows an event that was addressed in its thread.
    Overheard,
}

/// The earlier mail that the payload's `text` quotes.
#[derive(Clone, Debug, PartialEq)]
pub struct Quote {
    pub quoted: String,
    /// What `text` becomes if the thread has seen the quote.
    pub rest: String,
}

/// The dedupe keys of two events by which a sender reports one thing. Only the first starts a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Twin {
    pub own: String,
    pub other: String,
}

/// Within `lasts`, a second submission with the same key starts nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Dedupe {
    pub key: String,
    pub lasts: Duration,
}

impl Dedupe {
    /// For an id that its sender never uses again.
    pub fn by_id(key: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            lasts: Duration::from_hours(30 * 24),
        }
    }
}

/// What became of a submission.
#[derive(Clone, Debug, PartialEq)]
pub enum Receipt {
    Stored { run: String },
    SeenBefore { run: String },
    Unwanted { reason: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    /// The id of the approval, question or hand-over.
    pub request: String,
    /// Authenticated, and written like [`Event::sender`].
    pub sender: String,
    /// What they wrote outside their quote.
    pub text: String,
    /// The lines of the mail that they quote, into which they may have typed.
    pub quoted: Vec<String>,
    pub attachments: Vec<Attachment>,
    /// Of a mail: where to say how to decide, if the words do not.
    pub origin: Option<MailOrigin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub run: String,
    pub origin: Origin,
    pub outcome: Outcome,
    #[serde(default)]
    pub reply: Reply,
}

/// What became of a result on its way to the event's sender.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The run has no result, or its trigger answers no senders.
    #[default]
    NotOwed,
    /// None was meant to go out, as for automatic mail or by a `when`.
    Withheld,
    /// The sender waits in vain, so a person has to answer.
    Missed,
    Pending(DeliveryId),
    Sent,
}

impl Ended {
    /// Brings a pending reply up to date. A delivery that is gone was sent, as a dead one is kept.
    pub fn learn(&mut self, delivery: Option<&Delivery>) {
        // A mail's later part is only its copy for the mailbox.
        match delivery.filter(|it| it.parts_sent == 0).map(|it| it.state) {
            Some(DeliveryState::Pending) => {}
            Some(DeliveryState::Dead | DeliveryState::Dropped) => self.reply = Reply::Missed,
            Some(DeliveryState::Sent) | None => self.reply = Reply::Sent,
        }
    }

    /// The outcome to file it by, or `None` while its reply is on the way.
    pub fn filed_as(&self) -> Option<Outcome> {
        match self.reply {
            Reply::Pending(_) => None,
            Reply::Missed => Some(Outcome::Failed),
            Reply::NotOwed | Reply::Withheld | Reply::Sent => Some(self.outcome),
        }
    }

    pub fn is_unanswered(&self) -> bool {
        matches!(self.reply, Reply::Withheld | Reply::Missed)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// The source answered just now.
    Good,
    /// It may mend itself, as a lost connection does.
    Failing(String),
    /// It needs a person, as a refused password does; the alert goes out at once.
    Broken(String),
}
