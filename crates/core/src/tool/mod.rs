//! Tools, as far as decisions need to know them.

mod interruption;
mod output;
pub mod own;
mod policy;

pub use interruption::{Input, InputNeeded, LoginNeeded, Resumption};
pub use output::{Briefing, Extent, Output, Reader, ToolError};
pub use policy::{Lifespan, Offer, OnUnknown, Reach, SideEffect, ToolPolicy, spec_for};
