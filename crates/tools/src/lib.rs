//! The tools: files and documents, the sandbox, the web, MCP, memory and knowledge. They know nothing of the queue.

pub mod declared;
pub mod decode;
pub mod documents;
pub mod files;
pub mod helper;
pub mod hosts;
mod job;
pub mod mcp;
pub mod recall;
pub mod run_files;
pub mod sandbox;
pub mod snapshot;
pub mod web;
