//! What a delivery carries.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::event::Origin;
use crate::model::Media;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub kind: Kind,
    /// Markdown, with secrets masked. It may be a stranger's or a model's.
    pub text: String,
    /// One line, for a channel that has subjects or titles.
    pub subject: String,
    /// Where the run's event came from, for a channel that answers there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestRef>,
    /// Further fields for a channel that sends JSON, such as a result's run.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Media>,
}

impl Message {
    pub fn new(kind: Kind, subject: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            subject: subject.into(),
            origin: None,
            request: None,
            fields: Map::new(),
            files: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Result,
    Alert,
    Approval,
    Question,
    Notice,
}

/// The approval or question that a message asks about. The message's text already holds the link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestRef {
    /// Upper-case letters, digits and hyphens.
    pub id: String,
    pub link: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SendError {
    #[error("{reason}")]
    Temporary {
        reason: String,
        retry_after: Option<Duration>,
    },
    /// Trying again cannot help: the delivery is dead.
    #[error("{0}")]
    Permanent(String),
}

impl SendError {
    pub fn temporary(reason: impl ToString) -> Self {
        Self::Temporary {
            reason: reason.to_string(),
            retry_after: None,
        }
    }
}
