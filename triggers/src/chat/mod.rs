//! Slack and Telegram: what their messages mean, and reading them with no public address.

pub(crate) mod allow;
mod api;
mod fault;
pub(crate) mod filter;
mod inbox;
pub(crate) mod slack;
pub(crate) mod telegram;

pub use slack::SlackConfig;
pub use telegram::TelegramConfig;
