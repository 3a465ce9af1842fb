//! Slack's events, and Socket Mode.

mod api;
mod config;
mod listener;
pub mod message;
mod press;
mod socket;

pub use config::SlackConfig;
