//! One adapter per wire protocol. They know nothing of runs, or of what tools do.

mod adapter;
mod calls;
mod config;
mod contract;
mod embedder;
mod endpoint;
mod events;
mod exchange;
mod failure;
mod provider;
mod strict;
mod transcript;
mod wire;

pub use config::ModelConfig;
pub use contract::{Model, ModelError, Reply, Request, Stop, ToolUse};
pub use embedder::Embedder;
pub use transcript::{Content, Media, Message, Native, ToolCall, ToolResult, ToolSpec, Turn};
