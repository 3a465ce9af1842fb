//! One adapter per wire protocol. They know nothing of runs, or of what tools do.

mod contract;
mod transcript;

pub use contract::{Model, ModelError, Reply, Request, Stop, ToolUse};
pub use transcript::{Content, Media, Message, Native, ToolCall, ToolResult, ToolSpec, Turn};
