//! Erases all that is stored about one sender.
//!
//! A sender's words are in runs, in blobs that outlast those, in threads' histories and in other
//! runs' examples. No index leads to all of them, so a [`Survey`] is shown the whole store.

mod plan;
mod survey;

pub use plan::{Erased, Obstacle, Plan};
pub use survey::Survey;
