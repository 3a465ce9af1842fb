//! Memory, knowledge, skills and the search of past runs.

mod config;
mod knowledge;
mod memory;
pub mod rig;
mod runs;
mod skills;
