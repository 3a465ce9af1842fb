//! The parts of the `nightdesk` binary; `docs/architecture.md` maps them.
//!
//! They are public so that the tests can reach them. The interface that stays stable between
//! releases is the config file, the command line and the HTTP routes.

pub mod admin;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod desk;
pub mod github;
pub mod intake;
pub mod people;
pub mod run;
pub mod worker;
pub mod http;
pub mod id;
pub mod listener;
pub mod model;
pub mod outbox;
pub mod recall;
pub mod store;
pub mod tools;
pub mod usage;
