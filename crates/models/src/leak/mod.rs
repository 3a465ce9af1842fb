//! Reasoning and calls that a server has left in the text, for want of a parser for its model.
//!
//! A tag counts where a chat template would put it. In code, or inside a sentence, it is prose.

mod calls;
mod prose;
mod reasoning;

pub use calls::is_call;
pub use reasoning::without_reasoning;
