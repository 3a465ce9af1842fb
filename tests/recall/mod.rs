//! Memory, knowledge, skills and the search of past runs.

mod config;
mod knowledge;
mod memory;
mod rig;
mod runs;
mod skills;
