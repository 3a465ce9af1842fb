//! The daemon, which `nightdesk serve` runs. `docs/architecture.md` maps it.
//!
//! The modules are public so that the tests can reach them. The interface that stays stable between
//! releases is the config file, the command line and the HTTP routes.

pub mod daemon;
pub mod listener;
pub mod telemetry;
