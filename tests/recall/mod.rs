//! Memory, knowledge, skills and the search of past runs.

mod config;
mod desk;
mod knowledge;
mod memory;
mod runs;
mod skills;
