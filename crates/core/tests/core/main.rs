//! The core's tests. They need no runtime, clock, file or network.

mod beginnings;
mod conversations;
mod endings;
mod harness;
mod privacy;
mod repeats;
mod rules;
mod screening;
mod simulation;
mod trust;
