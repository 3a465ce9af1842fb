//! What an agent can draw on beyond its task: memories, knowledge, skills and earlier runs.

mod config;
mod knowledge;
pub mod memory;
mod memory_tools;
mod past_runs;
mod skills;
mod toolset;

pub use config::RecallConfig;
