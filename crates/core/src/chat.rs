//! What the channels that post requests in a chat have in common with the triggers that read it.

use std::fmt;
use std::str::FromStr;

use crate::event::Origin;
use crate::run::Decision;

/// Names one message in a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PostId(String);

impl PostId {
    pub fn slack(channel: &str, ts: &str) -> Self {
        Self(format!("slack:{channel}:{ts}"))
    }

    /// Each bot numbers its private chat with a person anew, so the author is part of the name.
    pub fn telegram(author: i64, chat: i64, message: i64) -> Self {
        Self(format!("telegram:{author}:{chat}:{message}"))
    }
}

impl fmt::Display for PostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Its text form comes back with a press, and fits Telegram's 64 bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Button {
    pub request: String,
    pub approves: bool,
}

impl Button {
    /// Approve, then Deny.
    pub fn pair(request: &str) -> [Self; 2] {
        [true, false].map(|approves| Self {
            request: request.to_owned(),
            approves,
        })
    }

    pub fn label(&self) -> &'static str {
        if self.approves { "Approve" } else { "Deny" }
    }

    pub fn decision(&self) -> Decision {
        match self.approves {
            true => Decision::Approved,
            false => Decision::Denied,
        }
    }
}

impl fmt::Display for Button {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.label().to_lowercase(), self.request)
    }
}

impl FromStr for Button {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (_, request) = text.split_once(':').ok_or(())?;
        let is_in_id = |c: char| matches!(c, 'A'..='Z' | '0'..='9' | '-');
        (Self::pair(request).into_iter())
            .find(|button| button.to_string() == text && request.chars().all(is_in_id))
            .ok_or(())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Press {
    pub button: Button,
    /// As the service says, and written like an event's `sender`.
    pub sender: String,
}

/// What came of a press, as a plain sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pressed {
    /// It decided the request. The sentence takes the place of the buttons.
    Decided(String),
    /// The request was closed before. The sentence says how, and takes the place of the buttons.
    TooLate(String),
    /// The request has been sent again since, with what its sender has written meanwhile.
    Outdated,
    /// The sentence is for the person who pressed, and the buttons stay.
    Refused(String),
}

impl Pressed {
    pub const OUTDATED: &str = "A further message has come, so decide on the newer request.";

    /// What takes the place of the buttons.
    pub fn verdict(&self) -> Option<&str> {
        match self {
            Self::Decided(verdict) | Self::TooLate(verdict) => Some(verdict),
            Self::Outdated => Some(Self::OUTDATED),
            Self::Refused(_) => None,
        }
    }

    /// For the person who pressed, if the press did nothing.
    pub fn excuse(&self) -> Option<String> {
        match self {
            Self::Decided(_) => None,
            Self::TooLate(verdict) => Some(format!("This request is already closed. {verdict}")),
            Self::Outdated => Some(format!("Nothing was decided. {}", Self::OUTDATED)),
            Self::Refused(why) => Some(why.clone()),
        }
    }
}

/// A message that answers an earlier one, which may be about a request.
#[derive(Clone, Debug, PartialEq)]
pub struct ChatReply {
    pub id: PostId,
    pub to: PostId,
    /// As the service says, and written like an event's `sender`.
    pub sender: String,
    /// Without the service's markup.
    pub text: String,
    /// It holds a file, a picture or anything else besides text.
    pub has_more_than_text: bool,
    pub origin: Origin,
}
