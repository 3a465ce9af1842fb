//! The `nightdesk` binary: the daemon and the command line.
//! `docs/architecture.md` maps it.
//!
//! The modules are public so that the tests can reach them. The interface that stays stable between
//! releases is the config file, the command line and the HTTP routes.

pub mod cli;
pub mod daemon;
pub mod listener;
pub mod telemetry;
