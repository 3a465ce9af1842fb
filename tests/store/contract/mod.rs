//! The contract of `Store`. Every test here runs on every back end.

mod blobs;
mod commits;
mod crowds;
mod deliveries;
mod lists;
mod queue;
mod retention;
mod waiting;
