//! The one contract that every store keeps.

mod contract;
mod item;

pub use contract::{Compaction, Condition, Store, Wakeups};
pub use item::{Item, SavedRun};
