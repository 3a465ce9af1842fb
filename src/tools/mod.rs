//! The tools, and the one gate before them. They know nothing of the queue.

mod contract;
pub mod declared;
pub mod decode;
pub mod files;
pub mod gate;
pub mod helper;
pub mod mcp;
pub mod own;
pub mod sandbox;
pub mod snapshot;
pub mod web;
mod workspace;

pub use contract::{
    Briefing, Budget, Call, Conduct, Effect, Extent, Offer, OnUnknown, Output, Reach, Reader,
    RunContext, Tool, ToolError, Toolset, spec_for,
};
pub use workspace::{Tenure, Workspace};
