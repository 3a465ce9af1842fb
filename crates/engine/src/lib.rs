//! Loads what the core asks for, commits what it returns, and performs its effects. It decides
//! nothing, and knows no edge but through the traits of `nightdesk-host`.

mod components;
mod decider;
pub mod intake;
pub mod links;
pub mod outbox;
pub mod worker;

pub use components::{AgentTools, Components, Reloads};
pub use decider::Decider;
