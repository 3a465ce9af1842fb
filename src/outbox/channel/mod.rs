//! One small module per kind of destination.

pub mod chat;
mod config;
mod contract;
mod endpoint;
pub mod log;
pub mod mail;
pub mod markdown;
pub mod webhook;

pub use config::ChannelConfig;
pub use contract::{Channel, ChannelSettings, Parcel, SendError, Sent};
