//! What an agent can draw on beyond its task: memories, knowledge, skills and earlier runs.

pub mod author;
mod config;
mod knowledge;
pub mod memory;
mod memory_tools;
mod past_runs;
mod skills;
mod toolset;

pub use config::RecallConfig;
pub use memory_tools::{NO_MEMORIES, RECALL, REMEMBER};
pub use toolset::{MEMORIES_HEADING, PASSAGES_HEADING};
