//! Conversations with a model, in no vendor's terms.

mod reply;
mod transcript;

pub use reply::{ModelError, Reply, Stop, ToolUse};
pub use transcript::{Content, Media, Message, Native, ToolCall, ToolResult, ToolSpec, Turn};
