//! Telegram's updates, and polling for them.

mod api;
mod config;
pub mod message;
mod poller;
mod press;

pub use config::TelegramConfig;
