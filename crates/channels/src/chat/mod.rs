//! Chat services. Each one says how its messages are written and how one part is posted.

mod discord;
mod mattermost;
mod ntfy;
mod service;
mod slack;
mod slack_blocks;
mod teams;
mod telegram;

pub use discord::DiscordSettings;
pub use mattermost::MattermostSettings;
pub use ntfy::NtfySettings;
pub use slack::SlackSettings;
pub use teams::TeamsSettings;
pub use telegram::TelegramSettings;
