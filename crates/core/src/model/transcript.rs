//! A conversation in no vendor's terms. Journals store these types.

use crate::id::RunId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Two of these may follow each other, and one may follow `Results`.
    User(Content),
    Assistant(Turn),
    /// One for each call of the turn before, in the same order.
    Results(Vec<ToolResult>),
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(Content::text(text))
    }

    pub fn media(&self) -> Vec<&Media> {
        match self {
            Self::User(content) => content.media.iter().collect(),
            Self::Assistant(_) => Vec::new(),
            Self::Results(results) => results
                .iter()
                .flat_map(|result| &result.content.media)
                .collect(),
        }
    }

    pub fn contents_mut(&mut self) -> Vec<&mut Content> {
        match self {
            Self::User(content) => vec![content],
            Self::Assistant(_) => Vec::new(),
            Self::Results(results) => results
                .iter_mut()
                .map(|result| &mut result.content)
                .collect(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            media: Vec::new(),
        }
    }
}

/// A file whose bytes are a blob. Runs that share it refer to the one copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Media {
    pub name: String,
    pub media_type: String,
    pub blob: String,
    /// Whose blob it is, if not that of the run whose record names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<RunId>,
}

impl Media {
    /// As other runs must refer to a file that `run` names.
    #[must_use]
    pub fn shared_from(&self, run: RunId) -> Self {
        Self {
            owner: self.owner.or(Some(run)),
            ..self.clone()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// What it said, without its reasoning.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

/// The provider's own form of a turn. It goes back unchanged to the provider that made it; any
/// other gets the turn rebuilt from its text and calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Native {
    /// The protocol and model that made it.
    pub maker: String,
    pub message: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Not empty, and unique in the conversation.
    pub id: String,
    pub name: String,
    /// Always an object, so that the history stays valid.
    pub arguments: Value,
    /// Why the arguments as sent could not be read. Such a call is never run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub content: Content,
    pub is_error: bool,
}

/// What a model is told about a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema of an object.
    pub parameters: Value,
}
