//! What the daemon asks of a model, whatever its protocol.

use std::collections::HashMap;

use async_trait::async_trait;
use bytes::Bytes;
use nightdesk_core::model::{Message, ModelError, Reply, ToolSpec, ToolUse};
use nightdesk_core::usage::Usage;
use serde_json::Value;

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
    /// The bytes of each [`Media`](nightdesk_core::model::Media), by its `blob`.
    pub media: &'a HashMap<String, Bytes>,
}

/// Turns texts into vectors.
#[async_trait]
pub trait Embedder: Send + Sync {
    /// Vectors can be compared only if this is the same.
    fn identity(&self) -> String;

    fn cost(&self, input_tokens: u64) -> Usage;

    /// Makes one attempt.
    async fn embed(&self, texts: &[&str]) -> Result<Embeddings, ModelError>;
}

pub struct Embeddings {
    /// One of length 1 for each text.
    pub vectors: Vec<Vec<f32>>,
    /// As the provider counted them, if it did.
    pub tokens: Option<u64>,
}
