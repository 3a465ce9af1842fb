//! The `nightdesk` binary: it wires the engine to the edges, and holds the engine's clients.
//! `docs/architecture.md` maps it.
//!
//! The modules are public so that the tests can reach them. The interface that stays stable between
//! releases is the config file, the command line and the HTTP routes.

pub mod admin;
mod api_error;
pub mod app;
pub mod cli;
pub mod daemon;
pub mod dashboard;
pub mod eval;
mod links;
pub mod listener;
mod meters;
pub mod routing;
mod search;
pub mod telemetry;
pub mod upgrade;
