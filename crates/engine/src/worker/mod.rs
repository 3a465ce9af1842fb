//! Claims runs, and takes each from one step of the core to the next.

mod committer;
mod drive;
mod effects;
mod interrupts;
mod jobs;
mod locks;
mod pool;
mod spending;

pub use committer::Observer;
pub use drive::{Halt, Workplace};
pub use locks::ModelSlots;
pub use pool::WorkerPool;
