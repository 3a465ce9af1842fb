//! A daemon in memory, whose every step a seed chooses and an audit checks.

mod audit;
pub mod config;
mod daemon;
mod letter;
mod outside;
mod store;
mod text;
mod worker;
mod world;

pub use daemon::Daemon;
pub use letter::Letter;
pub use outside::{Move, PayOutcome};
pub use text::{FORBIDDEN, IDLE, Mark, SECRET, is_paired};
pub use world::World;
