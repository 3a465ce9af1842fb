//! Replay, fork, export and eval, through the binary.

mod cases;
mod comparing;
mod decisions;
mod forking;
mod isolation;
mod replaying;
mod scoring;
mod shop;
mod steps;
mod tables;
