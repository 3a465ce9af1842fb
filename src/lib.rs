//! The parts of the `nightdesk` binary; `docs/architecture.md` maps them.
//!
//! They are public so that the tests can reach them. The interface that stays stable between
//! releases is the config file, the command line and the HTTP routes.

pub mod admin;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod dashboard;
pub mod desk;
pub mod eval;
pub mod intake;
pub mod listener;
pub mod outbox;
pub mod people;
pub mod telemetry;
pub mod worker;
