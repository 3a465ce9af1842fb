//! What a run takes over from the one that it is forked from.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::id::RunId;
use crate::model::Message;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    pub of: RunId,
    /// The index of the record whose model call is made again.
    pub at: usize,
    /// In place of the agent's own.
    pub model: Option<String>,
    /// The conversation up to there.
    pub messages: Vec<Message>,
    /// The index of the task in `messages`.
    pub task: usize,
    /// Some message is cut, and points to a file.
    #[serde(default)]
    pub has_cut: bool,
    /// For the calls that a dry run does not make.
    pub recorded: Vec<Recording>,
}

/// What a call gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    pub tool: String,
    /// Without them, it answers every call of the tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    pub result: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// The result may be a stranger's text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
}

impl Recording {
    pub fn answers(&self, tool: &str, arguments: &Value) -> bool {
        // Unlike `==`, it takes 1 and 1.0 for the same number.
        let is_same = |own| jsonschema::json::cmp::equal(own, arguments);
        self.tool == tool && self.arguments.as_ref().is_none_or(is_same)
    }
}
