//! GitHub and its Enterprise Server.

mod account;
pub mod actions;
mod app;
mod config;
pub mod events;
mod redelivery;
mod repository;
pub mod wire;

pub use config::GitHubConfig;
