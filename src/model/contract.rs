//! What the daemon asks of a model, whatever its protocol.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Message, ToolSpec, Turn};
use crate::usage::Usage;

#[async_trait]
pub trait Model: Send + Sync {
    /// One attempt. Retrying is the caller's job, so that the wait is durable.
    async fn reply(&self, request: &Request<'_>) -> Result<Reply, ModelError>;

    /// Checks the address, key and model name, and says how to mend what is wrong.
    async fn probe(&self) -> anyhow::Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub instructions: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    pub tool_use: ToolUse,
    /// The JSON Schema of the final answer.
    pub output: Option<&'a Value>,
    pub max_output: u64,
    /// Turns before this index were made under a history that has been edited since, so reasoning
    /// that is bound to its history must not be sent back for them.
    pub stable_from: usize,
    /// The bytes of each [`Media`](super::Media), by its `blob`.
    pub media: &'a HashMap<String, Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolUse {
    Allowed,
    /// The tools are still described, which keeps the provider's cache and the history valid.
    Forbidden,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub turn: Turn,
    pub stop: Stop,
    /// Priced. `None` if the provider gave no counts.
    pub usage: Option<Usage>,
    /// A tool that the provider runs brought in text from the web.
    pub read_web: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It said all that it meant to, with or without calls.
    Complete,
    /// The output limit cut it off.
    Length,
    /// The model or a filter refused; the turn's text says why, if anything does.
    Refusal,
    /// The provider wants the same conversation again, with this turn at its end.
    Paused,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ModelError {
    /// The provider did no work: a rate limit, overload, a 5xx, or no connection.
    #[error("{message}")]
    Unavailable {
        message: String,
        retry_after: Option<Duration>,
    },
    /// The reply was lost on its way, and may have been billed: a time-out or a cut stream.
    #[error("{0}")]
    Interrupted(String),
    /// No request can succeed until a person mends the key, the bill or the model's name.
    #[error("{0}")]
    Account(String),
    #[error("{0}")]
    TooLong(String),
    /// This request will never succeed.
    #[error("{0}")]
    Rejected(String),
}
